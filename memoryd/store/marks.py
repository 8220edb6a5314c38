"""Digests by which the gateway finds the session of a request that names none."""

from collections.abc import Sequence
from typing import NamedTuple

from memoryd.store.sql import Table


class Marked(NamedTuple):
    project: str
    session: str
    node: int
    """Where in the session the mark was made."""


class Marks(Table):
    async def add(self, session_id: int, marks: Sequence[int], node: int) -> None:
        rows = [{"mark": mark, "session_id": session_id, "node": node} for mark in marks]
        await self._db.run_many("marks.add", rows)

    async def find(self, marks: Sequence[int]) -> Marked | None:
        """What the first of `marks` that is known stands for."""
        rows = await self._db.run("marks.find", marks=marks)
        row = min(rows, key=lambda row: marks.index(row["mark"]), default=None)
        return Marked(row["project"], row["session"], row["node"]) if row else None

    async def delivered(self, sessions: Sequence[int], route: str) -> list[str]:
        return await self._column("source_id", "marks.delivered", sessions=sessions, route=route)
