"""What `doctor` advises after an upgrade, and with too old a SQLite."""

import asyncio
import sqlite3

from memoryd.config.home import Home
from memoryd.doctor.checks import run_checks
from tests.support.service import run_sql, serve, turn


def finding(check):
    return next(each for each in run_checks() if each.check == check)


def test_stored_secrets_are_reported_until_they_are_redacted():
    home = Home.locate()

    async def call(operation, **fields):
        async with serve(home.folder, mode="write") as memory:
            await memory.call(operation, **fields)

    asyncio.run(call("add_turns", turns=[turn(1, "Hello.")]))
    run_sql(home.database, "UPDATE turns SET text = 'DB_PW=hunter' || '2x'")
    assert "memoryd redact" in finding("secrets").fix

    asyncio.run(call("redact"))

    assert finding("secrets").level == "ok"


def test_an_old_sqlite_is_named_and_no_restore_is_advised(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))

    store = finding("store")

    assert "needs SQLite 3.37 or later" in store.detail
    assert "restore" not in store.fix
