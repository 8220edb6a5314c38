"""What waits for a chat model's judgement, and the record that it has been asked."""

from collections.abc import Sequence
from dataclasses import dataclass

from memoryd.schemas.records import Turn
from memoryd.store.sql import Table


@dataclass(frozen=True, slots=True)
class Waiting:
    id: int
    project_id: int
    at: float


class Judging(Table):
    """Each list of what waits is newest first."""

    async def suggestions(self) -> list[Waiting]:
        return await self._records(Waiting, "judging.suggestions")

    async def conflicts(self) -> list[Waiting]:
        """The later memory of each pair."""
        return await self._records(Waiting, "judging.conflicts")

    async def pairs(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        rows = await self._db.run("judging.pairs", ids=ids)
        return [(row["memory_id"], row["other_id"]) for row in rows]

    async def exchange(self, memory_id: int) -> tuple[Turn | None, Turn | None]:
        """The prompt that a suggestion came from, and the agent's reply."""
        turns = await self._records(Turn, "judging.exchange", id=memory_id)
        return next(iter(turns), None), next((t for t in turns if t.role == "assistant"), None)

    async def is_refused(self, project_id: int, turn_id: int) -> bool:
        """Whether something drawn from this turn was since forgotten, dismissed or closed."""
        key = {"project_id": project_id, "pattern": f"t{turn_id}:%"}
        return bool(await self._db.run("judging.is_refused", **key))

    async def note_suggestion(self, memory_id: int) -> None:
        await self._db.run("judging.note_suggestion", id=memory_id)

    async def note_conflict(self, memory_id: int, other: int) -> bool:
        """False if the two are no longer linked."""
        return bool(await self._db.run("judging.note_conflict", id=memory_id, other=other))
