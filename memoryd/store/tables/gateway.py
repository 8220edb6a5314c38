"""What the gateway stores: its edits to conversations, and the marks that identify sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memoryd.store.sql import Table, as_parameters


@dataclass(frozen=True)
class StoredEdit:
    kind: Literal["injection", "cut"]
    length: int
    """The number of messages in the history that was edited."""
    anchor: int
    """That history's checksum."""
    body: str


class Edits(Table):
    """Edits are kept so that every later request of a conversation gets the same ones."""

    async def on(
        self, conversation: str, anchors: Sequence[int]
    ) -> tuple[dict[int, str], str | None]:
        """The injections (by history length) and the last cut whose checksums match `anchors`."""
        places = [
            row
            for row in await self._db.run("edits.places", conversation=conversation)
            if row["length"] < len(anchors) and anchors[row["length"]] == row["anchor"]
        ]
        ids = [row["id"] for row in places if row["kind"] == "injection"]
        ids += [row["id"] for row in places if row["kind"] == "cut"][-1:]
        rows = await self._db.run("edits.bodies", ids=ids) if ids else []
        injections = {row["length"]: row["body"] for row in rows if row["kind"] == "injection"}
        return injections, next((row["body"] for row in rows if row["kind"] == "cut"), None)

    async def save(self, conversation: str, edit: StoredEdit, at: float) -> None:
        await self._db.run("edits.save", conversation=conversation, at=at, **as_parameters(edit))

    async def expire(self, before: float) -> None:
        await self._db.run("edits.expire", before=before)


class Marked(NamedTuple):
    project: str
    session: str
    node: int
    """Where in the session the mark was made."""


class Marks(Table):
    """Digests by which the gateway finds the session of a request that names none."""

    async def add(self, session_id: int, marks: Sequence[int], node: int) -> None:
        rows = [{"mark": mark, "session_id": session_id, "node": node} for mark in marks]
        await self._db.run_many("marks.add", rows)

    async def find(self, marks: Sequence[int]) -> Marked | None:
        """The session of the first of `marks` that is stored."""
        rows = await self._db.run("marks.find", marks=marks)
        row = min(rows, key=lambda row: marks.index(row["mark"]), default=None)
        return Marked(row["project"], row["session"], row["node"]) if row else None

    async def delivered(self, sessions: Sequence[int], route: str) -> list[str]:
        return await self._column("source_id", "marks.delivered", sessions=sessions, route=route)
