"""The clock jumps, in either direction."""

import asyncio
from datetime import datetime, timedelta

import pytest
from apscheduler.schedulers import base

from memoryd.daemon import supervisor
from memoryd.daemon.tasks import Tasks
from memoryd.schemas.records import DAY
from tests.support.chat import Answer, chat_server
from tests.support.service import serve, work_log

YEARS = 3 * 365 * DAY
either_way = pytest.mark.parametrize("jump", [YEARS, -YEARS], ids=["forward", "back"])


@either_way
async def test_a_waiting_session_is_distilled_and_stays_findable(tmp_path, jump):
    async with serve(tmp_path, workers={"poll_seconds": 0.05}) as app:
        await app.add(*work_log(2))
        app.clock.now += jump
        await app.until(lambda status: status.counts.distillations)
        assert "part_1.py" in await app.context(session="s1")
        assert "part_1.py" in (await app.recall("part_1.py"))[0].text


@either_way
async def test_a_memory_is_found_during_a_jump_and_active_after_it(tmp_path, jump):
    async with serve(tmp_path) as app:
        kept = await app.remember("The staging database is on port 6543")
        app.clock.now += jump
        await app.wait()
        assert await app.rows("memory", "state") == ["archived" if jump > 0 else "active"]
        assert [hit.id for hit in await app.recall("staging database port")] == [kept.id]
        app.clock.now -= jump
        await app.wait()
        assert await app.rows("memory", "state") == ["active"]


@either_way
async def test_a_jump_keeps_the_days_spend_and_does_not_lengthen_a_rest(tmp_path, jump):
    with chat_server(Answer(hang=True)) as server:
        llm = {"url": server.url, "timeout_seconds": 0.1, "work_logs": True}
        async with serve(tmp_path, llm=llm) as app:
            await app.add(*work_log(2))
            before = (await app.wait()).llm
            assert before.resting
            app.clock.now += jump
            during = (await app.call("status")).llm
            assert (during.resting, during.tokens_today) == (False, 0)
            app.clock.now -= jump
            assert (await app.call("status")).llm.tokens_today == before.tokens_today > 0


@either_way
async def test_polling_goes_on(monkeypatch, jump):
    class Jumped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=jump)

    polls = asyncio.Queue()

    async def poll():
        polls.put_nowait(None)

    monkeypatch.setattr(supervisor, "CLOCK_CHECK_SECONDS", 0.05)
    async with Tasks() as tasks:
        supervisor.schedule(tasks, {"poll": (poll, 0.02)})
        await polls.get()
        for module in (base, supervisor):
            monkeypatch.setattr(module, "datetime", Jumped)
        async with asyncio.timeout(10):
            for _ in range(5):
                await polls.get()
