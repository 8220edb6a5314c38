"""Where a home's store and its backups are, and going back to one."""

from pathlib import Path

from memoryd.config.home import Home
from memoryd.config.lock import Holder, try_lock
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError
from memoryd.schemas.settings import Settings
from memoryd.store.opening import backups_of, database_file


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
