"""The memories that each agent's session has been shown, so that none is shown twice."""

from collections.abc import Iterable

from memoryd.store.sql import Table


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
