"""Noticing that the store's file was deleted or emptied."""

from memoryd.config.home import Home
from memoryd.schemas.settings import Settings
from memoryd.store.opening import backups_of, database_file


def find_loss(home: Home, settings: Settings) -> str | None:
    """What to tell the user if the store's file was deleted or emptied, and backups remain."""
    database, backups = database_file(home, settings), backups_of(home, settings)
    if not (database and backups and (lost := backups.of_lost_store(database))):
        return None
    return (
        f"{database} was deleted or emptied, and has lost what it held. To get that back, stop the"
        f" daemon and run `memoryd restore`. Its last backup is {lost[-1].file}. If you meant to"
        " start afresh, delete the backups up to that one."
    )
