"""Consolidation: folds a session's old segments and its previous meta into a new meta."""

from collections.abc import Sequence

from memoryd.distill import worklog
from memoryd.schemas.events import SegmentDistilled, SegmentsFolded
from memoryd.schemas.records import Category, Distillation, Item, Line, Session
from memoryd.text.passages import cut_passages
from memoryd.text.tokens import count_tokens
from memoryd.workers.worker import SESSION_LANES, Lane, Worker, lanes_holding


def meta_budget(tokens: int) -> int:
    return min(max(tokens // 4, 1024), 8192)


class ConsolidationWorker(Worker):
    name = "consolidation"
    wakes_on = (SegmentDistilled,)
    lanes = SESSION_LANES

    async def backlog(self) -> int:
        return len(await self._due())

    async def waiting_lanes(self) -> list[Lane]:
        return lanes_holding(self.lanes, await self._due())

    async def take(self, lane: Lane) -> list[Item]:
        return [Item("session", key) for key in await self._due() if lane.holds(key)][:1]

    async def work(self, items: list[Item]) -> None:
        due = await self._due()
        for session in await self._resources.store.read.sessions.get([item.id for item in items]):
            if session.id in due:
                await self._fold(session, due[session.id])

    async def _due(self) -> dict[int, int]:
        settings = self._resources.settings.consolidation
        return await self._resources.store.read.distillations.foldable(settings)

    async def _fold(self, session: Session, threshold: int) -> None:
        store, cpu = self._resources.store, self._resources.cpu
        metas, segments = await store.read.distillations.current([session.id])
        # Exactly a threshold's worth, so the result is the same however far behind the worker is.
        folded = segments[: -self._resources.settings.consolidation.keep][:threshold]
        parts = await store.read.distillations.get(metas + folded)
        if not folded or len(parts) != len(metas + folded):
            return
        source = [line for part in parts for line in part.lines]
        budget = meta_budget(count_tokens(worklog.as_text(source)))
        lines = await cpu.run(lambda: worklog.fold(source, budget))
        observer = self._resources.observer
        if await observer.writes_work_log(session.id, self._resources.settings.gateway):
            lines = await observer.fold(source, lines, budget)
        meta = await cpu.run(lambda: _meta(parts, lines))
        text = worklog.as_text(meta.lines)
        cuts = await cpu.run(lambda: cut_passages(text, Category.META))
        async with store.write() as tables:
            if not await tables.sessions.unchanged(session):
                return
            if (await tables.distillations.current([session.id]))[0] != metas:
                return  # Another node took the lane over, and has folded them.
            await tables.distillations.archive(metas + folded)
            ref = await tables.distillations.save(meta, text, cuts)
        self._resources.publish(SegmentsFolded(str(ref), len(folded)))


def _meta(parts: Sequence[Distillation], lines: Sequence[Line]) -> Distillation:
    return Distillation(
        id=0,
        session_id=parts[0].session_id,
        generation=max(part.generation for part in parts) + 1,
        first_turn=parts[0].first_turn,
        last_turn=max(part.last_turn for part in parts),
        started_at=min(part.started_at for part in parts),
        ended_at=max(part.ended_at for part in parts),
        source_tokens=sum(part.source_tokens for part in parts),
        importance=worklog.importance(lines),
        lines=tuple(lines),
        ledger=worklog.merge_ledgers([part.ledger for part in parts]),
    )
