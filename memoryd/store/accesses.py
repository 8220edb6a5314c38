"""The access log. Being opened, confirmed or restated is use; being injected is not."""

from collections.abc import Sequence
from typing import Literal

from memoryd.schemas.records import Kind, Ref
from memoryd.store.sql import Table

Reason = Literal["opened", "confirmed", "restated"]


class Accesses(Table):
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
