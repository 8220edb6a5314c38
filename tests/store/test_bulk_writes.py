"""Large writes go in steps, between which others get the writer, and still end whole."""

import asyncio

import pytest

from memoryd.schemas.errors import NotFoundError
from tests.support.service import serve, turn

NOTES = [
    {"project": "shop", "text": f"Shelf {n} is full.", "source_id": f"n{n}"} for n in range(70)
]


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path, mode="write") as running:
        yield running


async def test_other_writes_get_in_between_many_memories(app):
    job, counts = asyncio.create_task(app.call("add_memories", memories=NOTES)), set()
    while not job.done():
        async with app.runtime.store.write() as tables:
            counts.add(await tables.derived.count("memory"))
    assert (await job).stored == len(NOTES)
    assert counts - {0, len(NOTES)}


async def test_many_memories_are_refused_whole_and_counted_once(app):
    refused = {"project": "shop", "text": "The port is 5433.", "replaces": "m999"}
    with pytest.raises(NotFoundError):
        await app.call("add_memories", memories=[*NOTES, refused])
    rehearsal = await app.call("add_memories", memories=NOTES * 2, dry_run=True)
    assert (rehearsal.stored, rehearsal.skipped) == (len(NOTES), len(NOTES))
    assert await app.rows("memory") == []


@pytest.mark.usefixtures("each_store")
async def test_a_merge_that_is_cut_short_can_be_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr("memoryd.service.projects.BATCH_PASSAGES", 1)
    posts = [turn(n, f"deploy post{n}", project="blog") for n in range(20)]
    async with serve(tmp_path, mode="write") as app:

        async def moved():
            return len(await app.recall("deploy", limit=50))

        await app.add(turn(1, "Hello"), *posts)
        job = asyncio.create_task(app.call("merge_projects", project="blog", into="shop"))
        for _ in range(3):
            await asyncio.sleep(0)
            async with app.runtime.store.write():
                pass
        job.cancel()
        await asyncio.wait([job])
        assert 0 < await moved() < len(posts)
        await app.call("merge_projects", project="blog", into="shop")
        assert await moved() == len(posts)
