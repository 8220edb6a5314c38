from memoryd.daemon.runner import Runner
from memoryd.schemas.records import DAY
from memoryd.workers.decay import DecayWorker
from tests.support.service import serve

TEXTS = ("Invoices are numbered yearly", "Refunds need a manager", "The logo is teal")


async def live_a_year(folder, *, decay_every_hours):
    """Pins the first memory, opens the second monthly, and leaves the third alone."""
    async with serve(folder) as memoryd:
        pinned, used, _ = [(await memoryd.remember(text)).id for text in TEXTS]
        await memoryd.call("pin", id=pinned)
        resources = memoryd.runtime
        decay = Runner(DecayWorker(resources), resources, lambda: None)
        for hour in range(1, 365 * 24 + 1):
            memoryd.clock.now += 3600
            if hour % (30 * 24) == 0:
                await memoryd.call("show", id=used)
            if hour % decay_every_hours == 0:
                await decay.drain()
        hits = await memoryd.recall("what colour is the logo?")
        return await memoryd.rows("memory", "state"), hits[0].text, await memoryd.context()


async def test_a_year_ends_the_same_whether_decay_ran_hourly_or_once(tmp_path):
    hourly = await live_a_year(tmp_path / "hourly", decay_every_hours=1)
    assert hourly == await live_a_year(tmp_path / "once", decay_every_hours=365 * 24)
    states, found, context = hourly
    assert states == ["active", "active", "archived"]
    assert found == TEXTS[2]
    assert [text in context for text in TEXTS] == [True, True, False]


async def test_being_injected_or_recalled_is_not_use_but_being_confirmed_is(tmp_path):
    async with serve(tmp_path) as memoryd:
        memory = await memoryd.remember(TEXTS[2])
        for _ in range(12):
            memoryd.clock.now += 30 * DAY
            await memoryd.context()
            await memoryd.recall("logo")
        await memoryd.wait()
        assert await memoryd.rows("memory", "state") == ["archived"]
        shown = await memoryd.call("feedback", id=memory.id, verdict="helpful")
        assert shown.item.state == "active"


async def test_a_wrong_rule_is_not_volunteered_and_the_one_before_it_stands(tmp_path):
    async with serve(tmp_path) as memoryd:
        await memoryd.remember("Always use tabs for indentation", reflection_kind="inherit")
        memoryd.clock.now += 60
        new = await memoryd.remember("Always use spaces for indentation", reflection_kind="inherit")
        assert "may conflict" in await memoryd.context()
        await memoryd.call("feedback", id=new.id, verdict="wrong")
        await memoryd.wait()
        context = await memoryd.context()
        assert ("tabs" in context, "spaces" in context) == (True, False)
        assert [hit.id for hit in await memoryd.recall("indentation") if hit.doubted] == [new.id]


def test_pin_and_feedback_from_the_command_line(cli):
    cli("remember", TEXTS[0])
    assert cli("pin", "m1").stdout == "Pinned m1. It is active.\n"
    cli("feedback", "m1", "wrong")
    assert "state archived, marked wrong" in cli("show", "m1").stdout
    assert cli("feedback", "m1", "maybe", check=False).returncode == 2
