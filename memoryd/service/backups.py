"""Where a home's store and its backups are, and going back to one."""

from pathlib import Path

from memoryd.config.home import Home
from memoryd.config.lock import Holder, try_lock
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError
from memoryd.schemas.settings import Settings
from memoryd.store.sqlite.backup import Backups

SQLITE_SCHEME = "sqlite:///"


def database_file(home: Home, settings: Settings) -> Path | None:
    """None for a store that is not a file."""
    url = settings.store.url
    if not url:
        return home.database
    return Path("/", url.removeprefix(SQLITE_SCHEME)) if url.startswith(SQLITE_SCHEME) else None


def backups_of(home: Home, settings: Settings) -> Backups | None:
    """None for a store that is not a file."""
    if database_file(home, settings) is None:
        return None
    folder = home.folder / Path(settings.backup.folder).expanduser()
    return Backups(folder, settings.backup.keep)


def list_backups(home: Home, settings: Settings) -> list[Path]:
    """Every copy of the store, oldest first, counting those that a restore replaced."""
    backups = backups_of(home, settings)
    return [copy.file for copy in backups.copies()] if backups else []


def restore_backup(
    home: Home, settings: Settings, file: Path | None, now: float
) -> tuple[Path, Path | None]:
    """Returns the backup that was used, and where the store that it replaced is kept.

    This is no operation of the service, which could not start on a damaged store.
    """
    database, backups = database_file(home, settings), backups_of(home, settings)
    if database is None or backups is None:
        raise InvalidInputError("only a SQLite store can be restored by memoryd")
    lock = try_lock(home, "command")
    if isinstance(lock, Holder):
        raise MemorydError(
            f"the memoryd {lock.role} with pid {lock.pid} is using the store; stop it first"
        )
    with lock:
        if file is None:
            if not (latest := backups.latest()):
                raise NotFoundError(f"there is no backup in {backups.folder}")
            file = latest.file
        return file, backups.restore(file, database, now)
