"""The reads behind a briefing and a hint. Each has a limit, and an index to use."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from memoryd.schemas.records import Memory, ReflectionKind, Turn
from memoryd.store.sql import Row, Table, as_record


class Replacement(NamedTuple):
    """An older memory, and a newer one that replaced it or may conflict with it."""

    id: int
    text: str
    new_id: int
    new_text: str
    replaced: bool


class Briefing(Table):
    async def ranked(self, projects: Sequence[int], until: float, limit: int) -> list[Memory]:
        """Up to `limit` traps, decisions and others each, the pinned and most important first."""
        groups: dict[str, list[Row]] = defaultdict(list)
        for place in await self._db.run("briefing.types", projects=projects):
            scope = {"project_id": place["project_id"], "type": place["type"], "until": until}
            rows = await self._db.run(
                "briefing.ranked", past=until < math.inf, limit=limit, **scope
            )
            groups[place["type"] if place["type"] in ("error", "decision") else "other"] += rows
        rank = itemgetter("pinned", "importance", "at", "id")
        best = (row for rows in groups.values() for row in heapq.nlargest(limit, rows, rank))
        return [as_record(Memory, row) for row in sorted(best, key=rank, reverse=True)]

    async def branches(self, project_id: int) -> list[str]:
        """Those of the project's latest sessions."""
        return await self._column("branch", "briefing.branches", project_id=project_id)

    async def reflections(
        self, projects: Sequence[int], kind: ReflectionKind, until: float, limit: int
    ) -> list[Memory]:
        """The rules, or the open work, that stood at `until`."""
        states = ["active", "fading", "archived", *(["superseded"] if until < math.inf else [])]
        scope = {"projects": projects, "kind": kind, "states": states, "until": until}
        return await self._records(Memory, "briefing.reflections", limit=limit, **scope)

    async def count_rules(self, projects: Sequence[int], until: float) -> int:
        return await self._count("briefing.count_rules", projects=projects, until=until)

    async def corrections(
        self, projects: Sequence[int], until: float, limit: int
    ) -> list[Replacement]:
        """The newest replacements, and then the newest possible conflicts."""
        scope = {"projects": projects, "until": until, "limit": limit, "links": 25 * limit}
        return [
            Replacement(row["id"], row["text"], row["new_id"], row["new_text"], row["replaced"])
            for row in await self._db.run("briefing.corrections", **scope)
        ]

    async def naming(self, projects: Sequence[int], name: str, limit: int) -> list[Memory]:
        """The decisions and traps whose text holds `name`."""
        scope = {"projects": projects, "name": name, "limit": limit}
        return await self._records(Memory, "briefing.naming", **scope)

    async def overtaken(self, sessions: Sequence[int]) -> set[int]:
        """Those of the sessions of which a writer's note was closed, replaced or found wrong."""
        return set(await self._column("session_id", "briefing.overtaken", sessions=sessions))

    async def settled_keys(self, projects: Sequence[int], keys: Sequence[str]) -> set[str]:
        """Those of the keys under which a memory was stored that is no mere suggestion."""
        scope = {"projects": projects, "keys": keys}
        return set(await self._column("source_id", "briefing.settled_keys", **scope))

    async def first_prompts(self, session_id: int, limit: int, until: float) -> list[Turn]:
        scope = {"session_id": session_id, "limit": limit, "until": until}
        return await self._records(Turn, "briefing.first_prompts", **scope)

    async def last_prompts(self, session_id: int, limit: int, until: float) -> list[Turn]:
        """Oldest first."""
        scope = {"session_id": session_id, "limit": limit, "until": until}
        return (await self._records(Turn, "briefing.last_prompts", **scope))[::-1]

    async def compacted_at(self, session_id: int) -> float:
        """The time from which a session can still see its own turns."""
        times = await self._column("at", "briefing.compacted_at", session_id=session_id)
        return max(times, default=-math.inf)
