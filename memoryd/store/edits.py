"""The gateway's edits to conversations, kept so that it can replay them identically."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from memoryd.store.sql import Table, as_parameters


@dataclass(frozen=True)
class StoredEdit:
    kind: Literal["injection", "cut"]
    length: int
    """Of the history that it was made on, in messages."""
    anchor: int
    """That history's checksum."""
    body: str


class Edits(Table):
    async def on(
        self, conversation: str, anchors: Sequence[int]
    ) -> tuple[dict[int, str], str | None]:
        """The injections, by length, and the last cut that were made on this very history."""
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
