"""A store of format 1 gets handoffs, and what its release harvested is judged again."""

from unittest import mock

import psycopg

from memoryd.store.postgres import store as postgres
from memoryd.store.sqlite import migrate as sqlite
from memoryd.store.sqlite.store import open_sqlite
from memoryd.store.tables.memories import harvest_key
from tests.support.service import Clock, run_sql, serve

AT = Clock().now - 7200
OUTCOME = "Uploads now retry three times with a growing delay, in `src/upload.py`."
# Each prompt, the kind of memory that it was harvested as, and what should become of that.
HARVEST = [
    ("Never push to main.", "inherit", "active"),
    ("do not touch the footer", "inherit", "suggested"),
    ("leave the header alone", "inherit", "pinned"),
    ("TS2304: Cannot find name total", "error", "archived"),
    ("TS2305: Module has no member cart", "error", "pinned"),
    ("TS2307: Cannot find module prices", "error", "helpful"),
]


def rows_of_format_1():
    turns = [*(("user", text) for text, *_ in HARVEST), ("assistant", OUTCOME)]
    yield "INSERT INTO projects (name) VALUES ('shop')"
    yield f"""INSERT INTO sessions (project_id, agent, name, started_at, last_at, quiet_since,
        turns) VALUES (2, '', 's1', {AT}, {AT}, {AT}, {len(turns)})"""
    for n, (role, text) in enumerate(turns):
        yield f"""INSERT INTO turns (session_id, source_id, role, form, at, failed, tokens, text)
            VALUES (1, '{n}', '{role}', 'message', {AT}, 0, 9, '{text}')"""
    for n, (text, kind, fate) in enumerate(HARVEST, 1):
        kinds = "'reflection', 'inherit'" if kind == "inherit" else "'error', NULL"
        yield f"""INSERT INTO memories (project_id, session_id, type, reflection_kind, source,
                state, importance, at, pinned, doubted, fallback, text)
            VALUES (2, 1, {kinds}, 'distillation', 'active', 0.5, {AT}, {int(fate == "pinned")},
                0, 0, '{text}')"""
        yield f"INSERT INTO memory_sources VALUES ({n}, {n})"
        yield f"INSERT INTO memory_keys VALUES (2, '{harvest_key(n, kind, text)}', {n})"
        if fate == "helpful":
            yield f"""INSERT INTO accesses (kind, item_id, reason, at)
                VALUES ('memory', {n}, 'confirmed', {AT})"""


async def check_upgraded(folder, url):
    async with serve(folder, store={"url": url}) as memoryd:
        await memoryd.wait()
        states = {row["text"]: row["state"] for row in await memoryd.rows("memory")}
        assert OUTCOME in await memoryd.context()
    for text, _, fate in HARVEST:
        assert states[text] == ("active" if fate in ("pinned", "helpful") else fate), text


async def test_on_sqlite(tmp_path):
    with mock.patch.object(sqlite, "MIGRATIONS", sqlite.MIGRATIONS[:1]):
        async with open_sqlite(file := tmp_path / "old.db", writes=True):
            pass
    run_sql(file, ";".join(rows_of_format_1()))
    await check_upgraded(tmp_path, f"sqlite:///{file}")


async def test_on_postgres(tmp_path, postgres_url):
    with mock.patch.object(postgres, "MIGRATIONS", postgres.MIGRATIONS[:1]):
        async with postgres.open_postgres(postgres_url):
            pass
    with psycopg.connect(postgres_url) as connection:
        connection.execute(";".join(rows_of_format_1()))
    await check_upgraded(tmp_path, postgres_url)
