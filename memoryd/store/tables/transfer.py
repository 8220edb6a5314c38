"""Reading a whole store's rows, and writing them into another under the same ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Category, Cut, Memory, Ref, WorkerName
from memoryd.schemas.requests import Export, ExportKind, LastIds
from memoryd.schemas.transfer import RetiredKind
from memoryd.store.sql import Row
from memoryd.store.tables.passages import Indexed, ItemTable

# The two columns that order each kind of row which has no id of its own.
_TEXT_KEYS = {
    "ban": ("length", "digest"),
    "project_key": ("project_id", "key"),
    "turn_key": ("session_id", "source_id"),
    "memory_key": ("project_id", "source_id"),
}
_KEYS: dict[str, tuple[str, str | None]] = {
    **_TEXT_KEYS,
    "tombstone": ("digest", None),
    "memory_source": ("memory_id", "turn_id"),
    "rewording": ("memory_id", "first_id"),
    "conflict": ("memory_id", "other_id"),
    "kept_apart": ("memory_id", "other_id"),
}

# Rows that `memoryd migrate` copies but an export omits, each with a key to start paging from.
LocalKind = Literal["token", "token_project", "mark", "edit", "spend", "pause"]
LOCAL_KINDS: dict[LocalKind, dict[str, object]] = {
    "token": {"name": ""},
    "token_project": {"token": "", "project_id": 0},
    "mark": {"mark": -(2**63)},
    "edit": {"conversation": "", "length": -1, "anchor": 0, "kind": ""},
    "spend": {"day": -(2**63)},
    "pause": {"name": ""},
}
RowKind = ExportKind | LocalKind | RetiredKind


class Incoming(NamedTuple):
    """A row that is ready to store, with its passages if search is to find it."""

    kind: RowKind
    values: dict[str, Any]
    category: Category | None = None
    cuts: Sequence[Cut] = ()


class Progress(NamedTuple):
    lines: int
    last_turn: int
    holding: list[WorkerName]


def past(place: Export, row: Row) -> Export:
    """The export cursor that follows this row."""
    first, second = _KEYS.get(place.kind, ("id", None))
    moved = {"after": row[first], "then": second and row[second], "lines": place.lines + 1}
    return place.model_copy(update=moved)


class Transfer(ItemTable):
    async def last_ids(self) -> LastIds:
        """Each table's highest id. Parent tables are read last, so that no row lacks its parent."""
        return LastIds(**{table: await self._db.last_id(table) for table in LastIds.model_fields})

    async def read(self, place: Export, limit: int) -> Sequence[Row]:
        then = str(place.then or "") if place.kind in _TEXT_KEYS else place.then or 0
        bounds = {"after": place.after, "then": then, "limit": limit, **dict(place.until)}
        return await self._db.run(f"transfer.read_{place.kind}", **bounds)

    async def read_local(
        self, kind: LocalKind, after: Mapping[str, object], limit: int
    ) -> list[dict[str, Any]]:
        key = {column: after[column] for column in LOCAL_KINDS[kind]}
        rows = await self._db.run(f"transfer.read_{kind}", limit=limit, **key)
        return [{column: row[column] for column in row.keys()} for row in rows]  # noqa: SIM118

    async def occupied(self) -> bool:
        return bool(await self._db.run("transfer.occupied"))

    async def progress(self, digest: str) -> Progress | None:
        for row in await self._db.run("transfer.progress", digest=digest):
            return Progress(row["lines"], row["last_turn"], row["holding"].split())
        return None

    async def begin(self, digest: str, last_ids: LastIds, holding: Sequence[WorkerName]) -> None:
        """Reserve the export's ids, so that rows added during the load get higher ones."""
        for table, last in last_ids:
            await self._db.advance_ids(table, last)
        load = {"digest": digest, "last_turn": last_ids.turns, "holding": " ".join(holding)}
        await self._db.run("transfer.begin", **load)

    async def advance(self, digest: str, lines: int) -> None:
        await self._db.run("transfer.advance", digest=digest, lines=lines)

    async def finish(self, digest: str) -> None:
        await self._db.run("transfer.recount")
        await self._db.run("transfer.finish", digest=digest)

    async def check_parents(self, rows: Sequence[Incoming]) -> None:
        sessions = {row.values.get("session_id") for row in rows} - {None}
        if missing := sessions - set(await self._column("id", "sessions.get", ids=list(sessions))):
            raise InvalidInputError(f"the export lacks the line of session {missing.pop()}")
        # Rows may have been merged into a project that was made after the export began.
        projects = {row.values.get("project_id") for row in rows} - {None}
        placeholders = [{"id": number, "name": f"project-{number}"} for number in projects]
        await self._db.run_many("transfer.write_project", placeholders)

    async def write(self, kind: RowKind, rows: Sequence[Incoming]) -> None:
        await self._db.run_many(f"transfer.write_{kind}", [row.values for row in rows])
        if kind == "turn":
            await self._index_turns(rows)
        elif kind == "memory":
            await self._passages.add(
                [
                    Indexed(Ref(kind, m["id"]), category, cuts, *_place(m, m["project_id"]))
                    for _, m, category, cuts in rows
                    if category is not None
                ]
            )

    async def sessions_out_of_step(self, last_turn: int) -> list[int]:
        """Sessions that were distilled further while the export was being taken."""
        return await self._column("id", "transfer.sessions_out_of_step", last_turn=last_turn)

    async def stranded_memories(self) -> list[Memory]:
        """Memories merged into or superseded by one that the export does not have."""
        return await self._records(Memory, "transfer.stranded_memories")

    async def _index_turns(self, rows: Sequence[Incoming]) -> None:
        sessions = defaultdict(list)
        for row in rows:
            sessions[row.values["session_id"]].append(row)
        items = []
        for session_id, turns in sessions.items():
            count = sum(len(turn.cuts) for turn in turns)
            [session] = await self._db.run("transfer.add_passages", id=session_id, passages=count)
            position = session["passages"] - count + 1
            for _, turn, category, cuts in turns:
                if category is not None:
                    place = (*_place(turn, session["project_id"]), position, turn["speaker"] or "")
                    items.append(Indexed(Ref("turn", turn["id"]), category, cuts, *place))
                    position += len(cuts)
        await self._passages.add(items)


def _place(values: Mapping[str, Any], project_id: int) -> tuple[int, int, float]:
    return project_id, values["session_id"] or 0, values["at"]
