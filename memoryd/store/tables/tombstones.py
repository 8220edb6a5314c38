"""The record of what was forgotten or revoked, in a form that means the same in any store.

A tombstone is a digest of what an item is known by, with the time at which it went. It holds no
text and no row's id, and is never deleted, so two stores' tombstones merge by union.

| Item | Known by |
|---|---|
| A turn | Its session and source id. Its fingerprint too, since each route gives it another id |
| A memory | Its project, text and time. A rule, or one from a file, also by its wording alone |
| A memory that was sent to another store | Also each of its identities, with the time 0 |
| A distillation | Its session and text |
| A token | The digest of its secret |

A project is known by each name that it has had, its remotes and its identities. Changing any of
this would bring back what users have forgotten.
"""

import asyncio
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from memoryd.schemas.records import Kind, Memory, Session
from memoryd.store.sql import Row, Table, digest

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_EMPHASIS = re.compile(r"[*`]")
# Fewer words after a heading, as in "Staging: port 5432", mean little without it.
LEAST_WORDS_ALONE = 3

Times = Mapping[int, float]
"""When each digest was buried."""


class Tombstone(NamedTuple):
    digest: int
    at: float


class Delivered(NamedTuple):
    """How a turn arrived."""

    source_id: str
    fingerprint: int | None
    at: float


class _TurnDigests(NamedTuple):
    by_id: list[int]
    by_print: list[int]
    at: float

    def buried(self, times: Times) -> bool:
        """The same words are a new turn if they were said after the old ones were forgotten."""
        return any(each in times for each in self.by_id) or any(
            each in times and self.at < times[each] for each in self.by_print
        )


class Tombstones(Table):
    async def listed(self) -> list[Tombstone]:
        return [Tombstone(r["digest"], r["at"]) for r in await self._db.run("tombstones.listed")]

    async def add(self, tombstones: Sequence[Tombstone]) -> None:
        await self._db.run_many("transfer.write_tombstone", [t._asdict() for t in tombstones])

    async def for_turns(self, ids: Sequence[int]) -> set[int]:
        """The digests to bury for turns. A fingerprint is left out if a turn that stays has it."""
        rows, going = await self._db.run("tombstones.deliveries", ids=ids), set(ids)
        sessions = list({row["session_id"] for row in rows})
        staying = {
            (row["session_id"], row["fingerprint"])
            for row in await self._db.run("tombstones.session_prints", sessions=sessions)
            if row["id"] not in going
        }
        digests = set[int]()
        for row, turn in zip(rows, await self._of_stored_turns(rows), strict=True):
            digests.update(turn.by_id)
            if (row["session_id"], row["fingerprint"]) not in staying:
                digests.update(turn.by_print)
        return digests

    async def for_memories(self, ids: Sequence[int], *, chosen: bool) -> set[int]:
        """The digests to bury for memories. No file can bring back one that was `chosen` by id."""
        digests = set[int]()
        for memory, names in await self._with_names(ids):
            digests.update(_as_stated(names, memory))
            if memory.reflection_kind == "inherit":
                digests.update(_as_rule(names, memory.text))
            if chosen or memory.source == "import":
                digests.update(_as_worded(names, memory), _under_any_heading(names, memory))
        return digests

    async def for_distillations(self, ids: Sequence[int]) -> set[int]:
        return {
            each for digests in (await self._of_distillations(ids)).values() for each in digests
        }

    async def for_tokens(self) -> dict[str, int]:
        """The digest to bury for each token, by its name."""
        rows = await self._db.run("tombstones.tokens")
        return {row["name"]: digest_of("token", row["digest"]) for row in rows}

    async def buried(self, kind: Kind, ids: Sequence[int], times: Times) -> list[int]:
        """Those of the stored items that these tombstones stand for."""
        if kind == "turn":
            rows = await self._db.run("tombstones.deliveries", ids=ids)
            turns = zip(rows, await self._of_stored_turns(rows), strict=True)
            return [row["id"] for row, turn in turns if turn.buried(times)]
        if kind == "distillation":
            known = await self._of_distillations(ids)
        else:
            known = {m.id: _of_memory(names, m) for m, names in await self._with_names(ids)}
            for row in await self._db.run("identities.of_memories", ids=list(known)):
                known[row["memory_id"]].append(row["identity"])
        return [number for number, digests in known.items() if any(d in times for d in digests)]

    async def any(self) -> bool:
        return bool(await self._db.run("tombstones.first"))

    async def barred_turns(self, session: Session, arriving: Sequence[Delivered]) -> set[str]:
        """The source ids of those that were forgotten, whether or not this store had them."""
        return await self.barred_in(
            session.agent, session.name, await self._places(session), arriving
        )

    async def barred_in(
        self, agent: str, name: str, places: Collection[str], arriving: Sequence[Delivered]
    ) -> set[str]:
        """The same, for a session that need not be stored here."""
        turns = [_of_turn(agent, name, places, each) for each in arriving]
        times = await self.times([d for turn in turns for d in (*turn.by_id, *turn.by_print)])
        return {a.source_id for a, turn in zip(arriving, turns, strict=True) if turn.buried(times)}

    async def stand_for(self, memory: Memory, project_names: Collection[str]) -> bool:
        """Whether a memory that need not be stored here was forgotten."""
        return bool(await self.times(_of_memory(project_names, memory)))

    async def bars(self, memory: Memory) -> bool:
        """Whether a memory from a file, or from turns, was forgotten and not said again since."""
        if memory.source not in ("import", "distillation") or not await self.any():
            return False
        names = await self._project_names(memory.project_id)
        if memory.source == "import":
            digests = _as_stated(names, memory) + _under_any_heading(names, memory)
            return bool(await self.times(digests))
        times = await self.times(_as_worded(names, memory))
        return any(memory.at < at for at in times.values())

    async def was_rule(self, project_id: int, text: str) -> bool:
        """Whether the project had a rule in these words, and forgot it."""
        return bool(await self.times(_as_rule(await self._project_names(project_id), text)))

    async def times(self, digests: Sequence[int]) -> Times:
        rows = await self._db.run("tombstones.among", digests=digests)
        return {row["digest"]: row["at"] for row in rows}

    async def _project_names(self, project_id: int) -> list[str]:
        return await self._column("key", "tombstones.project_names", id=project_id)

    async def _with_names(self, ids: Sequence[int]) -> list[tuple[Memory, list[str]]]:
        memories = await self._records(Memory, "memories.get", ids=ids)
        names = {n: await self._project_names(n) for n in {m.project_id for m in memories}}
        return [(memory, names[memory.project_id]) for memory in memories]

    async def _places(self, session: Session) -> list[str]:
        """An agent's session is the same in any project, unless a named token began it."""
        anywhere = session.agent and not session.filed_by
        return [""] if anywhere else await self._project_names(session.project_id)

    async def _sessions(self, rows: Iterable[Row]) -> dict[int, tuple[Session, list[str]]]:
        ids = list({row["session_id"] for row in rows})
        sessions = await self._records(Session, "sessions.get", ids=ids)
        return {session.id: (session, await self._places(session)) for session in sessions}

    async def _of_stored_turns(self, rows: Sequence[Row]) -> list[_TurnDigests]:
        sessions = await self._sessions(rows)

        def of_row(row: Row) -> _TurnDigests:
            turn = Delivered(row["source_id"], row["fingerprint"], row["at"])
            session, places = sessions[row["session_id"]]
            return _of_turn(session.agent, session.name, places, turn)

        return await asyncio.to_thread(list, map(of_row, rows))

    async def _of_distillations(self, ids: Sequence[int]) -> dict[int, list[int]]:
        rows = await self._db.run("tombstones.distillations", ids=ids)
        sessions, known = await self._sessions(rows), {}
        for row in rows:
            session, places = sessions[row["session_id"]]
            known[row["id"]] = [
                digest_of("distillation", place, session.agent, session.name, row["text"])
                for place in places
            ]
        return known


def _of_turn(agent: str, name: str, places: Collection[str], turn: Delivered) -> _TurnDigests:
    # A fork repeats its parent's turns in another session, under their UUIDs.
    within = "" if agent and _UUID.match(turn.source_id) else name
    by_id = [digest_of("turn", place, agent, within, turn.source_id) for place in places]
    by_print = [digest_of("print", place, agent, name, turn.fingerprint) for place in places]
    return _TurnDigests(by_id, [] if turn.fingerprint is None else by_print, turn.at)


def _of_memory(projects: Collection[str], memory: Memory) -> list[int]:
    worded = _as_worded(projects, memory) if memory.source == "import" else []
    return _as_stated(projects, memory) + worded


def _as_stated(projects: Collection[str], memory: Memory) -> list[int]:
    return [digest_of("memory", name, _plain(memory.text), round(memory.at)) for name in projects]


def _as_worded(projects: Collection[str], memory: Memory) -> list[int]:
    return [digest_of("wording", name, _plain(memory.text)) for name in projects]


def _as_rule(projects: Collection[str], text: str) -> list[int]:
    return [digest_of("rule", name, _plain(text)) for name in projects]


def _under_any_heading(projects: Collection[str], memory: Memory) -> list[int]:
    """A line of a rules file is stored after its heading and its list's lead, each with a colon."""
    parts = _plain(memory.text).split(": ", 2)
    whole, *rests = (": ".join(parts[n:]) for n in range(len(parts)))
    lines = [whole, *(rest for rest in rests if len(rest.split()) >= LEAST_WORDS_ALONE)]
    return [digest_of("line", name, line) for name in projects for line in lines]


def _plain(text: str) -> str:
    """Without what tidying a Markdown file changes: wrapping, emphasis and the last full stop."""
    return " ".join(_EMPHASIS.sub("", text).split()).rstrip(".")


def digest_of(*parts: object) -> int:
    """A tombstone's number. Identities are made alike, since a deleted memory's become such."""
    return digest(json.dumps(parts)) % 2**62 or 1
