"""The format version, and the numbered migrations that lead to it."""

from pathlib import Path

import aiosqlite

from memoryd.schemas.errors import StoreError
from memoryd.store.sql import load_migrations, refuse_newer

APPLICATION_ID = int.from_bytes(b"memd")
IDENTITY = (
    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
    " FROM pragma_application_id, pragma_user_version"
)

MIGRATIONS = load_migrations(__package__)


async def format_version(path: Path, db: aiosqlite.Connection) -> int:
    [identity] = await db.execute_fetchall(IDENTITY)
    return known_version(path, *identity)


def known_version(path: Path, application: int, version: int, tables: int) -> int:
    """The store's version, 0 if it is empty. Refuses what this release must not touch."""
    if (tables or application or version) and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database")
    refuse_newer(path, version, len(MIGRATIONS))
    return version


async def migrate(db: aiosqlite.Connection, version: int) -> None:
    """Each step commits together with its version, so an interrupted one is simply run again."""
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        await db.executescript(
            f"BEGIN IMMEDIATE;\n{script}\n"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT;"
        )
