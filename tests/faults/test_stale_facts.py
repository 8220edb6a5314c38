import pytest

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import DAY
from tests.support.service import serve, turn


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as app:
        yield app


async def test_a_contradiction_keeps_both_and_puts_the_newer_first(app):
    old = await app.remember("I like tabs")
    new = await app.remember("I don't like tabs any more")
    await app.wait()
    assert [hit.id for hit in await app.recall("I like tabs")] == [new.id, old.id]


async def test_memories_that_differ_in_one_detail_are_both_kept(app):
    pairs = [
        ("migration 0041 adds the orders index", "migration 0042 adds the orders index"),
        ("we pin numpy to 1.26.3", "we pin numpy to 1.26.4"),
        ("the config is in src/a/app.toml", "the config is in src/b/app.toml"),
        ("the worker is thread safe", "the worker is not thread safe"),
        ("Fixed log rotation in the API service", "Fixed the start script in the API service"),
        ("API port is 8443", "API port is now 9443"),
    ]
    for pair in pairs:
        assert [(await app.remember(text)).outcome for text in pair] == ["stored", "stored"], pair


@pytest.mark.parametrize(
    "texts",
    [
        ("migration 0041 adds the orders index", "migration 0042 adds the orders index"),
        ("billing uses Postgres", "billing uses Redis for rate limits"),
    ],
)
async def test_a_new_fact_leaves_a_similar_true_one_current(app, texts):
    for text in texts:
        assert (await app.remember(text)).conflicts_with == []
    context = await app.context()
    assert all(text in context for text in texts)


async def test_corrections_are_all_kept_with_their_dates_and_the_newest_first(app):
    said = []
    for text in ["timeout is 30 s", "timeout is now 60 s", "timeout changed to 90 s"]:
        app.clock.now += DAY
        await app.remember(text)
        said.insert(0, (text, app.clock.now))
    await app.wait()
    assert [(h.text, h.at.timestamp()) for h in await app.recall("what is the timeout?")] == said
    context = await app.context()
    assert context.index("90 s") < context.index("60 s") < context.index("30 s")


async def test_a_replaced_memory_leaves_recall_and_keeps_its_row(app):
    old = await app.remember("timeout is 30 s")
    new = await app.remember("timeout is now 60 s", replaces=old.id)
    assert [hit.id for hit in await app.recall("timeout 30 s")] == [new.id]
    assert await app.rows("memory", "superseded_by") == [new.id, None]


async def test_a_memory_is_not_replaced_twice_by_way_of_its_duplicate(app):
    await app.remember("timeout is 30 s")
    copy = await app.remember("timeout is 30 s.")
    await app.remember("timeout is 60 s", replaces=copy.id)
    with pytest.raises(InvalidInputError, match="m1 was already replaced, by m3"):
        await app.remember("timeout is 90 s", replaces=copy.id)


async def test_imported_history_keeps_its_own_date_and_ages_from_it(app):
    await app.remember("we use pnpm")
    await app.add(turn(1, "we switched to yarn yesterday", at="2024-03-10T09:00:00Z"))
    await app.wait()
    new, *_, old = await app.recall("which package manager do we use?", kinds=["memory", "turn"])
    assert new.text == "we use pnpm"
    assert (str(old.at.date()), old.signals["recency"]) == ("2024-03-10", 0)
    assert "2024-03-10" in await app.context()
    assert "2024-03-10" in await app.context(session="latest")
