"""The database of Cursor's editor, read as one record for each message. It is never written to."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from memoryd.capture.formats import editors
from memoryd.capture.formats.values import Json, integer, mapping, mappings, string
from memoryd.capture.records import Record, parse
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError
from memoryd.schemas.settings import Limits

# Keys are compared as a range, which the index serves. A colon comes just before a semicolon.
_CHATS = "SELECT key FROM cursorDiskKV WHERE key > 'composerData:' AND key < 'composerData;'"
_VALUE = (
    "SELECT iif(length(CAST(value AS BLOB)) <= ?, CAST(value AS BLOB), NULL)"
    " FROM cursorDiskKV WHERE key = ? AND value IS NOT NULL"
)
_LISTS_OF_CHATS = (
    "SELECT CAST(value AS BLOB) FROM ItemTable WHERE value IS NOT NULL AND"
    " (key = 'composer.composerData' OR key LIKE 'workbench.panel.composerChatViewPane%')"
)
_CHAT_ID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_database(path: Path) -> bool:
    return ".vscdb" in path.suffixes  # Cursor keeps a copy, `state.vscdb.backup`.


def read_database(path: Path, limits: Limits, since: float = 0) -> Iterator[Record]:
    """The messages of each chat that changed after `since`, in order."""
    try:
        with closing(_open(path)) as db:
            folders = _folders_of_chats(path.parent.parent / editors.WORKSPACES)
            for (key,) in db.execute(_CHATS).fetchall():
                chat = _value(db, key, limits)
                if isinstance(chat, MemorydError):
                    yield Record(None, chat)
                elif (integer(chat.get("lastUpdatedAt")) or 1000 * since) >= 1000 * since:
                    chat_id = key.partition(":")[2]
                    details = _details(chat_id, chat, folders)
                    for message in _messages(db, chat_id, chat, limits):
                        record = {"composer": details, "bubble": message}
                        yield Record(None, message if isinstance(message, MemorydError) else record)
    except sqlite3.Error as error:
        yield Record(None, InvalidInputError(f"cannot be read as Cursor's database: {error}"))


def _open(path: Path) -> sqlite3.Connection:
    # A generator may be resumed on any thread, though only on one at a time.
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)


def _value(db: sqlite3.Connection, key: str, limits: Limits) -> Json | MemorydError:
    """Empty if the row is gone, as those of deleted chats are."""
    if not (rows := db.execute(_VALUE, (limits.line_bytes, key)).fetchall()):
        return {}
    [(data,)] = rows[:1]
    too_long = LimitError("the row", "line_bytes", limits.line_bytes)
    value = too_long if data is None else parse(data, limits)
    return (
        InvalidInputError(f"{key}: {value}") if isinstance(value, MemorydError) else mapping(value)
    )


def _details(chat_id: str, chat: Json, folders: dict[str, str]) -> Json:
    parent = string(mapping(chat.get("subagentInfo")).get("parentComposerId"))
    workspace = mapping(chat.get("workspaceIdentifier"))
    uri = mapping(workspace.get("uri"))
    known_as = (string(workspace.get("id")), chat_id, parent)
    listed = next((folders[name] for name in known_as if name in folders), "")
    folder = string(uri.get("fsPath")) or editors.path_of(uri) or listed
    return {"id": chat_id, "parent": parent, "folder": folder, "createdAt": chat.get("createdAt")}


def _messages(
    db: sqlite3.Connection, chat_id: str, chat: Json, limits: Limits
) -> Iterator[Json | MemorydError]:
    """An older chat holds its messages, and their calls apart. A newer one only lists them."""
    calls: Json = {}
    for capability in mappings(chat.get("capabilities")):
        saved = mapping(capability.get("data")).get("bubbleDataMap")
        calls |= mapping(parse(saved, limits) if isinstance(saved, str) else saved)
    inline = mappings(chat.get("conversation"))
    for number, entry in enumerate(inline or mappings(chat.get("fullConversationHeadersOnly"))):
        name = string(entry.get("bubbleId")) or str(number)
        message = entry if inline else _value(db, f"bubbleId:{chat_id}:{name}", limits)
        if isinstance(message, MemorydError):
            yield message
        else:
            yield {"toolFormerData": calls.get(name), **message, "bubbleId": name}


def _folders_of_chats(workspaces: Path) -> dict[str, str]:
    """Each workspace's folder, by the workspace's id and by those of the chats that it lists."""
    folders = {}
    for described in sorted(workspaces.glob("*/workspace.json")):
        workspace = described.parent
        folder = folders[workspace.name] = editors.project_folder(workspace)
        with suppress(sqlite3.Error), closing(_open(workspace / "state.vscdb")) as db:
            for (listing,) in db.execute(_LISTS_OF_CHATS):
                folders |= {found.decode(): folder for found in _CHAT_ID.findall(listing)}
    return folders
