import pytest

from memoryd.schemas.errors import StoreError
from tests.support.service import run_sql, serve, turn


async def newer_store(database):
    async with serve(database.parent, mode="write") as app:
        await app.add(turn(1, "kept as it is"))
    run_sql(database, "PRAGMA user_version = 999")


async def foreign_database(database):
    run_sql(database, "CREATE TABLE recipes (name); INSERT INTO recipes VALUES ('soup')")


async def empty_foreign_database(database):
    run_sql(database, "PRAGMA application_id = 7; PRAGMA user_version = 1")


async def text_file(database):
    database.write_text("These are notes, and no database.\n" * 40)


@pytest.mark.parametrize("mode", ["daemon", "write", "read"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer_store, "schema version 999, from a newer memoryd"),
        (foreign_database, "another program's database"),
        (empty_foreign_database, "another program's database"),
        (text_file, "not a database"),
    ],
)
async def test_a_file_that_is_not_ours_to_change_is_refused_untouched(
    tmp_path, make, message, mode
):
    database = tmp_path / "memory.db"
    await make(database)
    before = database.read_bytes()
    with pytest.raises(StoreError, match=message):
        async with serve(tmp_path, mode=mode):
            pass
    assert database.read_bytes() == before
