"""Handoffs, and when each session's is due."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memoryd.schemas.records import Command, Handoff, Proof, Quote, Session
from memoryd.store.sql import Row, Table, as_parameters, in_projects

# Turns come in bursts, so a handoff waits for more, and a long task is not read at every call.
FIRST_AFTER_SECONDS = 2
AGAIN_AFTER_SECONDS = 20
_SEARCHED = 1000
_LISTS = ("quotes", "proofs", "commands", "files")


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a session has been read. The migration that adds these columns describes them."""

    settled_to: int
    quiet_since: float
    handed_to: int
    learnt_to: int
    confined: bool


class Handoffs(Table):
    async def due(
        self,
        now: float,
        idle_seconds: float,
        limit: int,
        *,
        lane: int = 0,
        lanes: int = 1,
        projects: Sequence[int] | None = None,
    ) -> list[int]:
        """The sessions whose handoff is to be written, newest first."""
        never = now + 2 * idle_seconds + AGAIN_AFTER_SECONDS  # Unless the clock was set back.
        scope = {"lane": lane, "lanes": lanes, "limit": limit, **in_projects(projects)}
        return await self._column("id", "handoffs.due", now=now, never=never, **scope)

    async def sessions_after(self, project_id: int, since: float, limit: int) -> list[Session]:
        """The project's first sessions that went on after a time."""
        scope = {"project_id": project_id, "since": since, "limit": limit}
        return await self._records(Session, "handoffs.sessions_after", **scope)

    async def progress(self, session_id: int) -> Progress:
        [progress] = await self._records(Progress, "handoffs.progress", id=session_id)
        return progress

    async def note_turns(self, session_id: int, now: float, *, confined: bool) -> None:
        """Record that turns have come, and whether from a token that cannot write to `global`."""
        times = {"first": now + FIRST_AFTER_SECONDS, "next": now + AGAIN_AFTER_SECONDS}
        await self._db.run("handoffs.note_turns", id=session_id, confined=confined, **times)

    async def hurry(self, sessions: Sequence[int], *, ended: bool) -> None:
        """Make them due now. A session that has ended is idle, for distillation too."""
        await self._db.run("handoffs.hurry", sessions=sessions, ended=ended)

    async def end_all(self) -> None:
        await self._db.run("handoffs.end_all")

    async def advance(self, session: Session, progress: Progress, due: float | None) -> bool:
        """Record how far the session was read, unless turns were removed from it meanwhile."""
        seen = {"id": session.id, "revision": session.revision, "turns": session.turns}
        next_run = {"final": due is None, "due": float(due or 0)}
        rows = await self._db.run("handoffs.advance", **as_parameters(progress), **seen, **next_run)
        return bool(rows)

    async def save(self, handoff: Handoff) -> None:
        """Store it in place of the session's last. One with nothing in it is not kept."""
        await self._db.run("handoffs.remove", sessions=[handoff.session_id])
        if handoff.quotes or handoff.proofs or handoff.commands:
            encoded = {name: _encode(getattr(handoff, name)) for name in _LISTS}
            await self._db.run("handoffs.save", **as_parameters(handoff) | encoded)

    async def restart(self, sessions: Sequence[int]) -> None:
        """Drop the sessions' handoffs and all that was given from them, to be written again."""
        for statement in ("handoffs.remove", "handoffs.drop_given", "handoffs.restart"):
            await self._db.run(statement, sessions=sessions)

    async def get(self, sessions: Sequence[int]) -> list[Handoff]:
        """Newest first. A session in which nothing happened has none."""
        return list(map(_decode, await self._db.run("handoffs.get", sessions=sessions)))

    async def newest(self, project_id: int, limit: int, until: float = math.inf) -> list[Handoff]:
        """Those of the project's newest sessions that had begun by `until`."""
        scope = {"project_id": project_id, "limit": limit, "until": until}
        return list(map(_decode, await self._db.run("handoffs.newest", **scope)))

    async def naming(self, project_id: int, name: str, limit: int) -> list[Handoff]:
        """Those of the project's newest sessions that edited a file whose path holds `name`."""
        scope = {"project_id": project_id, "name": name, "limit": limit, "among": _SEARCHED}
        return list(map(_decode, await self._db.run("handoffs.naming", **scope)))


def _encode(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _decode(row: Row) -> Handoff:
    quotes, proofs, commands, files = (json.loads(row[name]) for name in _LISTS)
    return Handoff(
        session_id=row["session_id"],
        ended_at=row["ended_at"],
        branch=row["branch"],
        title=row["title"],
        quotes=tuple(Quote(*_fields(each)) for each in quotes),
        proofs=tuple(Proof(*_fields(each)) for each in proofs),
        commands=tuple(Command(*_fields(each)) for each in commands),
        files=tuple(files),
        final=bool(row["final"]),
    )


def _fields(values: list[object]) -> list[Any]:
    return [tuple(value) if isinstance(value, list) else value for value in values]
