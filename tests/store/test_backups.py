import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from memoryd.config.home import Home
from memoryd.config.lock import try_lock
from memoryd.schemas.errors import MemorydError, StoreError
from memoryd.schemas.records import DAY
from memoryd.schemas.settings import Settings
from memoryd.service.backups import list_backups, restore_backup
from tests.support.service import Clock, run_sql, serve, turn
from tests.support.waiting import wait_until

# Both launchers stop for good at the moment of interest, once they have said so.
HALT = """
import sqlite3, sys, threading, pathlib
def halt(*_):
    pathlib.Path(sys.argv[-1]).touch()
    threading.Event().wait()
"""
IN_BACKUP = """
def connect(file, *args, real=sqlite3.connect, **options):
    if str(file).endswith(".unfinished"):  # The copy is written, and about to be checked.
        halt()
    return real(file, *args, **options)
sqlite3.connect = connect
"""
IN_MIGRATION = """
from memoryd.store.sqlite.migrate import MIGRATIONS
MIGRATIONS.append("PRAGMA cache_size = 1; UPDATE turns SET text = 'half done'; SELECT halt();")
def connect(*args, real=sqlite3.connect, **options):
    db = real(*args, **options)
    db.create_function("halt", 0, halt)
    return db
sqlite3.connect = connect
"""
RUN = "from memoryd.cli.app import app; app(['backup'])"
TEXTS = [f"the ledger job {n} reads table t{n}" for n in range(50)]


@pytest.fixture
def home():
    return Home.locate()


async def fill(home):
    async with serve(home.folder, mode="write") as memoryd:
        await memoryd.add(*(turn(n, text) for n, text in enumerate(TEXTS)))


async def texts(home):
    async with serve(home.folder, mode="write") as memoryd:
        return await memoryd.rows("turn", "text")


async def back_up(home, **settings):
    async with serve(home.folder, mode="write", **settings) as memoryd:
        return await memoryd.call("backup")


def held_in(file):
    with closing(sqlite3.connect(file)) as db:
        return [text for (text,) in db.execute("SELECT text FROM turns ORDER BY id")]


def backups(home):
    return list_backups(home, Settings())


def kill_when_halted(launcher, sign):
    with subprocess.Popen([sys.executable, "-c", HALT + launcher + RUN, sign]) as process:
        try:
            wait_until(lambda: sign.exists() or process.poll() is not None)
            assert process.poll() is None
        finally:
            process.kill()


async def test_backups_made_during_writes_are_whole_private_and_few(home):
    await fill(home)
    async with serve(home.folder, mode="write", backup={"keep": 2}) as memoryd:
        for n in range(3):
            batch = [turn(f"{n}-{i}", f"more {n} {i}") for i in range(10)]
            await asyncio.gather(memoryd.call("backup"), memoryd.add(*batch))
            memoryd.clock.now -= DAY
        everything = await memoryd.rows("turn", "text")
    older, newer = backups(home)
    assert held_in(older) in (everything[:60], everything[:70])
    assert held_in(newer) in (everything[:70], everything)
    assert (newer.stat().st_mode & 0o777, newer.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert sorted(newer.parent.iterdir()) == [older, newer]


async def test_a_daemon_that_is_often_restarted_backs_up_once_a_day(home):
    await fill(home)
    clock = Clock()
    for hours, due in [(0, 1), (13, 1), (13, 2), (-100, 3), (1, 3)]:
        clock.now += hours * 3600
        async with serve(home.folder, clock=clock) as memoryd:
            await memoryd.until(lambda _, due=due: len(backups(home)) >= due)
            await memoryd.call("status")
        assert len(backups(home)) == due


async def test_a_kill_during_a_backup_leaves_no_false_one(home, tmp_path):
    await fill(home)
    kill_when_halted(IN_BACKUP, tmp_path / "halted")
    assert backups(home) == []
    assert await texts(home) == TEXTS
    await back_up(home)
    [file] = (home.folder / "backups").iterdir()
    assert held_in(file) == TEXTS


async def test_a_kill_during_a_migration_leaves_the_old_format_and_a_backup(home, tmp_path):
    await fill(home)
    kill_when_halted(IN_MIGRATION, tmp_path / "halted")
    assert await texts(home) == TEXTS
    [file] = backups(home)
    assert file.name.endswith("-upgrade.db")
    assert held_in(file) == TEXTS


async def test_a_damaged_database_names_the_way_back_and_it_works(home, cli):
    await fill(home)
    await back_up(home)
    damaged = b"\xff" * 5000 + home.database.read_bytes()[5000:]
    home.database.write_bytes(damaged)
    with pytest.raises(StoreError, match=r"damaged.*memoryd restore"):
        await texts(home)
    said = cli("restore").stdout
    assert await texts(home) == TEXTS
    assert backups(home)[-1].read_bytes() == damaged
    assert backups(home)[-1].name in said
    assert json.loads(cli("reindex", "--json").stdout)["after"]["turns"] == len(TEXTS)


async def test_a_restore_can_be_undone_even_with_writes_still_in_the_log(home):
    await fill(home)
    await back_up(home)
    log = home.database.with_name("memory.db-wal")
    async with serve(home.folder, mode="write") as memoryd:
        await memoryd.add(turn("late", "said after the backup"))
        as_if_killed = {file: file.read_bytes() for file in (home.database, log)}
    for file, content in as_if_killed.items():
        file.write_bytes(content)
    _, replaced = await restore_backup(home, Settings(), None, 0)
    assert await texts(home) == TEXTS
    await restore_backup(home, Settings(), replaced, 0)
    assert await texts(home) == [*TEXTS, "said after the backup"]


async def test_restore_refuses_a_bad_backup_and_a_store_in_use(home, tmp_path):
    await fill(home)
    await back_up(home)
    [good] = backups(home)
    whole = good.read_bytes()
    for name, content in {"cut": whole[: len(whole) // 2], "empty": b"", "newer": whole}.items():
        (tmp_path / name).write_bytes(content)
    run_sql(tmp_path / "newer", "PRAGMA user_version = 99")
    run_sql(tmp_path / "other", "CREATE TABLE t (x)")
    reasons = {"cut": "damaged", "empty": "is empty", "newer": "a newer", "other": "another"}
    for name, reason in (reasons | {"absent": "no backup"}).items():
        with pytest.raises(MemorydError, match=reason):
            await restore_backup(home, Settings(), tmp_path / name, 0)
    with try_lock(home, "daemon"), pytest.raises(MemorydError, match="stop it first"):
        await restore_backup(home, Settings(), good, 0)
    assert backups(home) == [good]
    assert await texts(home) == TEXTS


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")])
async def test_a_lost_store_is_said_at_each_door_and_its_backups_outlast_it(home, cli, lose):
    await fill(home)
    good = (await back_up(home)).file
    assert "restore" not in cli("status").stdout
    lose(home.database)
    assert good in cli("sessions", "--all").stderr
    assert good in cli("doctor", check=False).stdout
    assert f"Store:  {home.database} (" in cli("status").stdout

    with capture_logs() as logged:
        async with serve(home.folder, backup={"keep": 1}) as memoryd:
            await memoryd.add(turn(1, "said after the loss"))
            for _ in range(2):
                await memoryd.call("backup")
            assert good in (await memoryd.call("status")).loss
            event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": "/gone/shop"}
            answer = json.loads((await memoryd.call("hook", id="1", event=event)).output)
            assert "memoryd restore" in answer["systemMessage"]
    assert "store lost" in [line["event"] for line in logged]
    assert sum(file.name.endswith("-manual.db") for file in backups(home)) == 2

    assert good in cli("restore").stdout
    assert await texts(home) == TEXTS
    assert "restore" not in cli("status").stdout


async def test_a_store_that_is_deleted_under_a_daemon_is_saved_whole(home):
    await fill(home)
    await back_up(home)
    async with serve(home.folder, mode="write") as memoryd:
        await memoryd.add(turn("late", "said after the backup"))
        home.database.unlink()
    await restore_backup(home, Settings(), None, 0)
    assert await texts(home) == [*TEXTS, "said after the backup"]
