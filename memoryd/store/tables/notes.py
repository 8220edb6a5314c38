"""Notes, and how far each session is covered by them."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from memoryd.schemas.records import DAY, Memory, NoteKind
from memoryd.store.sql import Table, in_projects
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.memories import LARGEST_ID

_STORED_AS = {"open": "derive", "trap": "error", "rule": "inherit"}
_MOST_ENDED = 60


@dataclass(frozen=True, slots=True)
class Held:
    id: int
    at: float
    proposal: str


@dataclass(frozen=True, slots=True)
class Week:
    """What the last seven days cost and gave."""

    chat_tokens: int
    agent_characters: int
    given_characters: int
    sessions: int
    covered: int


class Notes(Table):
    async def of_kind(
        self, project_id: int, kind: NoteKind, until: float, limit: int
    ) -> list[Memory]:
        """The newest that stood at `until`, of a kind that has no type of its own."""
        scope = {"project_id": project_id, "kind": kind, "until": until, "limit": limit}
        return await self._records(Memory, "notes.of_kind", past=until < math.inf, **scope)

    async def done_in(self, sessions: Sequence[int]) -> list[Memory]:
        """What the sessions did, in the order in which it was noted."""
        return await self._records(Memory, "notes.done_in", sessions=sessions)

    async def standing(
        self, projects: Sequence[int] | None, kind: NoteKind, since: float, until: float, limit: int
    ) -> list[Memory]:
        """Those that nothing has ended, the pinned and then the newest first."""
        scope = {"since": since, "until": until, "limit": limit, **in_projects(projects)}
        stored_as = _STORED_AS.get(kind, kind)
        return await self._records(Memory, "notes.standing", stored_as=stored_as, **scope)

    async def listed(
        self, projects: Sequence[int], limit: int, *, ended: bool = False, before: int | None = None
    ) -> list[Memory]:
        """Newest first. With `ended`, also those that were closed, replaced or undone."""
        scope = {"projects": projects, "before": before or LARGEST_ID, "limit": limit}
        return await self._records(Memory, "notes.listed", ended=ended, **scope)

    async def ended_on(
        self, project_id: int, branches: Collection[str], but: Collection[int] = ()
    ) -> list[Memory]:
        """The newest that were closed or replaced on the branches, `but` not by those sessions."""
        if not branches:
            return []
        scope = {"project_id": project_id, "branches": sorted(branches), "but": sorted(but)}
        return await self._records(Memory, "notes.ended_on", limit=_MOST_ENDED, **scope)

    async def evidence(self, ids: Sequence[int]) -> dict[int, list[int]]:
        turns = defaultdict(list)
        for row in await self._db.run("notes.evidence", ids=ids):
            turns[row["memory_id"]].append(row["turn_id"])
        return turns

    async def cover(self, session_id: int, turn_id: int) -> None:
        """Record that notes stand for a session up to this turn."""
        await self._db.run("notes.cover", id=session_id, turn_id=turn_id)

    async def unnoted_tools(self, session_id: int, limit: int) -> list[str | None]:
        """The tool of each call since the session's last notes, or its last reminder."""
        return await self._column("tool", "notes.unnoted_calls", id=session_id, limit=limit)

    async def note_reminder(self, session_id: int) -> None:
        await self._db.run("notes.remind", id=session_id)

    async def hold(self, session_id: int, at: float, proposals: Sequence[str]) -> None:
        masked = await Bans(self._db).masked(proposals)
        rows = [{"session_id": session_id, "at": at, "proposal": text} for text in masked]
        await self._db.run_many("notes.hold", rows)

    async def held(self, session_id: int) -> list[Held]:
        return await self._records(Held, "notes.held", session_id=session_id)

    async def release(self, ids: Sequence[int]) -> list[int]:
        """Delete held proposals, and return the ids of those that were still there."""
        return await self._column("id", "notes.release", ids=ids)

    async def week(self, now: float) -> Week:
        [week] = await self._records(
            Week, "notes.week", since=now - 7 * DAY, day=int(now // DAY) - 6
        )
        return week
