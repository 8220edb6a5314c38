import pytest

from memoryd.schemas.records import DAY
from tests.support.service import serve


@pytest.mark.usefixtures("each_store")
async def test_an_unused_memory_fades_then_is_archived_and_can_still_be_found(tmp_path):
    async with serve(tmp_path) as app:
        fact = await app.remember("the mirror syncs on Sundays")
        await app.remember("Never force-push", reflection_kind="inherit")
        for days, state in [(89, "active"), (2, "fading"), (90, "archived")]:
            app.clock.now += days * DAY
            await app.wait()
            assert await app.rows("memory", "state") == [state, "active"]
            assert ("mirror" in await app.context()) == (state != "archived")
            assert (await app.recall("mirror"))[0].id == fact.id
        assert (await app.call("show", id=fact.id)).item.state == "active"


async def test_decay_runs_on_its_own_timer(tmp_path):
    async with serve(tmp_path, decay={"interval_seconds": 0.05}) as app:
        await app.remember("the mirror syncs on Sundays")
        app.clock.now += 100 * DAY
        await app.until(lambda status: status.workers["decay"].last_run)
        assert await app.rows("memory", "state") == ["fading"]
