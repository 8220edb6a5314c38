"""Which items have been used, and which memories each session has been shown."""

from collections.abc import Iterable, Sequence
from typing import Literal

from memoryd.schemas.records import Kind, Ref
from memoryd.store.sql import Table

Reason = Literal["opened", "confirmed", "restated"]


class Accesses(Table):
    """The access log. Being opened, confirmed or restated is use; being injected is not."""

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

    async def remove(self, kind: Kind, ids: Sequence[int]) -> None:
        await self._db.run("accesses.remove", kind=kind, ids=ids)


class ShownMemories(Table):
    """A `reader` names a session, which may have no turns yet. An `event` is a hook's id."""

    async def to(self, reader: str) -> set[int]:
        return set(await self._column("memory_id", "shown.to", reader=reader))

    async def add(self, reader: str, event: str, memory_ids: Iterable[int], at: float) -> None:
        showing = {"reader": reader, "event": event, "at": at}
        await self._db.run_many("shown.add", [showing | {"memory_id": m} for m in memory_ids])

    async def take_back(self, reader: str, event: str) -> None:
        await self._db.run("shown.take_back", reader=reader, event=event)

    async def reset(self, reader: str) -> None:
        await self._db.run("shown.reset", reader=reader)

    async def expire(self, before: float) -> None:
        await self._db.run("shown.expire", before=before)
