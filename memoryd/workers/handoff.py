"""Handoff: writes what each session passes on, while it runs and again when it ends.

It calls no model, so nothing keeps the next session waiting for it.
"""

from dataclasses import replace

from memoryd.distill.handoff import write_handoff
from memoryd.distill.proofs import cures
from memoryd.reading.exchanges import read_session
from memoryd.schemas.events import HandoffWritten, ItemsForgotten
from memoryd.schemas.records import Item, Session
from memoryd.workers.harvest import gather, store_harvest
from memoryd.workers.noting import catch_up
from memoryd.workers.window import WINDOW_TURNS, read_window
from memoryd.workers.worker import SESSION_LANES, WHOLE, Lane, Worker

MOST_COUNTED = 100_000


class HandoffWorker(Worker):
    name = "handoff"
    wakes_on = (ItemsForgotten,)
    lanes = SESSION_LANES

    async def backlog(self) -> int:
        return len(await self._due(WHOLE, MOST_COUNTED))

    async def waiting_lanes(self) -> list[Lane]:
        return [lane for lane in self.lanes if await self.take(lane)]

    async def take(self, lane: Lane) -> list[Item]:
        return [Item("session", session_id) for session_id in await self._due(lane, 1)]

    async def work(self, items: list[Item]) -> None:
        for session in await self._resources.store.read.sessions.get([i.id for i in items]):
            await self._hand_off(session)

    async def _due(self, lane: Lane, limit: int) -> list[int]:
        now, idle = self._resources.clock(), self._resources.settings.distillation.idle_seconds
        handoffs = self._resources.store.read.handoffs
        return await handoffs.due(now, idle, limit, lane=lane.number, lanes=lane.of)

    async def _hand_off(self, session: Session) -> None:
        resources, cpu = self._resources, self._resources.cpu
        progress = await resources.store.read.handoffs.progress(session.id)
        # A subagent reports to its parent, whose handoff speaks for both.
        turns = [] if session.parent else await read_window(resources, session, progress.settled_to)
        # A longer session is read in windows that overlap by half, and told by the last.
        more = len(turns) == WINDOW_TURNS
        idle = resources.settings.distillation.idle_seconds
        ended = not more and abs(resources.clock() - progress.quiet_since) >= idle

        reading = await cpu.run(lambda: read_session(turns, session.folder))
        handoff = replace(await cpu.run(lambda: write_handoff(session, reading)), final=ended)
        await catch_up(resources, session, reading, ended=ended)
        harvest = None
        if ended or more:
            found = await cpu.run(lambda: list(cures(reading)))
            harvest = await gather(resources.store.read, session, handoff, reading, found)

        read = replace(
            progress,
            handed_to=turns[-1].id if turns else progress.handed_to,
            settled_to=turns[WINDOW_TURNS // 2].id if more else progress.settled_to,
        )
        due = None if ended else 0 if more else progress.quiet_since + idle
        async with resources.store.write() as tables:
            if not await tables.handoffs.advance(session, read, due):
                return
            [session] = await tables.sessions.get([session.id])  # Its project may have merged.
            await tables.handoffs.save(handoff)
            if harvest:
                now = self._resources.clock()
                await store_harvest(tables, session, harvest, progress.settled_to, now)
        resources.publish(HandoffWritten(len(turns)))
