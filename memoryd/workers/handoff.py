"""Handoff: writes what each session passes on, while it runs and again when it ends.

It calls no model, so nothing keeps the next session waiting for it.
"""

from dataclasses import replace

from memoryd.distill.handoff import extend_handoff, write_handoff
from memoryd.distill.proofs import cures
from memoryd.reading.exchanges import clipped, read_session
from memoryd.schemas.events import HandoffWritten, ItemsForgotten
from memoryd.schemas.records import Item, Session
from memoryd.store.tables.handoffs import Progress
from memoryd.store.tables.memories import LARGEST_ID
from memoryd.workers.harvest import gather, store_harvest
from memoryd.workers.noting import catch_up
from memoryd.workers.window import WINDOW_TURNS, read_window
from memoryd.workers.worker import SESSION_LANES, WHOLE, Lane, Worker

MOST_COUNTED = 100_000
# While a longer session runs, only so many of its turns are read each time that the agent stops.
RECENT_TURNS = 200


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
            progress = await self._resources.store.read.handoffs.progress(session.id)
            if not await self._extend(session, progress):
                await self._hand_off(session, progress)

    async def _due(self, lane: Lane, limit: int) -> list[int]:
        now, idle = self._resources.clock(), self._resources.settings.distillation.idle_seconds
        handoffs = self._resources.store.read.handoffs
        return await handoffs.due(now, idle, limit, lane=lane.number, lanes=lane.of)

    async def _extend(self, session: Session, progress: Progress) -> bool:
        """Add a long, running session's news to its handoff. False if it must be read whole."""
        resources, cpu = self._resources, self._resources.cpu
        idle, tables = resources.settings.distillation.idle_seconds, resources.store.read
        if session.turns <= RECENT_TURNS or abs(resources.clock() - progress.quiet_since) >= idle:
            return False
        stored = await tables.handoffs.get([session.id])
        # A held note is checked against all that the session did.
        if not stored or await tables.notes.held(session.id):
            return False
        turns = await tables.turns.before(session.id, LARGEST_ID, RECENT_TURNS)
        if not turns or progress.handed_to < turns[0].id:
            return False
        # The first of these turns are read for what they tell of the later ones.
        since = min(turns[len(turns) // 2].id, progress.handed_to + 1)
        reading = await cpu.run(lambda: read_session(list(map(clipped, turns)), session.folder))
        handoff = await cpu.run(lambda: extend_handoff(stored[0], session, reading, since))
        await catch_up(resources, session, reading, ended=False)
        read = replace(progress, handed_to=turns[-1].id)
        async with resources.store.write() as tables:
            if await tables.handoffs.advance(session, read, progress.quiet_since + idle):
                await tables.handoffs.save(handoff)
        resources.publish(HandoffWritten(len(turns)))
        return True

    async def _hand_off(self, session: Session, progress: Progress) -> None:
        resources, cpu = self._resources, self._resources.cpu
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
