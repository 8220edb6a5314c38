import pytest

from tests.support.service import files_holding, serve, turn


def by(route, *texts, **fields):
    fields |= {"route": route, "agent": "codex"}
    return [turn(f"{route}-{n}", text, **fields) for n, text in enumerate(texts)]


@pytest.mark.usefixtures("each_store")
async def test_a_turn_that_arrives_by_two_routes_is_stored_once(tmp_path):
    async with serve(tmp_path, mode="write") as app:
        await app.add(*by("hook", "yes", "go on", "yes"))
        added = await app.add(*by("transcript", "yes", "go on", "yes", "yes", project="blog"))
        assert (added.stored, added.skipped) == (1, 3)
        assert await app.rows("turn", "text") == ["yes", "go on", "yes", "yes"]


async def test_a_tool_result_is_matched_by_its_call_whatever_its_text(tmp_path):
    async with serve(tmp_path, mode="write") as app:
        await app.add(*by("hook", '{"stdout": "ok"}', role="tool", call_id="c1"))
        assert (await app.add(*by("transcript", "ok", role="tool", call_id="c1"))).stored == 0
        assert (await app.add(*by("gateway", "ok", role="tool", call_id="c2"))).stored == 1


async def test_a_forgotten_turn_leaves_no_trace_and_comes_back_by_no_route(tmp_path):
    texts = ("rename the zanzibar job", "fix the login test")
    async with serve(tmp_path) as app:
        await app.add(*by("transcript", *texts))
        await app.wait()
        assert files_holding(tmp_path, "zanzibar")
        assert (await app.call("forget", id="t1")).ids == ["t1", "d1"]
        for route in ("transcript", "hook"):
            assert (await app.add(*by(route, *texts))).stored == 0
        await app.wait()
        for kind, left in (("turn", "t2"), ("distillation", "d2")):
            assert [hit.id for hit in await app.recall("zanzibar login", kinds=[kind])] == [left]
        assert files_holding(tmp_path, "zanzibar") == []
