"""Which items have been used, and what each session has been given."""

from collections.abc import Iterable, Sequence
from typing import Literal

from memoryd.schemas.records import Given, Kind, Ref
from memoryd.store.sql import Table, as_parameters
from memoryd.store.tables.bans import Bans

Reason = Literal["opened", "confirmed", "restated", "looked", "doubted"]


class Accesses(Table):
    """The access log. Being opened, confirmed or restated is use; being injected is not.

    A person's look at an archived memory is counted, but does not bring it back.
    """

    async def add(self, ref: Ref, reason: Reason, at: float) -> None:
        await self._db.run("accesses.add", kind=ref.kind, item_id=ref.id, reason=reason, at=at)

    async def take_back(self, ref: Ref, reason: Reason, at: float) -> None:
        await self._db.run(
            "accesses.take_back", kind=ref.kind, item_id=ref.id, reason=reason, at=at
        )

    async def uses(self, item_ids: Sequence[int]) -> dict[Ref, int]:
        """The uses of every used item, of any kind, that has one of these ids."""
        rows = await self._db.run("accesses.uses", ids=item_ids)
        return {Ref(row["kind"], row["item_id"]): row["count"] for row in rows}

    async def doubt_turn(self, turn_id: int, doubted: bool, at: float) -> None:
        """Record that someone said a turn is wrong, which is no use of it; or take that back."""
        await self._db.run("accesses.clear_doubt", item_id=turn_id)
        if doubted:
            await self.add(Ref("turn", turn_id), "doubted", at)

    async def doubted_turns(self, ids: Sequence[int]) -> set[int]:
        rows = await self._db.run("accesses.doubted_turns", ids=ids) if ids else []
        return {row["item_id"] for row in rows}

    async def remove(self, kind: Kind, ids: Sequence[int]) -> None:
        await self._db.run("accesses.remove", kind=kind, ids=ids)


class GivenLines(Table):
    """A `reader` names a session, which may have no turns yet. An `event` is a hook's id."""

    async def visible(self, reader: str) -> list[Given]:
        """What is still in the reader's context."""
        return await self._records(Given, "given.visible", reader=reader)

    async def to_session(self, reader: str) -> list[Given]:
        """All that a session and its subagents were given, in order. `reader` ends in a space."""
        past = f"{reader[:-1]}!"
        return await self._records(Given, "given.to_session", reader=reader, past=past)

    async def add(self, event: str, lines: Iterable[Given]) -> None:
        rows = [
            as_parameters(line) | {"memory_id": line.memory_id or 0, "turn_id": line.turn_id or 0}
            for line in lines
        ]
        # A string may have been forgotten since the lines were read.
        texts = await Bans(self._db).masked([str(row["text"]) for row in rows])
        rows = [row | {"event": event, "text": t} for row, t in zip(rows, texts, strict=True)]
        await self._db.run_many("given.add", rows)

    async def take_back(self, reader: str, event: str) -> None:
        await self._db.run("given.take_back", reader=reader, event=event)

    async def hide(self, reader: str) -> None:
        """Record that the reader's context was emptied."""
        await self._db.run("given.hide", reader=reader)

    async def expire(self, before: float) -> None:
        await self._db.run("given.expire", before=before)
