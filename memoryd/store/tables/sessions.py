"""Sessions, and how far each has been distilled."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from memoryd.schemas.records import Session
from memoryd.store.sql import Table, in_projects


class Due(NamedTuple):
    """When a session is to be distilled: once a segment is full, or the session is idle."""

    segment_tokens: int
    idle_before: float
    future: float
    """A session that spoke later than this is idle too: the clock was set back."""


class Sessions(Table):
    async def get(self, ids: Sequence[int]) -> list[Session]:
        return await self._records(Session, "sessions.get", ids=ids)

    async def of_turns(self, turns: Sequence[int]) -> list[Session]:
        return await self._records(Session, "sessions.of_turns", turns=turns)

    async def known_as(self, project_id: int, agent: str, name: str) -> list[Session]:
        """The agent's sessions of this name. There are several only after a merge of projects."""
        identity = {"project_id": project_id, "agent": agent, "name": name}
        return await self._records(Session, "sessions.known_as", **identity)

    async def add(
        self, project_id: int, agent: str, name: str, parent: str | None, filed_by: int = 0
    ) -> Session:
        identity = {"project_id": project_id, "agent": agent, "name": name}
        [session] = await self._records(
            Session, "sessions.add", parent=parent, filed_by=filed_by, **identity
        )
        return session

    async def named(self, name: str, projects: Sequence[int] | None) -> list[Session]:
        return await self._records(Session, "sessions.named", name=name, **in_projects(projects))

    async def family(self, session: Session, within: Sequence[int] | None) -> list[Session]:
        """The session and its subagents' sessions, in those projects or in any."""
        family = {session.id: session}
        parents = [session]
        while parents:
            # A subagent is named `parent/own`, and its own subagents know it by the last part.
            own = [p.name.rpartition("/")[2] for p in parents if p.parent and p.agent]
            children = await self._records(
                Session,
                "sessions.children",
                names=[*own, *(parent.name for parent in parents)],
                agent=session.agent,
                project_id=session.project_id,
                filed_by=session.filed_by,
            )
            parents = [
                child
                for child in children
                if child.id not in family and (within is None or child.project_id in within)
            ]
            family.update((child.id, child) for child in parents)
        return list(family.values())

    async def newest(
        self,
        projects: Sequence[int] | None,
        limit: int,
        *,
        top_level: bool = False,
        until: float = math.inf,
    ) -> list[Session]:
        scope = {"top_level": top_level, "until": until, **in_projects(projects)}
        return await self._records(Session, "sessions.newest", limit=limit, **scope)

    async def undistilled(self, due: Due, limit: int, lane: int, lanes: int) -> dict[int, int]:
        """The first turn of each due session's next segment, newest session first.

        Only one shard is read: `id % lanes == lane`.
        """
        shard = {"limit": limit, "lane": lane, "lanes": lanes}
        rows = await self._db.run("sessions.undistilled", **due._asdict(), **shard)
        return {row["id"]: row["turn_id"] for row in rows}

    async def count_undistilled(self, due: Due) -> int:
        return await self._count("sessions.count_undistilled", **due._asdict())

    async def make_idle(self) -> None:
        await self._db.run("sessions.make_idle")

    async def advance(self, session: Session, distilled_to: int, *, sealed: bool) -> bool:
        """Record progress, unless turns were removed since `session` was read."""
        rows = await self._db.run(
            "sessions.advance",
            id=session.id,
            revision=session.revision,
            distilled_to=distilled_to,
            sealed_to=distilled_to if sealed else session.sealed_to,
        )
        return bool(rows)

    async def unchanged(self, session: Session) -> bool:
        """Whether no turn was removed since `session` was read."""
        rows = await self._db.run("sessions.unchanged", id=session.id, revision=session.revision)
        return bool(rows)

    async def restart(self, session_id: int) -> None:
        """Have the session distilled anew, now that turns are gone."""
        await self._db.run("sessions.restart", id=session_id)

    async def set_pressure(self, session_id: int, under_pressure: bool) -> None:
        await self._db.run("sessions.set_pressure", id=session_id, under_pressure=under_pressure)
