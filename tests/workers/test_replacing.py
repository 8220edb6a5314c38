import pytest

from memoryd.schemas.errors import InvalidInputError
from tests.support.service import serve


async def test_forgetting_a_replacement_brings_the_original_back(tmp_path):
    async with serve(tmp_path) as memoryd:
        old = await memoryd.remember("The staging port is 6543")
        new = await memoryd.remember("The staging port is 7654", replaces=old.id)
        await memoryd.call("forget", id=new.id)
        await memoryd.wait()
        assert [hit.id for hit in await memoryd.recall("staging port")] == [old.id]


async def test_a_memory_of_another_project_cannot_be_replaced(tmp_path):
    async with serve(tmp_path) as memoryd:
        old = await memoryd.remember("The staging port is 6543")
        with pytest.raises(InvalidInputError, match="another project, shop"):
            await memoryd.remember("The port is 1", project="other", replaces=old.id)


async def test_of_two_queued_replacements_the_later_stands(tmp_path):
    async with serve(tmp_path) as memoryd:
        old = await memoryd.remember("The staging port is 6543")
        await memoryd.call("pause", worker="encoding")
        for port in (7654, 8765):
            await memoryd.remember(f"The staging port is {port}", replaces=old.id)
        await memoryd.call("resume", worker="encoding")
        await memoryd.wait()
        assert await memoryd.rows("memory", "state") == ["superseded", "superseded", "active"]


@pytest.mark.usefixtures("each_store")
async def test_an_earlier_day_shows_what_was_true_then(tmp_path):
    async with serve(tmp_path) as memoryd:
        old = await memoryd.remember("The staging port is 6543", at="2026-05-01T00:00")
        await memoryd.remember("The staging port is 7654", replaces=old.id)
        then, now = await memoryd.context(as_of="2026-05-10T00:00"), await memoryd.context()
        assert ("6543" in then, "7654" in then) == (True, False)
        assert ("6543" in now, "7654" in now) == (False, True)


async def test_merging_projects_merges_their_equal_memories(tmp_path):
    async with serve(tmp_path) as memoryd:
        for project in ("shop", "store", "store"):
            await memoryd.remember("Use tabs", project=project)
        await memoryd.call("merge_projects", project="store", into="shop")
        await memoryd.wait()
        assert await memoryd.rows("memory", "duplicate_of") == [None, "m1", "m1"]
