"""What waits for a chat model's judgement, and the record that it has been asked."""

from collections.abc import Sequence
from dataclasses import dataclass

from memoryd.schemas.records import Session, Turn
from memoryd.store.sql import Table


@dataclass(frozen=True, slots=True)
class Waiting:
    id: int
    project_id: int
    at: float


class Judging(Table):
    """Each list of what waits is newest first."""

    async def sessions(self) -> list[Waiting]:
        """The finished ones with turns that the model has not been asked about."""
        return await self._records(Waiting, "judging.sessions")

    async def recent_projects(self, limit: int) -> list[int]:
        return await self._column("id", "judging.recent_projects", limit=limit)

    async def newest_sessions(self, project_id: int, limit: int) -> list[int]:
        return await self._column("id", "judging.newest", project_id=project_id, limit=limit)

    async def has_later_notes(self, session: Session) -> bool:
        """Whether a writer has covered a session of its project that began after it ended."""
        place = {"project_id": session.project_id, "at": session.last_at}
        return bool(await self._db.run("judging.later_notes", **place))

    async def prompts(self, session_id: int, after: int, limit: int) -> list[Turn]:
        return await self._records(Turn, "judging.prompts", id=session_id, after=after, limit=limit)

    async def note_asked(self, session_id: int, turn_id: int) -> bool:
        """False if it was already asked about that far."""
        return bool(await self._db.run("judging.note_asked", id=session_id, turn_id=turn_id))

    async def is_managed(self, session_id: int) -> bool:
        """Whether the gateway has brought any of the session's turns."""
        return bool(await self._db.run("judging.through_gateway", id=session_id))

    async def conflicts(self) -> list[Waiting]:
        """The later memory of each pair."""
        return await self._records(Waiting, "judging.conflicts")

    async def pairs(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        rows = await self._db.run("judging.pairs", ids=ids)
        return [(row["memory_id"], row["other_id"]) for row in rows]

    async def note_conflict(self, memory_id: int, other: int) -> bool:
        """False if the two are no longer linked."""
        return bool(await self._db.run("judging.note_conflict", id=memory_id, other=other))
