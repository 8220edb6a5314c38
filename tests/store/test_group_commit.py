import asyncio

import pytest

from memoryd.store.sqlite.store import open_sqlite

NAMES = ["first", "second", "third"]


@pytest.fixture
async def store(tmp_path):
    async with open_sqlite(tmp_path / "memory.db", writes=True) as store:
        yield store


async def committed(store):
    return {project.name for project in await store.read.projects.summaries()} - {"global"}


@pytest.mark.parametrize("spoiled", NAMES)
@pytest.mark.parametrize("ending", [ValueError, asyncio.CancelledError])
async def test_a_spoiled_unit_is_undone_and_its_neighbours_are_kept(store, spoiled, ending):
    async def write(name):
        async with store.write() as tables:
            await tables.projects.ensure(name)
            assert await committed(store) == set(), "the three share one transaction"
            if name == spoiled and ending is ValueError:
                raise ValueError
            if name == spoiled:
                asyncio.current_task().cancel()
                await tables.projects.ensure("under way")

    results = await asyncio.gather(*map(write, NAMES), return_exceptions=True)
    assert [type(r) for r in results] == [ending if n == spoiled else type(None) for n in NAMES]
    assert await committed(store) == set(NAMES) - {spoiled}


@pytest.mark.parametrize("steps", range(8))
async def test_a_unit_cancelled_as_it_begins_does_not_undo_the_one_before(store, steps):
    async def spoil():
        async with store.write() as tables:
            await tables.projects.ensure("spoiled")
            await asyncio.Event().wait()

    async def cancel_soon(task):
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()

    async with store.write() as tables:
        spoiling = asyncio.create_task(spoil())
        await tables.projects.ensure("kept")
        cancelling = asyncio.create_task(cancel_soon(spoiling))
    await asyncio.wait([spoiling, cancelling])
    async with store.write() as tables:
        await tables.projects.ensure("later")
    assert await committed(store) == {"kept", "later"}
