"""Finding damage in a SQLite store, and rebuilding damaged indexes."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import aiosqlite

from memoryd.store.protocol import Damage
from memoryd.store.sqlite import connection

DERIVED_TABLES = {"passages", "vectors"}
INDEX_CHECKS = {
    "checks.unsearchable": "passages missing from the keyword index",
    "checks.orphans": "passages of items that are gone",
    "checks.misshapen_vectors": "vectors of the wrong size",
}
_TERMS = "name GLOB 'passage_terms*'"
_INDEXES = "type = 'index' AND sql IS NOT NULL"


def find_damage(path: Path) -> list[Damage]:
    """Check the whole file. This only reads, so it is safe while a daemon runs."""
    found: list[Damage] = []
    with closing(sqlite3.connect(connection.read_only_uri(path), uri=True, timeout=10)) as db:
        try:
            found += _in_data(db)
        except sqlite3.DatabaseError as error:
            found.append(Damage(str(error), derived=False))
        try:
            found += _in_indexes(db)
        except sqlite3.DatabaseError as error:
            found.append(Damage(f"an index cannot be read: {error}", derived=True))
    return found


def _in_data(db: sqlite3.Connection) -> Iterator[Damage]:
    for (report,) in db.execute(connection.STATEMENTS["checks.pages"]):
        if report != "ok":
            yield Damage(" ".join(report.split()), derived="FTS5" in report.upper())
    for table, rows in db.execute(connection.STATEMENTS["checks.broken_references"]):
        detail = f"rows of {table} that refer to something missing: {rows:,}"
        yield Damage(detail, derived=table in DERIVED_TABLES)


def _in_indexes(db: sqlite3.Connection) -> Iterator[Damage]:
    db.execute(connection.STATEMENTS["checks.open_postings"])
    for statement, fault in INDEX_CHECKS.items():
        [(count,)] = db.execute(connection.STATEMENTS[statement])
        if count:
            yield Damage(f"{fault}: {count:,}", derived=True)


async def repair_indexes(db: aiosqlite.Connection) -> bool:
    """Rebuild the indexes if any is damaged, and return whether one was. `db` is the writer."""
    try:
        await _check(db)
    except sqlite3.DatabaseError as error:
        if not connection.is_damage(error):
            raise
    else:
        return False
    # The repair takes several transactions, so it is made on a copy, which then replaces the store
    # in one. With no name, the copy is a temporary file that not even a crash leaves behind.
    async with aiosqlite.connect("", isolation_level=None) as copy:
        await db.backup(copy)
        await _save_terms(copy)
        await _replace_indexes(copy)
        await _check(copy)
        await copy.backup(db)
    return True


async def _check(db: aiosqlite.Connection) -> None:
    [(verdict,)] = await db.execute_fetchall("PRAGMA integrity_check(1)")
    connection.require_sound(verdict)
    await db.execute_fetchall("BEGIN")  # A check that fails can otherwise leave its locks behind.
    try:
        await db.execute_fetchall(connection.CHECK_TERMS)
    finally:
        await db.rollback()


async def _save_terms(db: aiosqlite.Connection) -> None:
    """Save the terms that are still readable, so that keyword search works during a reindex."""
    await db.execute_fetchall("CREATE TEMP TABLE saved_terms (id INTEGER, terms TEXT)")
    with suppress(sqlite3.DatabaseError):
        await db.execute_fetchall("INSERT INTO saved_terms SELECT * FROM passage_terms_content")


async def _replace_indexes(db: aiosqlite.Connection) -> None:
    definitions = await db.execute_fetchall(
        f"SELECT sql FROM sqlite_schema WHERE name = 'passage_terms' OR {_INDEXES}"
    )
    # DROP would read the damaged pages, so the indexes are deleted from the schema instead.
    await db.execute_fetchall("PRAGMA writable_schema = ON")
    await db.execute_fetchall(f"DELETE FROM sqlite_schema WHERE {_TERMS} OR {_INDEXES}")
    await db.execute_fetchall("PRAGMA writable_schema = RESET")
    await db.execute_fetchall("REINDEX")  # Those of UNIQUE columns, which are all that is left.
    # Their pages must go first: to make room for a new index, SQLite may try to move one of them.
    await db.execute_fetchall("VACUUM")
    for (definition,) in definitions:
        await db.execute_fetchall(definition)
    await db.execute_fetchall("INSERT INTO passage_terms (rowid, terms) SELECT * FROM saved_terms")
