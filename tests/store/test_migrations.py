"""Adding a migration takes one numbered file for each database, and nothing else."""

import re
import sqlite3
from contextlib import closing
from importlib.resources import files

import psycopg
import pytest

from memoryd.schemas.errors import StoreError
from memoryd.store.postgres import store as postgres
from memoryd.store.postgres.store import open_postgres
from memoryd.store.sqlite import migrate as sqlite
from memoryd.store.sqlite.store import open_sqlite
from tests.support.service import run_sql, serve, turn

ADD_TABLE = "CREATE TABLE notes (text TEXT CHECK (text LIKE 'a%')); -- No newline follows."
ADD_COLUMN = "ALTER TABLE notes ADD COLUMN kind TEXT"
FILL = "INSERT INTO notes VALUES ('a note', 'plain');"


@pytest.fixture
def add_migrations():
    """Appends scripts to a database's migrations for the length of the test."""
    shipped = {module: len(module.MIGRATIONS) for module in (sqlite, postgres)}
    yield lambda module, *scripts: module.MIGRATIONS.extend(scripts)
    for module, count in shipped.items():
        del module.MIGRATIONS[count:]


@pytest.fixture
async def database(tmp_path):
    """A store with two turns and a memory. The last ids that it gave out were forgotten."""
    async with serve(tmp_path, store={"url": f"sqlite:///{tmp_path}/memory.db"}) as memoryd:
        await memoryd.add(*(turn(n, f"the ledger job reads table t{n}") for n in (1, 2, 3)))
        await memoryd.remember("Invoices are kept in Oslo.")
        await memoryd.wait()
        await memoryd.call("forget", id="t3")
    run_sql(tmp_path / "memory.db", "INSERT INTO memory_sources VALUES (1, 1)")
    return tmp_path / "memory.db"


def query(database, sql):
    with closing(sqlite3.connect(database)) as db:
        return db.execute(sql).fetchall()


async def upgrade(database):
    async with open_sqlite(database, writes=True):
        pass


def rebuild(database, table, check):
    """The script that adds a CHECK to a table, in the way that SQLite's manual gives."""
    schema = f"SELECT sql FROM sqlite_schema WHERE tbl_name = '{table}' AND sql IS NOT NULL"
    create, *others = (sql for (sql,) in query(database, f"{schema} ORDER BY type <> 'table'"))
    columns = create[create.index("(") : create.rindex(")")]
    return f"""
        CREATE TABLE new_{table} {columns}, CHECK ({check})) STRICT;
        INSERT INTO new_{table} SELECT * FROM {table};
        DROP TABLE {table};
        ALTER TABLE new_{table} RENAME TO {table};
        {";".join(others)}
    """


def test_both_databases_have_the_same_migrations_numbered_without_gaps():
    ours, theirs = (
        sorted(file.name for file in (files(module.__package__) / "migrations").iterdir())
        for module in (sqlite, postgres)
    )
    assert ours == theirs
    assert [name[:4] for name in ours] == [f"{n:03}_" for n in range(1, len(ours) + 1)]


def test_no_migration_loses_an_index_or_trigger_by_rebuilding_its_table():
    names = "SELECT name FROM sqlite_schema WHERE type IN ('index', 'trigger') AND sql IS NOT NULL"
    with closing(sqlite3.connect(":memory:")) as db:
        for script in sqlite.MIGRATIONS:
            before = {name for (name,) in db.execute(names)}
            db.executescript(script)
            dropped = set(re.findall(r"DROP (?:INDEX|TRIGGER) (?:IF EXISTS )?(\w+)", script))
            assert before - dropped <= {name for (name,) in db.execute(names)}


async def test_several_migrations_apply_in_order_on_sqlite(database, add_migrations):
    add_migrations(sqlite, ADD_TABLE, ADD_COLUMN, FILL)
    for _ in range(2):
        await upgrade(database)
        assert query(database, "SELECT * FROM notes") == [("a note", "plain")]
        assert query(database, "PRAGMA user_version") == [(len(sqlite.MIGRATIONS),)]


async def test_several_migrations_apply_in_order_on_postgres(postgres_url, add_migrations):
    for scripts in [(), (ADD_TABLE, "-- Only SQLite changes.", ADD_COLUMN, FILL), ()]:
        add_migrations(postgres, *scripts)
        async with open_postgres(postgres_url):
            pass
    with psycopg.connect(postgres_url) as db:
        assert db.execute("SELECT * FROM notes").fetchall() == [("a note", "plain")]
        [(version,)] = db.execute("SELECT max(version) FROM memoryd_format")
    assert version == len(postgres.MIGRATIONS)


async def test_rebuilt_tables_keep_their_rows_references_triggers_and_ids(database, add_migrations):
    tables = ("turns", "memory_sources", "memories", "passages", "vectors")
    before = {table: query(database, f"SELECT * FROM {table}") for table in tables}
    assert all(before.values())
    for table in ("turns", "memories", "passages"):
        add_migrations(sqlite, rebuild(database, table, "at > 0"))

    async with open_sqlite(database, writes=True) as store:
        assert {table: query(database, f"SELECT * FROM {table}") for table in tables} == before
        async with store.write() as written:
            assert (await written.transfer.last_ids()).turns == 3
            await written.turns.remove([1, 2])
        assert await store.check() == []
    assert query(database, "SELECT * FROM memory_sources") == []  # By its foreign key.
    left = query(database, "SELECT * FROM passage_terms")
    assert len(left) == len(before["passages"]) - 2  # By the trigger.
    with pytest.raises(sqlite3.IntegrityError, match="CHECK"):
        query(database, "UPDATE memories SET at = 0")


@pytest.mark.parametrize(
    ("script", "cause"),
    [("DELETE FROM turns", "foreign key"), ("INSERT INTO notes VALUES ('b')", "CHECK")],
)
async def test_a_migration_that_breaks_a_constraint_is_undone(
    database, add_migrations, script, cause
):
    add_migrations(sqlite, ADD_TABLE, f"INSERT INTO notes VALUES ('a'); {script}")
    with pytest.raises(StoreError, match=f"schema version {len(sqlite.MIGRATIONS)}: .*{cause}"):
        await upgrade(database)
    assert query(database, "PRAGMA user_version") == [(len(sqlite.MIGRATIONS) - 1,)]
    assert query(database, "SELECT * FROM notes") == []
    assert query(database, "SELECT id FROM turns ORDER BY id") == [(1,), (2,)]


async def test_a_reference_that_was_already_broken_does_not_block_an_upgrade(
    database, add_migrations
):
    run_sql(database, "INSERT INTO vectors (passage_id) VALUES (999)")
    add_migrations(sqlite, ADD_TABLE)
    await upgrade(database)
    assert query(database, "PRAGMA user_version") == [(len(sqlite.MIGRATIONS),)]
