"""Distillation: turns each segment of a session into dated, scored lines, and a ledger."""

import math
from collections.abc import Sequence

from memoryd.distill import worklog
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.events import ItemsForgotten, SegmentDistilled, TurnsStored
from memoryd.schemas.records import Category, Distillation, Item, Line, Session, Turn
from memoryd.store.tables import Tables
from memoryd.store.tables.sessions import Due
from memoryd.text.passages import cut_passages
from memoryd.workers.worker import SESSION_LANES, Lane, Worker


def segment_budget(tokens: int) -> int:
    return min(max(math.ceil(10 * math.sqrt(tokens)), 256), 4096)


class DistillationWorker(Worker):
    name = "distillation"
    wakes_on = (TurnsStored, ItemsForgotten)
    lanes = SESSION_LANES

    async def backlog(self) -> int:
        return await self._resources.store.read.sessions.count_undistilled(self._due())

    async def waiting_lanes(self) -> list[Lane]:
        return [lane for lane in self.lanes if await self.take(lane)]

    async def take(self, lane: Lane) -> list[Item]:
        """The next segment of the newest session, so that live work goes ahead of history."""
        sessions = self._resources.store.read.sessions
        due = await sessions.undistilled(self._due(), 1, lane.number, lane.of)
        return [Item("segment", turn_id) for turn_id in due.values()]

    async def work(self, items: list[Item]) -> None:
        for session in await self._resources.store.read.sessions.of_turns(
            [item.id for item in items]
        ):
            await self._distil(session)

    async def step_over(self, tables: Tables, item: Item) -> None:
        size = self._resources.settings.distillation.segment_tokens
        for session in await tables.sessions.of_turns([item.id]):
            turns, _ = await tables.turns.segment(session, size)
            await tables.sessions.advance(session, turns[-1].id, sealed=True)

    async def put_back(self, tables: Tables, item: Item) -> None:
        """Segments are made in order, and later ones may be folded, so the session starts over."""
        for session in await tables.sessions.of_turns([item.id]):
            await tables.distillations.remove(await tables.distillations.of_sessions([session.id]))
            await tables.sessions.restart(session.id)

    def _due(self) -> Due:
        settings, now = self._resources.settings.distillation, self._resources.clock()
        idle = settings.idle_seconds
        return Due(settings.segment_tokens, idle_before=now - idle, future=now + idle)

    async def _distil(self, session: Session) -> None:
        store, cpu = self._resources.store, self._resources.cpu
        size = self._resources.settings.distillation.segment_tokens
        turns, full = await store.read.turns.segment(session, size)
        if not turns:  # They were forgotten meanwhile.
            return
        budget = segment_budget(_tokens(turns))
        lines = await cpu.run(lambda: worklog.distil(turns, budget))
        observer = self._resources.observer
        if await observer.writes_work_log(session.id, self._resources.settings.gateway):
            lines = await observer.observe(turns, lines, budget)
        # A short last segment is redone with the turns after it, and keeps its id.
        redone = await store.read.distillations.unsealed(session)
        segment = await cpu.run(lambda: _segment(redone, turns, lines))
        text = worklog.as_text(lines)
        cuts = await cpu.run(lambda: cut_passages(text, Category.SEGMENT))
        async with store.write() as tables:
            if list(map(_progress, await tables.sessions.get([session.id]))) != [
                _progress(session)
            ]:
                return  # Another node took the lane over, and has made this segment.
            if not await tables.sessions.advance(session, segment.last_turn, sealed=full):
                return
            ref = await tables.distillations.save(segment, text, cuts)
        self._resources.publish(SegmentDistilled(str(ref), len(turns)))


def _progress(session: Session) -> tuple[int, int]:
    return session.distilled_to, session.sealed_to


def _tokens(turns: Sequence[Turn]) -> int:
    return sum(reading_tokens(turn.role, turn.text) for turn in turns)


def _segment(segment_id: int, turns: Sequence[Turn], lines: Sequence[Line]) -> Distillation:
    return Distillation(
        id=segment_id,
        session_id=turns[0].session_id,
        generation=0,
        first_turn=turns[0].id,
        last_turn=turns[-1].id,
        started_at=min(turn.at for turn in turns),
        ended_at=max(turn.at for turn in turns),
        source_tokens=_tokens(turns),
        importance=worklog.importance(lines),
        lines=tuple(lines),
        ledger=worklog.build_ledger(turns),
    )
