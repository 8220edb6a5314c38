"""Ways in which search is known to fail: other scripts, punctuation, wear, a change of model."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.models import write_model
from tests.support.service import serve, turn

FOUND_BY = {
    "数据库迁移必须先备份": ["备份"],
    "キャッシュを毎晩削除する": ["キャッシュ"],
    "Сборка падает ночью": ["сборка"],
    "déploiement bloqué": ["deploiement", "BLOQUÉ"],
    "배포가 어제 실패했다": ["배포"],
    "Run pre-commit before pushing": ["pre-commit"],
    "The crash is at src/app.py:12": ["src/app.py:12"],
    "Please don't touch the lockfile": ["don't"],
    "The engine is written in C++": ["C++"],
    "The driver is written in C": [],
    'It printed "open and stopped': ['"open'],
    "Either retry OR give up": ["retry OR"],
    "Never SELECT * from orders": ["*"],
    "Deploy with --force on staging": ["--force"],
    "The compiler reports TS2345 here": ["TS2345", "ts2345"],
    "The compiler reports TS2322 here": [],
}
SPELLINGS = ["parseConfig", "parse_config", "parse config"]
SYNTAX = [*"\"'*^:()-+{}[],.%_\\;\0 ", "OR", "AND", "NOT", "NEAR", "terms", "retry", "备", "\u0301"]


def turns(texts):
    """Each in a session of its own, so that none is found as another's neighbour."""
    return [turn(n, text, session=f"s{n}") for n, text in enumerate(texts)]


async def texts(app, query):
    return [hit.text for hit in await app.recall(query, kinds=["turn"])]


@pytest.mark.parametrize("by", ["keyword alone", "default"])
async def test_other_scripts_and_punctuation_find_their_text(tmp_path, by):
    async with serve(tmp_path, recall={} if by == "default" else {"similarity": 0}) as app:
        await app.add(*turns(FOUND_BY))
        await app.wait()
        expected = {query: [text] for text, queries in FOUND_BY.items() for query in queries}
        assert {query: (await texts(app, query))[:1] for query in expected} == expected
        assert await app.recall("") == []


async def test_spellings_of_an_identifier_find_each_other(tmp_path):
    stored = [
        f"{spelling} {rest}"
        for spelling, rest in zip(SPELLINGS, ["hangs", "is new", "first"], strict=True)
    ]
    async with serve(tmp_path, recall={"similarity": 0}) as app:
        await app.add(*turns([*stored, *FOUND_BY]))
        for spelling in SPELLINGS:
            assert set(await texts(app, spelling)) == set(stored), spelling


async def test_no_query_is_an_error(tmp_path):
    loop = asyncio.get_running_loop()

    @settings(derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck])
    @given(st.text() | st.lists(st.sampled_from(SYNTAX)).map("".join))
    @example("on 31 February 0000, 99999999999 days ago")
    def check(query):
        found = asyncio.run_coroutine_threadsafe(texts(app, query), loop).result()
        assert set(found) <= set(FOUND_BY)

    async with serve(tmp_path) as app:
        await app.add(*turns(FOUND_BY))
        await app.wait()
        await asyncio.to_thread(check)


async def test_recalling_does_not_wear_out_the_index(tmp_path):
    async with serve(tmp_path) as app:
        await app.remember("The ledger is reconciled on Fridays")
        await app.wait()
        for _ in range(100):
            assert [hit.id for hit in await app.recall("ledger")] == ["m1"]
    with closing(sqlite3.connect(app.home.database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for (name,) in db.execute(
            "SELECT name FROM sqlite_schema WHERE sql LIKE '%fts5(%'"
        ).fetchall():
            db.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
    async with serve(tmp_path, recall={"similarity": 0}) as app:
        assert [hit.id for hit in await app.recall("ledger")] == ["m1"]


@pytest.mark.parametrize("in_place", [False, True], ids=["another folder", "the same folder"])
async def test_a_new_model_embeds_afresh_while_recall_goes_on(tmp_path, in_place):
    puppy, kitten = "the puppy chewed a cable", "the kitten sat on a router"
    filler = [f"invoice {n} was paid" for n in range(40)]
    # The third model gives "dog" the vector that the second gave "kitten".
    for n, (dimensions, shift) in enumerate([(8, 0), (16, 0), (16, 1)]):
        folder = tmp_path / ("model" if in_place else f"model{n}")
        model = write_model(folder, dimensions, shift)
        for file in folder.iterdir():
            os.utime(file, (0, 0))  # As some archives and package managers leave them.
        async with serve(tmp_path / "home", embedding={"model": model}, mode="write") as app:
            await app.add(*turns([puppy, kitten, *filler]))
            assert (await texts(app, "cable"))[0] == puppy
            assert await texts(app, "dog") == []
            status = await app.call("status")
            assert status.model.state == "ready"
            assert status.workers["encoding"].backlog >= 2 + len(filler)
        async with serve(tmp_path / "home", embedding={"model": model}) as app:
            while (await app.call("status")).workers["encoding"].backlog:
                assert (await texts(app, "cable"))[0] == puppy
                assert kitten not in (await texts(app, "dog"))[:1]
            assert (await texts(app, "dog"))[0] == puppy
            assert (await app.wait()).set_aside == []
    async with serve(tmp_path / "home", embedding={"model": model}, mode="write") as app:
        assert (await app.call("status")).workers["encoding"].backlog == 0
