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
    await db.execute_fetchall("PRAGMA temp_store = FILE")  # What follows is as large as the store.
    try:
        await _save_terms(db)  # First, as a transaction that has met damage may write no more.
        await db.execute_fetchall("BEGIN IMMEDIATE")
        await _replace_indexes(db)
        await db.execute_fetchall("COMMIT")
        await db.execute_fetchall("VACUUM")  # Frees the pages of the old indexes.
    finally:
        await db.rollback()
        await db.execute_fetchall("DROP TABLE IF EXISTS temp.saved_terms")
        await db.execute_fetchall("PRAGMA writable_schema = RESET")
        await db.execute_fetchall("PRAGMA temp_store = MEMORY")
    await _check(db)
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
    tables = f"SELECT name FROM sqlite_schema WHERE type = 'table' AND NOT {_TERMS}"
    for (table,) in await db.execute_fetchall(tables):
        # Damage here cannot be repaired, and is found before anything is changed.
        await db.execute_fetchall(f'SELECT count(*) FROM "{table}" NOT INDEXED')

    definitions = await db.execute_fetchall(
        f"SELECT sql FROM sqlite_schema WHERE name = 'passage_terms' OR {_INDEXES}"
    )
    # DROP would read the damaged pages, so the indexes are deleted from the schema instead.
    await db.execute_fetchall("PRAGMA writable_schema = ON")
    await db.execute_fetchall(f"DELETE FROM sqlite_schema WHERE {_TERMS} OR {_INDEXES}")
    await db.execute_fetchall("PRAGMA writable_schema = RESET")
    await db.execute_fetchall("REINDEX")  # Those of UNIQUE columns, which are all that is left.
    for (definition,) in definitions:
        await db.execute_fetchall(definition)
    await db.execute_fetchall("INSERT INTO passage_terms (rowid, terms) SELECT * FROM saved_terms")
