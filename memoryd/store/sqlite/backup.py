"""Copies of the database file: making, checking, keeping and restoring them.

All of this blocks. None of it opens the store to write, so it is safe beside the one writer.
"""

import glob
import math
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from memoryd.config.home import sync
from memoryd.schemas.errors import InvalidInputError, StoreError
from memoryd.store.protocol import Reason
from memoryd.store.sqlite import connection, holding
from memoryd.store.sqlite.migrate import IDENTITY, known_version
from memoryd.store.tables.forgetting import Deletion, Sought

_NAME = re.compile(r"(\d+)-(\d{8}T\d{6}Z)-(manual|scheduled|upgrade|replaced)\.db")
_STAMP = "%Y%m%dT%H%M%SZ"
_UNFINISHED = ".unfinished"


class Copy(NamedTuple):
    number: int  # Backups are ordered by this, since a clock can be set back.
    at: float
    reason: str
    file: Path


class _Origin(NamedTuple):
    began: float
    filled: bool


@dataclass(frozen=True)
class Backups:
    folder: Path
    keep: int

    def copies(self) -> list[Copy]:
        """Oldest first."""
        return sorted(
            Copy(int(name[1]), datetime.fromisoformat(name[2]).timestamp(), name[3], file)
            for file in self.folder.glob("*.db")
            if (name := _NAME.fullmatch(file.name))
        )

    def latest(self) -> Copy | None:
        """The newest backup. Stores that a restore replaced do not count: they are unchecked."""
        return max((copy for copy in self.copies() if copy.reason != "replaced"), default=None)

    def of_lost_store(self, database: Path) -> list[Copy]:
        """The backups of an earlier store, whose file was then deleted or emptied. Oldest first."""
        copies = [copy for copy in self.copies() if copy.reason != "replaced"]
        if not copies or not (began := _origin(database).began):
            return []
        origins = {copy: _origin(copy.file, "&immutable=1") for copy in copies}
        return [copy for copy, origin in origins.items() if origin.filled and origin.began < began]

    def holding(self, sought: Sought, database: Path, dry_run: bool) -> list[Path]:
        """The backups that hold it. Unless this is a dry run, each gets a note of that.

        Unfinished ones are of no use, so a dry run lists them and any other run drops them.
        """
        found = {copy.file: holding.find(copy.file, sought) for copy in self.copies()}
        held = {file: deletion for file, deletion in found.items() if deletion}
        if not dry_run:
            for file, deletion in held.items():
                holding.add_to_note(file, deletion)
            self.drop_unfinished(database)
        return [*held, *self.unfinished(database)]

    def noted(self) -> list[Path]:
        return [copy.file for copy in self.copies() if holding.note_of(copy.file).exists()]

    def draft_of(self, backup: Path) -> tuple[Path, Deletion]:
        """A copy of the backup to work on, and what is to go from it."""
        with _os_errors(f"rewrite {backup}"):
            draft = self.folder / f"{_UNFINISHED}-draft"
            _start_empty(draft)
            _copy_checked(backup, draft)
            deletion = holding.read_note(backup)
        if deletion == Deletion():
            raise StoreError(f"{backup} could not be searched for what was forgotten")
        return draft, deletion

    def replace(self, backup: Path, draft: Path) -> None:
        with _os_errors(f"rewrite {backup}"), _temporary(self.folder / _UNFINISHED) as temporary:
            with connection.store_errors(backup), _folder_errors(self.folder):
                _copy(draft, temporary)
                _check(temporary)
                # A replaced store may have a log, which would be played into the new file.
                with closing(sqlite3.connect(backup)) as db:
                    db.execute("PRAGMA journal_mode = DELETE")
            _publish(temporary, backup)
            _remove_logs(backup)
            holding.note_of(backup).unlink(missing_ok=True)

    def drop_unfinished(self, database: Path) -> None:
        for file in self.unfinished(database):
            with suppress(OSError):
                file.unlink()

    def unfinished(self, database: Path) -> list[Path]:
        """What a killed backup or restore has left."""
        restores = database.parent.glob(f"{glob.escape(database.name)}{_UNFINISHED}*")
        return sorted([*self.folder.glob(f"{_UNFINISHED}*"), *restores])

    def make(self, database: Path, reason: Reason, now: float) -> Path:
        """Write a backup and prune old ones. It gets its name only once checked and on disk."""
        with _os_errors(f"write a backup in {self.folder}"):
            file = self._next_file(reason, now)
            with _temporary(self.folder / _UNFINISHED) as temporary:
                with connection.store_errors(database), _folder_errors(self.folder):
                    _copy(database, temporary)
                    _check(temporary)
                _publish(temporary, file)
            kept = self.of_lost_store(database)
            alike = [copy for copy in self.copies() if copy.reason == reason and copy not in kept]
            for old in alike[: -self.keep]:
                old.file.unlink()
                holding.note_of(old.file).unlink(missing_ok=True)
        return file

    @contextmanager
    def rescuing(self, now: float) -> Iterator[Path]:
        """An empty file to copy a deleted store into, which then becomes a backup."""
        with _os_errors(f"write a backup in {self.folder}"):
            file = self._next_file("scheduled", now)
            with _temporary(self.folder / _UNFINISHED) as temporary:
                yield temporary
                _publish(temporary, file)

    @contextmanager
    def restoring(self, backup: Path, database: Path) -> Iterator[Path]:
        """A checked copy of the backup to work on, which `put_in_place` makes the store."""
        with _os_errors(f"restore {backup}"):
            database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _temporary(_with_suffix(database, _UNFINISHED)) as draft:
                _copy_checked(backup, draft)
                yield draft

    def put_in_place(self, draft: Path, database: Path, now: float) -> Path | None:
        """Replace a store that nothing has open. Returns where that one went."""
        there = database.exists() and database.stat().st_size
        replaced = self._set_aside(database, now) if there else None
        _remove_logs(database)  # Left in place, the old log would be played into the new file.
        _publish(draft, database)
        return replaced

    def _set_aside(self, database: Path, now: float) -> Path:
        """Copy the store and its log byte for byte, which works however damaged it is."""
        file = self._next_file("replaced", now)
        for suffix in ("-wal", ""):
            if (source := _with_suffix(database, suffix)).exists():
                with _temporary(self.folder / _UNFINISHED) as temporary:
                    shutil.copyfile(source, temporary)
                    _publish(temporary, _with_suffix(file, suffix))
        return file

    def _next_file(self, reason: Reason, now: float) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        number = max((copy.number for copy in self.copies()), default=0) + 1
        return self.folder / f"{number:04}-{datetime.fromtimestamp(now, UTC):{_STAMP}}-{reason}.db"


def _origin(file: Path, options: str = "") -> _Origin:
    """A file that is missing or empty has not begun. One that does not say began before any."""
    try:
        empty = not file.stat().st_size
    except OSError as error:
        empty = isinstance(error, FileNotFoundError)
    if empty:
        return _Origin(math.inf, filled=False)
    origin = _Origin(0, filled=False)
    uri = connection.read_only_uri(file) + options
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
        [(filled,)] = db.execute(connection.STATEMENTS["holding.anything"])
        origin = _Origin(0, bool(filled))
        [(began,)] = db.execute("SELECT began FROM origin")
        origin = _Origin(began, bool(filled))
    return origin


def _copy(source: Path, temporary: Path) -> None:
    """Copy one snapshot, leaving out free pages, which may hold deleted text."""
    with closing(sqlite3.connect(connection.read_only_uri(source), uri=True, timeout=10)) as db:
        db.execute("VACUUM INTO ?", [str(temporary)])


def _check(temporary: Path) -> None:
    with closing(sqlite3.connect(temporary)) as db:
        [(verdict,)] = db.execute("PRAGMA integrity_check(1)")
        connection.require_sound(verdict)
        db.execute(connection.CHECK_TERMS)


def _copy_checked(backup: Path, temporary: Path) -> None:
    if not backup.is_file():
        raise InvalidInputError(f"there is no backup {backup}; `memoryd backups` lists them")
    try:
        _copy(backup, temporary)
        with closing(sqlite3.connect(temporary)) as db:
            if not known_version(backup, *db.execute(IDENTITY).fetchone()):
                raise InvalidInputError(f"{backup} is empty. The store was not changed.")
        _check(temporary)
    except sqlite3.DatabaseError as error:
        fault = (
            "is damaged, or is not a backup" if connection.is_damage(error) else "cannot be copied"
        )
        raise StoreError(f"{backup} {fault}: {error}. The store was not changed.") from error


@contextmanager
def _temporary(file: Path) -> Iterator[Path]:
    """An empty private file. Its name is fixed, so one that a crash left is cleared by the next."""
    _start_empty(file)
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)
        _remove_logs(file)


def _start_empty(file: Path) -> None:
    file.unlink(missing_ok=True)
    _remove_logs(file)
    file.touch(mode=0o600)


def _publish(temporary: Path, file: Path) -> None:
    sync(temporary)
    temporary.replace(file)
    sync(file.parent)


def _remove_logs(database: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal"):
        _with_suffix(database, suffix).unlink(missing_ok=True)


def _with_suffix(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)


@contextmanager
def _folder_errors(folder: Path) -> Iterator[None]:
    """Report a failure to write, such as a full disk, as the backup folder's."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if connection.is_damage(error):
            raise
        raise StoreError(f"cannot write a backup in {folder}: {error}") from error


@contextmanager
def _os_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {action}: {error.strerror}") from error
