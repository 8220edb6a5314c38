"""Sessions, and how far each has been distilled."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import TITLE_OPENING, TITLE_SPEAKER, Session
from memoryd.store.sql import Table, in_projects

_SHORT_ID = 8
_LEAST_PREFIX = 6
# Only such an id goes by its start: `nightly-1` must never be taken for `nightly-12`.
_GENERATED = re.compile(r"[0-9a-f]{12}|^[a-z]+_[0-9A-Za-z]{20}")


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

    async def called(self, agent: str, name: str) -> list[Session]:
        """The agent's sessions of this name in every project."""
        return await self._records(Session, "sessions.called", agent=agent, name=name)

    async def add(
        self, project_id: int, agent: str, name: str, parent: str | None, filed_by: int = 0
    ) -> Session:
        identity = {"project_id": project_id, "agent": agent, "name": name}
        [session] = await self._records(
            Session, "sessions.add", parent=parent, filed_by=filed_by, **identity
        )
        return session

    async def set_place(self, session: Session, branch: str | None, folder: str | None) -> None:
        """Keep the last branch and the first folder."""
        branch, folder = branch or session.branch, session.folder or folder
        if (branch, folder) != (session.branch, session.folder):
            await self._db.run("sessions.set_place", id=session.id, branch=branch, folder=folder)

    async def set_parent(self, session: Session, parent: str) -> None:
        await self._db.run("sessions.set_parent", id=session.id, parent=parent)

    async def last_active(self, agent: str) -> float | None:
        [row] = await self._db.run("sessions.last_active", agent=agent)
        return None if row["at"] is None else float(row["at"])

    async def named(self, name: str, projects: Sequence[int] | None) -> list[Session]:
        """The sessions of this id, or else of the one generated id that begins with it."""
        scope = in_projects(projects)
        found = await self._records(Session, "sessions.named", name=name, **scope)
        start = name.partition("/")[0]
        if found or len(start) < _LEAST_PREFIX:
            return found
        names = await self._column(
            "name", "sessions.beginning", starts=[start], length=len(start), **scope
        )
        if len(names := [whole for whole in names if _is_short_for(name, whole)]) > 1:
            raise InvalidInputError(f"several sessions begin with {name}: give more of the id")
        return await self.named(names[0], projects) if names else []

    async def titled(self, name: str, projects: Sequence[int] | None) -> list[Session]:
        """The sessions to which the user gave this name, newest first. It reads every turn."""
        title = {"speaker": TITLE_SPEAKER, "text": TITLE_OPENING + name}
        return await self._records(Session, "sessions.titled", **title, **in_projects(projects))

    async def short_ids(self, names: Sequence[str]) -> dict[str, str]:
        """For each id, the shortest form that means no other. One that a person chose is whole."""
        starts = list({name[:_SHORT_ID] for name in names})
        alike = defaultdict(list)
        for other in await self._column(
            "name", "sessions.beginning", starts=starts, length=_SHORT_ID, **in_projects(None)
        ):
            alike[other[:_SHORT_ID]].append(other)
        return {name: _shortened(name, alike[name[:_SHORT_ID]]) for name in names}

    async def owners(self, turns: Sequence[int]) -> dict[int, int]:
        """The id of each turn's session."""
        rows = await self._db.run("sessions.owners", turns=turns)
        return {row["id"]: row["session_id"] for row in rows}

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


def _is_short_for(short: str, whole: str) -> bool:
    """A subagent's id is its parent's, a slash and its own, and each part may be cut."""
    starts, parts = short.split("/"), whole.split("/")
    if len(starts) != len(parts) or not _GENERATED.search(parts[0]):
        return False
    return all(start and part.startswith(start) for start, part in zip(starts, parts, strict=True))


def _shortened(name: str, alike: Sequence[str]) -> str:
    for length in range(_SHORT_ID, len(name)):
        short = "/".join(part[:length] for part in name.split("/"))
        if not _is_short_for(short, name):
            break
        if not any(other != name and _is_short_for(short, other) for other in alike):
            return short
    return name
