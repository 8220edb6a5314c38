"""OpenCode's own SQLite and JSON storage, read as records in the shape of its export."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from memoryd.capture.formats.values import Json, mapping, string
from memoryd.capture.records import Record, parse, read_records
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError
from memoryd.schemas.records import DAY
from memoryd.schemas.settings import Limits

# Each version's tables of sessions and of messages. An upgraded database has both.
_TABLES = (("session", "message"), ("session_v2", "session_message"))
_SESSION_COLUMNS = ("id", "parent_id", "directory", "time_created", "time_updated", "revert")
# The data of a row that is over the limit stays in the database.
_DATA = "iif(length(CAST(data AS BLOB)) <= :limit, CAST(data AS BLOB), NULL)"
_PARTS = f"SELECT id, {_DATA} FROM part WHERE message_id = :message ORDER BY id"


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_session_file(path: Path) -> bool:
    return path.match("storage/session/*/*.json")


def read_database(path: Path, limits: Limits, since: float = 0) -> Iterator[Record]:
    """One record for each message that changed after `since`, so that no session is held whole."""
    try:
        # A generator may be resumed on any thread, though only on one at a time.
        db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        with closing(db):
            versions = [_Version(db, *tables, limits) for tables in _TABLES]
            if not (present := [version for version in versions if version.is_present]):
                raise sqlite3.DatabaseError("it has no table of sessions that memoryd knows")
            for version in present:
                yield from version.records(1000 * since)
    except sqlite3.Error as error:
        yield Record(None, InvalidInputError(f"cannot be read as OpenCode's database: {error}"))


class _Version:
    """The tables of one major version. Their times are in milliseconds."""

    def __init__(
        self, db: sqlite3.Connection, sessions: str, messages: str, limits: Limits
    ) -> None:
        self._db, self._sessions, self._messages, self._limits = db, sessions, messages, limits
        self._session_columns, self._columns = (
            self._columns_of(sessions),
            self._columns_of(messages),
        )
        self.is_present = bool(self._session_columns and self._columns)

    def records(self, since: float) -> Iterator[Record]:
        wanted = (*_SESSION_COLUMNS, "fork_session_id")
        columns = ", ".join(name if name in self._session_columns else "NULL" for name in wanted)
        rows = self._db.execute(f"SELECT {columns} FROM {self._sessions} ORDER BY 4, 1").fetchall()
        for session_id, parent, directory, created, updated, revert, forked_from in rows:
            # A session's own time moves when a prompt is sent, and the answer may take hours.
            if since and isinstance(updated, int) and updated < since - 1000 * DAY:
                continue
            session = {"id": session_id, "parentID": parent, "directory": directory}
            session["revert"] = mapping(parse(string(revert), self._limits))
            undone_from = string(session["revert"].get("messageID")) or None
            for message_id, kind, at, data in self._changed(session_id, since, undone_from):
                record: Json = {"info": session}
                if isinstance(at, int) and isinstance(created, int) and at < created:
                    record["copiedFrom"] = self._origin(at, created) or forked_from
                yield from self._message(record, message_id, kind, data)

    def _columns_of(self, table: str) -> set[str]:
        rows = self._db.execute("SELECT name FROM pragma_table_info(?)", (table,))
        return {name for (name,) in rows}

    def _changed(self, session_id: object, since: float, undone_from: str | None) -> sqlite3.Cursor:
        changed = "time_updated" if "time_updated" in self._columns else "time_created"
        kind, order = ("type", "seq") if "seq" in self._columns else ("NULL", "time_created")
        return self._db.execute(
            f"SELECT id, {kind}, time_created, {_DATA} FROM {self._messages}"
            " WHERE session_id = :session"
            f" AND (:since = 0 OR {changed} >= :since OR id >= :undone) ORDER BY {order}, id",
            {
                "session": session_id,
                "since": since,
                "undone": undone_from,
                "limit": self._limits.line_bytes,
            },
        )

    def _origin(self, at: int, forked_at: int) -> object:
        """A fork's copy of a message has a new id but the old time, which names the original."""
        row = self._db.execute(
            f"SELECT s.id FROM {self._sessions} s WHERE s.time_created < ? AND s.parent_id IS NULL"
            f" AND EXISTS (SELECT 1 FROM {self._messages} WHERE session_id = s.id"
            " AND time_created = ?) ORDER BY s.time_created LIMIT 1",
            (forked_at, at),
        ).fetchone()
        return row and row[0]

    def _message(
        self, record: Json, message_id: object, kind: object, data: bytes | None
    ) -> Iterator[Record]:
        message = self._row(message_id, data)
        if kind is None:
            wanted = {"message": message_id, "limit": self._limits.line_bytes}
            parts = [self._row(*row) for row in self._db.execute(_PARTS, wanted)]
            yield from _export(record, message, parts)
        elif isinstance(message, dict):
            yield Record(None, {**record, "messages": [{**message, "type": kind}]})
        else:
            yield Record(None, message)

    def _row(self, row_id: object, data: bytes | None) -> Json | MemorydError:
        if data is None:
            return _item(row_id, LimitError("the row", "line_bytes", self._limits.line_bytes))
        return _item(row_id, parse(data, self._limits))


def read_session_file(path: Path, limits: Limits) -> Iterator[Record]:
    storage = path.parents[2]
    session = _file(path, limits)
    if isinstance(session, MemorydError):
        yield Record(None, session)
        return
    for message in sorted((storage / "message" / path.stem).glob("*.json")):
        files = sorted((storage / "part" / message.stem).glob("*.json"))
        parts = [_file(part, limits) for part in files]
        yield from _export({"info": session}, _file(message, limits), parts)


def _export(record: Json, info: object, parts: Iterable[object]) -> Iterator[Record]:
    yield from (Record(None, item) for item in (info, *parts) if isinstance(item, MemorydError))
    if isinstance(info, dict):
        yield Record(None, {**record, "messages": [{"info": info, "parts": parts}]})


def _file(path: Path, limits: Limits) -> Json | MemorydError:
    values = [record.value for record in read_records(path, limits)]
    return _item(path.stem, values[0] if values else InvalidInputError("empty or half-written"))


def _item(item_id: object, value: object) -> Json | MemorydError:
    if isinstance(value, MemorydError):
        return InvalidInputError(f"{item_id}: {value}")
    return {"id": item_id, **mapping(value)}
