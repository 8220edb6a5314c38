"""The schema version, and the numbered migrations that lead to it.

To change a constraint, a migration rebuilds the table: create `new_x`, copy the rows, drop `x`,
rename `new_x` to `x`, and create its indexes and triggers again. `migrate` keeps the rows that
refer to the table, and its AUTOINCREMENT counter.
"""

import sqlite3
from pathlib import Path

import aiosqlite

from memoryd.schemas.errors import StoreError
from memoryd.store.sql import load_migrations, refuse_newer
from memoryd.store.sqlite.connection import SqliteConnection

APPLICATION_ID = int.from_bytes(b"memd")
IDENTITY = (
    "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
    " FROM pragma_application_id, pragma_user_version"
)
BROKEN_REFERENCES = "SELECT count(*) FROM pragma_foreign_key_check"

MIGRATIONS = load_migrations(__package__)


async def schema_version(path: Path, db: aiosqlite.Connection) -> int:
    [identity] = await db.execute_fetchall(IDENTITY)
    return known_version(path, *identity)


def known_version(path: Path, application: int, version: int, tables: int) -> int:
    """The store's schema version, or 0 if it is empty. Raises if it is newer, or not memoryd's."""
    if (tables or application or version) and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database")
    refuse_newer(path, version, len(MIGRATIONS))
    return version


async def migrate(path: Path, db: aiosqlite.Connection, version: int) -> None:
    """Apply the migrations after `version`, each in one transaction with its number."""
    # With foreign keys on, dropping a table would delete the rows that refer to it.
    await db.execute_fetchall("PRAGMA foreign_keys = OFF")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        try:
            await _apply(path, db, number, script)
        except sqlite3.IntegrityError as error:
            raise StoreError(
                f"cannot upgrade {path} to schema version {number}: {error}"
            ) from error
    await db.execute_fetchall("PRAGMA foreign_keys = ON")


async def _apply(path: Path, db: aiosqlite.Connection, number: int, script: str) -> None:
    counters = await db.execute_fetchall("SELECT * FROM sqlite_sequence") if number > 1 else []
    # Older damage must not block an upgrade, since only an upgraded store can be repaired.
    [(broken_before,)] = await db.execute_fetchall(BROKEN_REFERENCES)
    await db.executescript(f"BEGIN IMMEDIATE;\n{script}")
    [(broken,)] = await db.execute_fetchall(BROKEN_REFERENCES)
    if broken > broken_before:
        raise sqlite3.IntegrityError("the migration would break a foreign key")
    # A rebuilt table counts on from its highest row, and would reuse the ids of deleted ones.
    for table, last in counters:
        await SqliteConnection(path, [db]).advance_ids(table, last)
    await db.execute_fetchall(f"PRAGMA application_id = {APPLICATION_ID}")
    await db.execute_fetchall(f"PRAGMA user_version = {number}")
    await db.commit()
