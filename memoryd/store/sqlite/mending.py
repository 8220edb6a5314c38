"""Checking SQLite's own indexes and the index of terms, and making them anew if damaged."""

import sqlite3
from contextlib import suppress

import aiosqlite

from memoryd.store.sqlite.connection import CHECK_TERMS, is_damage, require_sound

_TERMS = "name GLOB 'passage_terms*'"
_INDEXES = "type = 'index' AND sql IS NOT NULL"


async def mend(db: aiosqlite.Connection) -> bool:
    """Says whether there was damage. `db` is the writer, outside any transaction."""
    try:
        await _check(db)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    else:
        return False
    await db.execute_fetchall("PRAGMA temp_store = FILE")  # What follows is as large as the store.
    try:
        await _save_terms(db)  # First, as a transaction that has met damage may write no more.
        await db.execute_fetchall("BEGIN IMMEDIATE")
        await _replace_indexes(db)
        await db.execute_fetchall("COMMIT")
        await db.execute_fetchall("VACUUM")  # Takes back the pages of the old indexes.
    finally:
        await db.rollback()
        await db.execute_fetchall("DROP TABLE IF EXISTS temp.saved_terms")
        await db.execute_fetchall("PRAGMA writable_schema = RESET")
        await db.execute_fetchall("PRAGMA temp_store = MEMORY")
    await _check(db)
    return True


async def _check(db: aiosqlite.Connection) -> None:
    [(verdict,)] = await db.execute_fetchall("PRAGMA integrity_check(1)")
    require_sound(verdict)
    await db.execute_fetchall("BEGIN")  # A check that fails can otherwise leave its locks behind.
    try:
        await db.execute_fetchall(CHECK_TERMS)
    finally:
        await db.rollback()


async def _save_terms(db: aiosqlite.Connection) -> None:
    """Those that can still be read keep keyword search going until each item's turn comes."""
    await db.execute_fetchall("CREATE TEMP TABLE saved_terms (id INTEGER, terms TEXT)")
    with suppress(sqlite3.DatabaseError):
        await db.execute_fetchall("INSERT INTO saved_terms SELECT * FROM passage_terms_content")


async def _replace_indexes(db: aiosqlite.Connection) -> None:
    tables = f"SELECT name FROM sqlite_schema WHERE type = 'table' AND NOT {_TERMS}"
    for (table,) in await db.execute_fetchall(tables):
        # Damage here is past mending, and is found before anything is changed.
        await db.execute_fetchall(f'SELECT count(*) FROM "{table}" NOT INDEXED')

    definitions = await db.execute_fetchall(
        f"SELECT sql FROM sqlite_schema WHERE name = 'passage_terms' OR {_INDEXES}"
    )
    # DROP would read the damaged pages, so the indexes are struck from the schema instead.
    await db.execute_fetchall("PRAGMA writable_schema = ON")
    await db.execute_fetchall(f"DELETE FROM sqlite_schema WHERE {_TERMS} OR {_INDEXES}")
    await db.execute_fetchall("PRAGMA writable_schema = RESET")
    await db.execute_fetchall("REINDEX")  # Those of UNIQUE columns, which are all that is left.
    for (definition,) in definitions:
        await db.execute_fetchall(definition)
    await db.execute_fetchall("INSERT INTO passage_terms (rowid, terms) SELECT * FROM saved_terms")
