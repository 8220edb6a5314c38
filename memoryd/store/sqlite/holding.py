"""Which backups hold something that was forgotten.

Beside each such backup lies a note of its own ids for those items, until it is scrubbed. The note
is written before the items go, since nothing says afterwards what to look for.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from memoryd.config.home import write_private
from memoryd.store.sqlite import connection
from memoryd.store.tables.forgetting import Deletion, Sought, holds, like_pattern
from memoryd.text.redaction import secrets_in

NOTE = ".forgotten"
_KINDS = ("turns", "memories", "distillations", "masked", "redacted")


def find(backup: Path, sought: Sought) -> Deletion | None:
    """What the backup holds of it, or None. One that cannot be read is assumed to hold some."""
    if sought.elsewhere:
        return Deletion(elsewhere=True)
    log = backup.with_name(f"{backup.name}-wal")  # A store that a restore replaced may have one.
    # Unless it is immutable, even a reader leaves log files beside it.
    options = "" if log.is_file() and log.stat().st_size else "&immutable=1"
    try:
        with closing(sqlite3.connect(connection.read_only_uri(backup) + options, uri=True)) as db:
            found = _with_text(db, sought.text) if sought.text else Deletion()
            if sought.secrets:
                found = _with_secrets(db)
            return _with_items(db, sought, found)
    except sqlite3.Error:
        return Deletion() if backup.exists() else None
    finally:
        backup.with_name(f"{backup.name}-shm").unlink(missing_ok=True)


def note_of(backup: Path) -> Path:
    return backup.with_name(backup.name + NOTE)


def read_note(backup: Path) -> Deletion:
    try:
        noted = json.loads(note_of(backup).read_bytes())
        ids = {kind: noted.get(kind, []) for kind in _KINDS}
        return Deletion(**ids, elsewhere=noted.get("elsewhere", False))
    except (OSError, ValueError, KeyError):
        return Deletion()


def add_to_note(backup: Path, found: Deletion) -> None:
    noted = read_note(backup)
    ids = {kind: sorted({*getattr(noted, kind), *getattr(found, kind)}) for kind in _KINDS}
    elsewhere = noted.elsewhere or found.elsewhere
    with suppress(OSError):  # A folder that cannot be written to must not stop the forget.
        write_private(note_of(backup), json.dumps({**ids, "elsewhere": elsewhere}))


def _with_text(db: sqlite3.Connection, text: str) -> Deletion:
    def ids(kind: str) -> list[int]:
        statement = connection.STATEMENTS[f"holding.{kind}_texts"]
        rows = db.execute(statement, {"pattern": like_pattern(text)})
        return [number for number, stored in rows if test(stored)]

    test = holds(text)
    return Deletion([], [], ids("memory"), ids("distillation"), masked=ids("turn"))


def _with_secrets(db: sqlite3.Connection) -> Deletion:
    def ids(kind: str) -> list[int]:
        rows = db.execute(connection.STATEMENTS[f"holding.all_{kind}"])
        return [number for number, stored in rows if secrets_in(stored)]

    return Deletion([], [], [], ids("distillations"), ids("turns"), redacted=ids("memories"))


def _with_items(db: sqlite3.Connection, sought: Sought, found: Deletion) -> Deletion | None:
    def ids(statement: str, wanted: object) -> list[int]:
        parameters = {"sought": json.dumps(wanted), "project": sought.project}
        return [n for (n,) in db.execute(connection.STATEMENTS[f"holding.{statement}"], parameters)]

    found.turns += ids("turns", sought.turns) + ids("turns_of_sessions", sought.sessions)
    found.memories += ids("memories", sought.memories)
    found.distillations += ids("distillations", sought.distillations)
    return found if any(getattr(found, kind) for kind in _KINDS) else None
