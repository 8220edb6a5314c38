"""Where a home's store and its backups are."""

from pathlib import Path

from memoryd.daemon.home import Home
from memoryd.schemas.settings import Settings
from memoryd.store.sqlite.backup import Backups

SQLITE_SCHEME = "sqlite:///"


def database_file(home: Home, settings: Settings) -> Path | None:
    """None for a store that is not a file."""
    url = settings.store.url
    if not url:
        return home.database
    return Path("/", url.removeprefix(SQLITE_SCHEME)) if url.startswith(SQLITE_SCHEME) else None


def backups_of(home: Home, settings: Settings) -> Backups:
    folder = home.folder / Path(settings.backup.folder).expanduser()
    return Backups(folder, settings.backup.keep)


def list_backups(home: Home, settings: Settings) -> list[Path]:
    """Every copy of the store, oldest first, counting those that a restore replaced."""
    return [copy.file for copy in backups_of(home, settings).copies()]
