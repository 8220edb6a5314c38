"""OpenCode: a session as `opencode export` writes it, or from its own SQLite or JSON storage."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import Json, is_failure, mapping, mappings, string
from memoryd.capture.records import Record, parse, read_records
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError
from memoryd.schemas.settings import Limits

_SESSIONS = "SELECT id, parent_id, directory FROM session ORDER BY id"
# The data of a row that is over the limit stays in the database.
_ROWS = "SELECT id, iif(length(CAST(data AS BLOB)) <= ?, CAST(data AS BLOB), NULL) FROM "
_MESSAGES = _ROWS + "message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = _ROWS + "part WHERE message_id = ? ORDER BY id"


class OpenCodeReader(Reader):
    agent = "opencode"
    usual_folder = ("XDG_DATA_HOME", ".local/share", "opencode")

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._chosen_project = project

    @staticmethod
    def claims(record: Json) -> bool:
        return "info" in record and "messages" in record

    def feed(self, record: Json, position: int) -> Turns:
        session = mapping(record.get("info"))
        self.set_session(
            string(session.get("id")) or self.path.stem, string(session.get("parentID"))
        )
        self.project = self._chosen_project  # One database holds the sessions of every project.
        self.locate(string(session.get("directory")))
        for number, message in enumerate(mappings(record.get("messages"))):
            info = mapping(message.get("info"))
            message_id = string(info.get("id")) or str(number)
            self.locate(string(mapping(info.get("path")).get("cwd")))
            self.set_time(mapping(info.get("time")).get("created"))
            for index, part in enumerate(mappings(message.get("parts"))):
                source_id = string(part.get("id")) or f"{message_id}:{index}"
                if part.get("type") == "tool":
                    yield from self._tool(source_id, part)
                elif part.get("type") == "text":
                    yield from self._text(source_id, part, info)

    def _text(self, source_id: str, part: Json, info: Json) -> Turns:
        if part.get("synthetic") or part.get("ignored"):
            return
        text, time = string(part.get("text")), mapping(part.get("time"))
        self.set_time(time.get("start"))
        finished = "completed" in mapping(info.get("time")) or "error" in info
        if info.get("role") == "user":
            yield from self.prompt(source_id, text)
        elif finished or "end" in time or "start" not in time:  # Else it is still being written.
            say = self.summary if info.get("summary") is True else self.reply
            yield from say(source_id, text)

    def _tool(self, source_id: str, part: Json) -> Turns:
        state, call_id = mapping(part.get("state")), string(part.get("callID"))
        status, time = state.get("status"), mapping(state.get("time"))
        if status == "pending":  # Its arguments are still arriving.
            return
        self.set_time(time.get("start"))
        yield from self.call(source_id, call_id, string(part.get("tool")), state.get("input"))
        if status in ("completed", "error"):
            self.set_time(time.get("end"))
            text = string(state.get("output")) or string(state.get("error"))
            failed = status == "error" or is_failure(mapping(state.get("metadata")).get("exit"))
            yield from self.result(f"{source_id}:result", call_id, text, failed=failed)


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_session_file(path: Path) -> bool:
    return path.match("storage/session/*/*.json")


def read_database(path: Path, limits: Limits) -> Iterator[Record]:
    """One record for each message, so that no session is held whole."""
    try:
        # A generator may be resumed on any thread, though only on one at a time.
        db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        with closing(db):
            for session_id, parent, directory in db.execute(_SESSIONS).fetchall():
                session = {"id": session_id, "parentID": parent, "directory": directory}
                for message_id, info in _rows(db, _MESSAGES, session_id, limits):
                    parts = [part for _, part in _rows(db, _PARTS, message_id, limits)]
                    yield from _export(session, info, parts)
    except sqlite3.Error as error:
        yield Record(None, InvalidInputError(f"cannot be read as OpenCode's database: {error}"))


def read_session_file(path: Path, limits: Limits) -> Iterator[Record]:
    storage = path.parents[2]
    session = _file(path, limits)
    if isinstance(session, MemorydError):
        yield Record(None, session)
        return
    for message in sorted((storage / "message" / path.stem).glob("*.json")):
        files = sorted((storage / "part" / message.stem).glob("*.json"))
        yield from _export(session, _file(message, limits), [_file(part, limits) for part in files])


def _export(session: Json, info: object, parts: Iterable[object]) -> Iterator[Record]:
    yield from (Record(None, item) for item in (info, *parts) if isinstance(item, MemorydError))
    if isinstance(info, dict):
        yield Record(None, {"info": session, "messages": [{"info": info, "parts": parts}]})


def _rows(
    db: sqlite3.Connection, query: str, owner: object, limits: Limits
) -> Iterator[tuple[object, Json | MemorydError]]:
    for row_id, data in db.execute(query, (limits.line_bytes, owner)):
        too_long = LimitError("the row", "line_bytes", limits.line_bytes)
        yield row_id, _item(row_id, too_long if data is None else parse(data, limits))


def _file(path: Path, limits: Limits) -> Json | MemorydError:
    values = [record.value for record in read_records(path, limits)]
    return _item(path.stem, values[0] if values else InvalidInputError("empty or half-written"))


def _item(item_id: object, value: object) -> Json | MemorydError:
    if isinstance(value, MemorydError):
        return InvalidInputError(f"{item_id}: {value}")
    return {"id": item_id, **mapping(value)}
