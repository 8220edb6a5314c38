"""Looking for damage in a SQLite store. It only reads, so a daemon may be running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from memoryd.store.protocol import Damage
from memoryd.store.sqlite.connection import STATEMENTS, read_only_uri

DERIVED_TABLES = {"passages", "vectors"}
INDEX_CHECKS = {
    "checks.unsearchable": "passages missing from the keyword index",
    "checks.orphans": "passages of items that are gone",
    "checks.misshapen_vectors": "vectors of the wrong size",
}


def find_damage(path: Path) -> list[Damage]:
    found: list[Damage] = []
    with closing(sqlite3.connect(read_only_uri(path), uri=True, timeout=10)) as db:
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
    for (report,) in db.execute(STATEMENTS["checks.pages"]):
        if report != "ok":
            yield Damage(" ".join(report.split()), derived="FTS5" in report.upper())
    for table, rows in db.execute(STATEMENTS["checks.broken_references"]):
        detail = f"rows of {table} that refer to something missing: {rows:,}"
        yield Damage(detail, derived=table in DERIVED_TABLES)


def _in_indexes(db: sqlite3.Connection) -> Iterator[Damage]:
    db.execute(STATEMENTS["checks.open_postings"])
    for statement, fault in INDEX_CHECKS.items():
        [(count,)] = db.execute(STATEMENTS[statement])
        if count:
            yield Damage(f"{fault}: {count:,}", derived=True)
