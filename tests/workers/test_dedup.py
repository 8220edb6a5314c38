import asyncio
import re

import pytest

from tests.support.service import serve

# The guard lets these merge, but they are not equal once normalised: the vectors decide.
REWORDED = ("Queue drained", "Queue is drained")


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as app:
        yield app


@pytest.mark.usefixtures("each_store")
async def test_chosen_words_need_the_higher_threshold_to_merge(app):
    outcomes = {}
    for source in ("api", "import", "mqtt", "distillation", "cli", "mcp"):
        first, second = [await app.remember(text, source, source=source) for text in REWORDED]
        outcomes[source] = second.outcome
        if second.outcome == "duplicate":
            assert second.duplicate_of == first.id
            assert 0.95 <= second.similarity < 0.98
    assert outcomes == dict.fromkeys(outcomes, "duplicate") | {"cli": "stored", "mcp": "stored"}


async def test_each_threshold_is_its_own_setting(tmp_path):
    async with serve(tmp_path, dedup={"threshold": 0.999, "explicit_threshold": 0.9}) as app:
        for source, outcome in [("api", "stored"), ("cli", "duplicate")]:
            replies = [await app.remember(text, source, source=source) for text in REWORDED]
            assert replies[1].outcome == outcome


async def test_equal_texts_merge_only_within_a_project_type_and_reflection_kind(app):
    places = [
        {},
        {"project": "blog"},
        {"project": "global"},
        {"type": "decision"},
        {"reflection_kind": "inherit"},
        {"reflection_kind": "derive"},
    ]
    firsts = [await app.remember("Squash before merging", **place) for place in places]
    again = [await app.remember("Squash before merging", **place) for place in places]
    assert {reply.outcome for reply in firsts} == {"stored"}
    assert [reply.duplicate_of for reply in again] == [reply.id for reply in firsts]


@pytest.mark.usefixtures("each_store")
async def test_equal_memories_sent_at_once_give_one_active(app):
    replies = await asyncio.gather(*(app.remember("Squash before merging") for _ in range(8)))
    [kept] = [reply for reply in replies if reply.outcome == "stored"]
    assert [reply.duplicate_of for reply in replies].count(kept.id) == 7
    assert (await app.rows("memory", "state")).count("active") == 1


@pytest.mark.parametrize("values", [range(10, 22), [*range(10, 22), 11, 15], range(10, 50)])
async def test_a_memory_has_at_most_three_conflict_links_and_the_last_said_leads(app, values):
    for seconds in values:
        app.clock.now += 60
        newest = await app.remember(f"timeout is {seconds} s")
    assert newest.conflicts_with
    assert max(map(len, await app.rows("memory", "conflicts_with"))) == 3
    last = f"timeout is {values[-1]} s"
    assert re.findall(r"timeout is \d+ s", await app.context())[0] == last
    assert (await app.recall("what is the timeout?", limit=50))[0].text == last


@pytest.mark.usefixtures("each_store")
async def test_a_queued_replacement_supersedes_the_original_of_a_queued_duplicate(app):
    await app.remember("timeout is 30 s")
    await app.call("pause", worker="encoding")
    copy = await app.remember("timeout is 30 s.")
    await app.remember("timeout is 60 s", replaces=copy.id)
    await app.call("resume", worker="encoding")
    await app.wait()
    assert await app.rows("memory", "state") == ["superseded", "duplicate", "active"]


async def test_restating_an_archived_memory_makes_it_active(app):
    await app.remember("Squash before merging", at="2020-01-01T00:00:00Z")
    await app.wait()
    assert await app.rows("memory", "state") == ["archived"]
    await app.remember("Squash before merging")
    await app.wait()
    assert await app.rows("memory", "state") == ["active", "duplicate"]


async def test_names_that_differ_in_case_stay_apart_and_each_is_still_restated(app):
    texts = ["The table is named Users", "The table is named users"]
    firsts = [await app.remember(text) for text in texts]
    again = [await app.remember(text + ".") for text in texts]
    assert [reply.outcome for reply in firsts] == ["stored", "stored"]
    assert [reply.duplicate_of for reply in again] == [reply.id for reply in firsts]
