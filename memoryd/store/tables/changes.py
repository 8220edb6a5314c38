"""The record of every change to what agents are told."""

from collections.abc import Sequence
from dataclasses import replace

from memoryd.schemas.records import Change, ChangeAction, Memory, Writer
from memoryd.store.sql import Table, as_parameters, in_projects
from memoryd.store.tables.memories import LARGEST_ID


class Changes(Table):
    async def add(self, change: Change) -> None:
        await self._db.run("changes.add", **as_parameters(change))

    async def record(
        self,
        at: float,
        writer: Writer,
        action: ChangeAction,
        memory: Memory,
        old_id: int | None = None,
    ) -> None:
        """Record a change to a memory, which is given as it was before."""
        change = Change(0, at, writer, action, memory.id, old_id)
        await self.add(replace(change, was_pinned=memory.pinned, was_doubted=memory.doubted))

    async def get(self, change_id: int) -> Change | None:
        return next(iter(await self._records(Change, "changes.get", id=change_id)), None)

    async def of_memories(self, ids: Sequence[int]) -> list[Change]:
        """Oldest first."""
        return await self._records(Change, "changes.of_memories", ids=ids)

    async def of_turn(self, turn_id: int) -> list[Change]:
        """Oldest first."""
        return await self._records(Change, "changes.of_turn", id=turn_id)

    async def listed(
        self, projects: Sequence[int] | None, before: int | None, limit: int
    ) -> list[Change]:
        """Newest first."""
        scope = {"before": before or LARGEST_ID, "limit": limit, **in_projects(projects)}
        return await self._records(Change, "changes.listed", **scope)

    async def is_dismissed(self, memory: Memory) -> bool:
        """Whether it is a hidden suggestion. Only what is known to have been a rule is not."""
        if memory.kind != "rule" or memory.state != "hidden":
            return False
        for change in reversed(await self.of_memories([memory.id])):
            if change.action in ("hide", "dismiss") and change.undone_at is None:
                return change.action == "dismiss"
        return memory.writer != "person"

    async def mark_undone(self, change: Change, at: float) -> None:
        await self._db.run("changes.mark_undone", id=change.id, at=at)
