import pytest

from memoryd.briefing.history import select_distillations
from memoryd.schemas.records import Distillation
from tests.support.service import run_sql, serve, turn, work_log

A_SEGMENT_A_TURN = {"segment_tokens": 64}


async def add_segments(app, count, start=0):
    """Returns the generation and span of each distillation that is not archived, oldest first."""
    await app.add(*work_log(count, start=start))
    await app.wait()
    rows = [row for row in await app.rows("distillation") if not row["archived"]]
    spans = [
        (row["generation"], int(row["first_turn"][1:]), int(row["last_turn"][1:])) for row in rows
    ]
    return sorted(spans, key=lambda span: span[1])


async def newest_meta(app):
    return max(await app.rows("distillation"), key=lambda row: row["generation"])


def segments(first, last):
    return [(0, n, n) for n in range(first, last + 1)]


async def test_exactly_five_segments_fold_nothing_even_at_the_lowest_threshold(tmp_path):
    async with serve(
        tmp_path, distillation=A_SEGMENT_A_TURN, consolidation={"threshold": 1}
    ) as app:
        assert await add_segments(app, 5) == segments(1, 5)
        assert await add_segments(app, 1, start=5) == [(1, 1, 1), *segments(2, 6)]


async def test_kept_segments_trigger_no_fold_and_a_later_one_builds_on_the_meta(tmp_path):
    async with serve(tmp_path, distillation=A_SEGMENT_A_TURN) as app:
        await app.add(turn("rule", "Invoices are rounded in ledger_math.py only. " * 6))
        assert await add_segments(app, 33) == [(1, 1, 15), *segments(16, 34)]
        assert await add_segments(app, 1, start=33) == [(2, 1, 30), *segments(31, 35)]
        meta = await newest_meta(app)
        assert any("ledger_math.py" in line["text"] for line in meta["lines"])
        assert {"ledger_math.py", "part_28.py"} <= set(meta["ledger"])


async def test_under_pressure_five_old_segments_are_enough(tmp_path):
    async with serve(tmp_path, distillation=A_SEGMENT_A_TURN) as app:
        await add_segments(app, 1)
    run_sql(app.home.database, "UPDATE sessions SET under_pressure = 1")
    async with serve(tmp_path, distillation=A_SEGMENT_A_TURN) as app:
        assert await add_segments(app, 8, start=1) == segments(1, 9)
        assert await add_segments(app, 1, start=9) == [(1, 1, 5), *segments(6, 10)]


def distillation(n, generation=0, importance=0.5):
    return Distillation(n, 1, generation, n, n, n, n, 100, importance, (), {})


@pytest.mark.parametrize(
    ("metas", "limit", "chosen"),
    [
        pytest.param({1}, 10, [1, 2, 3, 4, 5, 6], id="room for all"),
        pytest.param({1}, 3, [1, 5, 6], id="one meta"),
        pytest.param({1, 2, 3}, 4, [1, 2, 3, 6], id="several metas"),
        pytest.param(set(), 3, [4, 5, 6], id="no meta"),
        pytest.param({1}, 2, [1, 6], id="a limit of 2"),
        pytest.param({1, 2, 3}, 2, [2, 3], id="more metas than room"),
    ],
)
def test_metas_are_selected_first_then_the_newest_and_all_come_in_time_order(metas, limit, chosen):
    offered = [distillation(n, generation=int(n in metas)) for n in (4, 1, 6, 3, 5, 2)]

    assert [d.id for d in select_distillations(offered, limit)] == chosen


def test_importance_outweighs_a_little_recency_but_not_much():
    offered = [distillation(n, importance=float(n in (1, 4))) for n in range(1, 7)]

    assert [d.id for d in select_distillations(offered, 2)] == [4, 6]


async def test_an_error_in_the_middle_of_100_kb_is_in_the_context_after_a_fold(tmp_path):
    chatter = "compiled one more unit\n" * 2250
    error = "ld: error: undefined symbol: crc_init"
    call = {"role": "tool", "tool": "Bash", "call_id": "c1"}
    async with serve(tmp_path, distillation=A_SEGMENT_A_TURN) as app:
        await app.add(
            turn("call", "make all", form="call", **call),
            turn("result", f"{chatter}{error}\n{chatter}", **call),
        )
        await add_segments(app, 20)
        meta = await newest_meta(app)
        assert meta["generation"] == 1
        assert f"`make all`: {error}" in [line["text"] for line in meta["lines"]]
        assert f"t2 failed: `make all`: {error}" in await app.context(session="s1", budget=600)


@pytest.mark.parametrize(
    ("asked", "filler", "decided", "question"),
    [
        (
            "订单导出太慢了，请想办法加快。",
            "好的！让我看看代码。",
            "我决定采用分批读取，因为一次加载全部订单会耗尽内存。",
            "为什么分批读取？",
        ),
        (
            "Der Export der Bestellungen ist zu langsam, bitte beschleunige ihn.",
            "Sehr gut! ",
            "Wir verwenden Stapel, weil alle Bestellungen zusammen den Speicher füllen.",
            "Warum Stapel?",
        ),
    ],
    ids=["Chinese", "German"],
)
async def test_a_session_in_another_language_distils(tmp_path, asked, filler, decided, question):
    async with serve(tmp_path) as app:
        await app.add(turn(1, asked), turn(2, filler + decided, "assistant"))
        await app.wait()
        [hit] = await app.recall(question, kinds=["distillation"])
        assert decided in hit.text
        assert f"t1 asked: {asked}\nt2 decided: {decided}\n" in await app.context(session="s1")
