"""Distillations: summaries of segments (generation 0), and the metas that consolidate them."""

import json
from collections.abc import Sequence
from dataclasses import replace

from memoryd.schemas.records import Category, Cut, Distillation, Line, Ref, Session
from memoryd.schemas.settings import ConsolidationSettings
from memoryd.store.sql import Row, as_parameters, as_record, as_values
from memoryd.store.tables.passages import Indexed, ItemTable


class Distillations(ItemTable):
    async def save(self, distillation: Distillation, text: str, cuts: Sequence[Cut]) -> Ref:
        """Store it in place of the one with its id, or under a new id if that is 0."""
        if distillation.id:
            await self.remove([distillation.id])
        else:
            [new_id] = await self._db.reserve_ids("distillations", 1)
            distillation = replace(distillation, id=new_id)
        encoded = {
            "text": text,
            "lines": json.dumps(list(map(as_values, distillation.lines)), ensure_ascii=False),
            "ledger": json.dumps(distillation.ledger, ensure_ascii=False),
        }
        await self._db.run("distillations.save", **as_parameters(distillation) | encoded)
        await self.index(distillation, cuts)
        return Ref("distillation", distillation.id)

    async def index(self, distillation: Distillation, cuts: Sequence[Cut]) -> None:
        [session] = await self._records(Session, "sessions.get", ids=[distillation.session_id])
        category = Category.META if distillation.generation else Category.SEGMENT
        place = (session.project_id, session.id, distillation.ended_at)
        ref = Ref("distillation", distillation.id)
        await self._passages.add([Indexed(ref, category, cuts, *place)])

    async def get(self, ids: Sequence[int]) -> list[Distillation]:
        """In the order of their turns."""
        return [_decode(row) for row in await self._db.run("distillations.get", ids=ids)]

    async def unsealed(self, session: Session) -> int:
        """The id of the session's last segment if that is not yet full, or 0."""
        place = {"session_id": session.id, "sealed_to": session.sealed_to}
        return max(await self._column("id", "distillations.unsealed", **place), default=0)

    async def current(self, sessions: Sequence[int]) -> tuple[list[int], list[int]]:
        """The ids of the metas and of the segments that are not archived, oldest first."""
        rows = await self._db.run("distillations.current", sessions=sessions)
        metas = [row["id"] for row in rows if row["generation"]]
        return metas, [row["id"] for row in rows if not row["generation"]]

    async def of_sessions(self, sessions: Sequence[int]) -> list[int]:
        return await self._column("id", "distillations.of_sessions", sessions=sessions)

    async def covering(self, session_id: int, first: int, last: int) -> list[int]:
        """The distillations that cover any of the turns from `first` to `last`."""
        span = {"session_id": session_id, "first": first, "last": last}
        return await self._column("id", "distillations.covering", **span)

    async def segments_until(self, sessions: Sequence[int], until: float) -> list[int]:
        return await self._column("id", "distillations.until", sessions=sessions, until=until)

    async def foldable(self, settings: ConsolidationSettings) -> dict[int, int]:
        """The sessions that are due for consolidation, each with its threshold."""
        rows = await self._db.run("distillations.foldable", **settings.model_dump())
        return {row["id"]: row["due"] for row in rows}

    async def archive(self, ids: Sequence[int]) -> int:
        return len(await self._db.run("distillations.archive", ids=ids))

    async def remove(self, ids: Sequence[int]) -> None:
        await self._passages.remove("distillation", ids)
        await self._db.run("distillations.remove", ids=ids)


def _decode(row: Row) -> Distillation:
    lines = tuple(
        Line(kind, text, at, score, tuple(turns))
        for kind, text, at, score, turns in json.loads(row["lines"])
    )
    return replace(as_record(Distillation, row), lines=lines, ledger=json.loads(row["ledger"]))
