"""Choosing the database that the settings name, and opening it."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from memoryd.config.home import Home
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Clock
from memoryd.schemas.settings import Settings
from memoryd.store.protocol import Store
from memoryd.store.sqlite import holding, journal, room
from memoryd.store.sqlite.backup import Backups
from memoryd.store.sqlite.store import needs_upgrade, open_sqlite

SQLITE_SCHEME = "sqlite:///"


def open_store(
    home: Home, settings: Settings, clock: Clock, *, writes: bool
) -> AbstractAsyncContextManager[Store]:
    """Open and migrate the store. Only the holder of the home's lock may ask for `writes`."""
    if file := database_file(home, settings):
        return open_sqlite(file, writes=writes, backups=backups_of(home, settings), clock=clock)
    url = settings.store.url or ""
    if not url.startswith(("postgresql://", "postgres://")):
        raise InvalidInputError(f"store.url must begin with {SQLITE_SCHEME} or postgresql://")
    try:  # Imported late: the driver is optional, and slow to import.
        from memoryd.store.postgres.store import open_postgres
    except ImportError as error:
        raise InvalidInputError("a PostgreSQL store needs memoryd's `postgres` extra") from error
    return open_postgres(url)


async def is_outdated(home: Home, settings: Settings) -> bool:
    """Whether a writer must upgrade the store before it can be read. PostgreSQL's readers can."""
    file = database_file(home, settings)
    return file is not None and await needs_upgrade(file)


def database_file(home: Home, settings: Settings) -> Path | None:
    """The SQLite file, or None if the store is on a server."""
    url = settings.store.url
    if not url:
        return home.database
    return Path("/", url.removeprefix(SQLITE_SCHEME)) if url.startswith(SQLITE_SCHEME) else None


def backups_of(home: Home, settings: Settings) -> Backups | None:
    """The store's backups, or None if it is on a server."""
    if database_file(home, settings) is None:
        return None
    folder = home.folder / Path(settings.backup.folder).expanduser()
    return Backups(folder, settings.backup.keep)


def files_of_store(home: Home, settings: Settings) -> list[Path]:
    """The files that a SQLite store and its backups may have. Their folders may hold others."""
    database, backups = database_file(home, settings), backups_of(home, settings)
    if database is None or backups is None:
        return []
    copies = [copy.file for copy in backups.copies()]
    endings = ("", "-wal", "-shm", "-journal", holding.NOTE)
    return [
        *(Path(f"{file}{ending}") for file in (database, *copies) for ending in endings),
        *backups.unfinished(database),
        backups.folder / journal.NAME,
        room.reserve_of(database),
    ]
