import asyncio
import sqlite3
from contextlib import closing

import pytest

from memoryd.schemas.errors import StoreError
from tests.support.service import run_sql, serve, turn

NOTES = 10_001


async def fill(folder):
    async with serve(folder, mode="write") as memoryd:
        await memoryd.add(*(turn(n, f"the ledger job reads table t{n}x") for n in range(300)))
    return folder / "memory.db"


async def finds(memoryd, n):
    hits = await memoryd.recall(f"t{n}x", kinds=["turn"])
    return bool(hits) and hits[0].source_id == str(n)


def overwrite_root_page(database, name):
    with closing(sqlite3.connect(database)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [name])
        [(size,)] = db.execute("PRAGMA page_size")
    with database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.parametrize(
    "damage",
    [
        "passage_terms_data",
        "passage_terms_content",
        "passage_terms_config",
        "passages_by_item",
        "UPDATE passage_terms_data SET block = x'ffffffffffffffffffff'",
        "DROP TABLE passage_terms_idx",
    ],
)
async def test_a_damaged_index_is_named_and_mended(tmp_path, damage):
    database = await fill(tmp_path)
    (run_sql if " " in damage else overwrite_root_page)(database, damage)
    async with serve(tmp_path, mode="write") as memoryd:
        with pytest.raises(StoreError, match="memoryd reindex"):
            await memoryd.call("backup")
        done = await memoryd.call("reindex")
        assert (done.mended, done.after.turns) == (True, 300)
        await memoryd.add(turn(300, "the ledger job reads table t300x"))
        assert [await finds(memoryd, n) for n in (0, 299, 300)] == [True] * 3
        await memoryd.call("backup")
    with closing(sqlite3.connect(database)) as db:
        modes = "SELECT * FROM pragma_journal_mode, pragma_auto_vacuum"
        assert db.execute(modes).fetchall() == [("wal", 2)]


async def test_recall_on_a_damaged_index_names_the_way_back(tmp_path):
    overwrite_root_page(await fill(tmp_path), "passage_terms_data")
    async with serve(tmp_path, mode="write") as memoryd:
        with pytest.raises(StoreError, match="memoryd reindex"):
            await memoryd.recall("t7x")
        await memoryd.call("reindex")
        assert await finds(memoryd, 7)


async def test_damaged_turns_are_left_as_they_are(tmp_path):
    database = await fill(tmp_path)
    overwrite_root_page(database, "turns")
    damaged = database.read_bytes()
    async with serve(tmp_path, mode="write") as memoryd:
        with pytest.raises(StoreError, match="memoryd restore"):
            await memoryd.call("reindex")
    assert database.read_bytes() == damaged


async def test_missing_passages_and_terms_come_back_in_order(tmp_path):
    database = await fill(tmp_path)
    run_sql(
        database,
        "PRAGMA foreign_keys = ON; DELETE FROM passages WHERE item_id = 201;"
        " DELETE FROM passage_terms WHERE rowid = 8; DELETE FROM vectors WHERE passage_id = 3",
    )
    async with serve(tmp_path, mode="write") as memoryd:
        assert not await finds(memoryd, 7)
        assert (await memoryd.call("reindex")).corrected == 100
        assert [await finds(memoryd, n) for n in (7, 200, 299)] == [True] * 3
        assert (await memoryd.call("reindex")).corrected == 0
    with closing(sqlite3.connect(database)) as db:
        wanting = "SELECT item_id, position FROM passages JOIN vectors ON passage_id = id"
        assert db.execute(f"{wanting} ORDER BY id").fetchall() == [(n, n) for n in range(1, 301)]


async def test_no_note_is_lost_past_a_page_and_recall_goes_on(tmp_path):
    run_sql(
        await fill(tmp_path),
        f"""
        WITH RECURSIVE note (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM note LIMIT {NOTES})
        INSERT INTO memories (
            project_id, type, source, state, importance, at, pinned, doubted, fallback, text
        ) SELECT 2, 'fact', 'api', 'active', 0.5, 1780000000, 0, 0, 0, 'Locker k' || n FROM note
        """,
    )
    async with serve(tmp_path, mode="write") as memoryd:
        reindexing = asyncio.create_task(memoryd.call("reindex"))
        await memoryd.until(lambda status: status.workers["encoding"].backlog > 300)
        assert await finds(memoryd, 7)
        await memoryd.add(turn(300, "the ledger job reads table t300x"))
        done = await reindexing
        assert done.before.memories == done.after.memories == done.corrected == NOTES
        assert await finds(memoryd, 300)
        assert (await memoryd.recall(f"k{NOTES}", kinds=["memory"]))[0].id == f"m{NOTES}"
        assert (await memoryd.remember(f"Locker k{NOTES}")).duplicate_of == f"m{NOTES}"
