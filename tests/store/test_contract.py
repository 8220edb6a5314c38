"""What the Store protocol promises, on each store. Tests elsewhere use `each_store` as well."""

import asyncio
import re
import time
from contextlib import suppress

import numpy as np
import psycopg
import pytest

from memoryd.config.home import Home
from memoryd.schemas.records import DAY, Category, Cut, Item, Ref
from memoryd.schemas.settings import Settings
from memoryd.store.opening import open_store
from memoryd.store.postgres.connection import STATEMENTS
from memoryd.store.postgres.store import open_postgres
from memoryd.store.search import Probe
from memoryd.store.sql import load_statements
from memoryd.store.tables.gateway import StoredEdit
from memoryd.store.tables.passages import Indexed
from tests.support import service
from tests.support.service import serve, turn

AXES = np.eye(4, dtype="f")


@pytest.fixture
async def app(each_store, tmp_path):
    async with serve(tmp_path, mode="write") as app:
        yield app


@pytest.fixture
async def store(each_store, tmp_path):
    settings = Settings(store={"url": service.store_urls[tmp_path]})
    home = Home.locate({"MEMORYD_HOME": str(tmp_path)})
    async with open_store(home, settings, time.time, writes=True) as store:
        yield store


async def add(store, item, *texts, category=Category.USER, project=1, session=1, at=0.0):
    """One passage for each text, whose words are its terms. Returns their ids."""
    cuts = [Cut(0, 1, tuple(text.split()), embed=True) for text in texts]
    async with store.write() as tables:
        indexed = Indexed(Ref("turn", item), category, cuts, project, session, at, 1, "ann")
        await tables.passages.add([indexed])
        return await tables.passages.of_items("turn", [item])


async def embed(store, model, ids, vectors):
    async with store.write(derived=True) as tables:
        await tables.passages.set_vectors(model, dict(zip(ids, vectors, strict=True)))


async def found(store, **probe):
    return sorted((await store.search(Probe(**probe))).ids)


async def test_a_pool_describes_its_passages(store):
    ids = await add(store, 7, "cache miss rate", "cache", "queue", session=3, at=1780000000.125)
    pool = await store.search(Probe(terms=("cache", "miss", "absent")))
    order = np.argsort(pool.ids)
    assert pool.ids[order].tolist() == ids[:2]
    assert pool.matches[order].tolist() == [[True, True, False], [True, False, False]]
    assert (pool.lengths[order].tolist(), pool.positions[order].tolist()) == ([3, 1], [1, 2])
    assert (set(pool.item_ids), set(pool.sessions), set(pool.at)) == ({7}, {3}, {1780000000.125})
    assert {pool.speaker_names[n] for n in pool.speakers} == {"ann"}
    assert pool.idf[:2] == pytest.approx(np.log1p([1.5 / 2.5, 2.5 / 1.5]))
    assert pool.mean_length == pytest.approx(5 / 3)
    assert np.isnan(pool.similarity).all()


async def test_each_filter_holds_for_terms_and_for_vectors(store):
    ids = [
        *await add(store, 1, "cache"),
        *await add(store, 2, "cache", project=2, session=2),
        *await add(store, 3, "cache", category=Category.SEGMENT, session=3),
        *await add(store, 4, "cache warm", session=4, at=50.0),
    ]
    await embed(store, "model", ids, AXES)
    for scope, expected in [
        ({}, ids),
        ({"projects": (2,)}, ids[1:2]),
        ({"projects": ()}, []),
        ({"sessions": (1, 2)}, ids[:2]),
        ({"categories": (Category.SEGMENT,)}, ids[2:3]),
        ({"since": 50.0}, ids[3:]),
        ({"until": 49.0}, ids[:3]),
        ({"required_terms": ("cache", "warm")}, ids[3:]),
    ]:
        assert await found(store, terms=("cache",), **scope) == expected, scope
        assert await found(store, vector=AXES[0], model="model", **scope) == expected, scope


async def test_neighbours_come_from_the_same_session(store):
    ids = await add(store, 1, "a", "b", "c", "cache", "d")
    await add(store, 2, "e", "f", "g", "h", "i", session=2)
    assert await found(store, terms=("cache",), reach=2) == ids[1:]


async def test_vectors_of_two_models_are_kept_apart(store):
    ids = await add(store, 1, "a", "b", "c", "d")
    await embed(store, "old", ids[:1], np.eye(1, 8, dtype="f"))
    await embed(store, "new", ids[1:3], np.array([[0.6, 0.8, 0, 0], [0, 1, 0, 0]], "f"))
    assert await found(store, vector=AXES[0], model="new") == ids[1:3]
    pool = await store.search(Probe(terms=("a",), vector=AXES[0], model="new"))
    assert dict(zip(pool.ids, pool.similarity, strict=True)) == pytest.approx(
        {ids[0]: np.nan, ids[1]: 0.6, ids[2]: 0}, abs=0.01, nan_ok=True
    )
    assert sorted(await store.read.passages.unembedded("new", 10)) == [ids[0], ids[3]]
    async with store.write() as tables:
        await tables.passages.remove("turn", [1])
    assert await found(store, terms=("a",), vector=AXES[0], model="new") == []


async def test_a_write_is_unseen_until_it_ends_and_undone_if_it_raises(store):
    with suppress(KeyError):
        async with store.write() as tables:
            project = await tables.projects.ensure("shop")
            cuts = [Cut(0, 1, ("cache",), embed=True)]
            await tables.passages.add([Indexed(Ref("turn", 1), Category.USER, cuts, 1, 1, 0.0)])
            assert await tables.projects.find("shop") == project
            assert await store.read.projects.find("shop") is None
            raise KeyError
    assert await store.read.projects.find("shop") is None
    assert await found(store, terms=("cache",)) == []


async def test_writes_take_turns(store):
    async def spend():
        async with store.write() as tables:
            return await tables.spend.on_day(0) < 3 and await tables.spend.reserve(0, 1, 100)

    assert sum(await asyncio.gather(*(spend() for _ in range(10)))) == 3


async def test_the_gateway_gets_back_its_edits_and_marks(store):
    anchors = [0, -(2**63), 2**63 - 1]
    async with store.write() as tables:
        await tables.sessions.add((await tables.projects.ensure("shop")).id, "pi", "s1", None)
        await tables.edits.save("talk", StoredEdit("injection", 1, anchors[1], "old"), 5)
        await tables.edits.save("talk", StoredEdit("injection", 1, anchors[1], "new"), 6)
        await tables.edits.save("talk", StoredEdit("injection", 2, 99, "another branch"), 6)
        await tables.edits.save("talk", StoredEdit("cut", 2, anchors[2], "cut"), 7)
        await tables.marks.add(1, anchors, 4)
        await tables.edits.expire(7)
    assert await store.read.edits.on("talk", anchors) == ({1: "new"}, "cut")
    assert await store.read.marks.find([5, anchors[1]]) == ("shop", "s1", 4)
    async with store.write() as tables:
        await tables.edits.expire(8)
    assert await store.read.edits.on("talk", anchors) == ({}, None)


async def test_a_failing_item_is_set_aside_until_it_is_retried(store, tmp_path):
    async def shown_by_status():
        async with serve(tmp_path, mode="read") as app:
            return (await app.call("status")).workers

    item = Item("memory", 1)
    order = list(await shown_by_status())
    async with store.write() as tables:
        assert [await tables.workers.fail("encoding", item, "odd", 2) for _ in "ab"] == [1, 2]
    workers = await shown_by_status()
    assert (workers["encoding"].set_aside, list(workers)) == (1, order)
    async with store.write() as tables:
        assert await tables.workers.retry("encoding") == [item]


async def test_any_text_is_kept_and_found(app):
    texts = {
        "счёт": "Счёт отправлен вчера",
        "請求書": "請求書を送りました",
        "فاتورة": "تم إرسال فاتورة",
        "चालान": "चालान भेज दिया",
        "o'brien & !(x:*) | \\": "ask O'Brien: 100% of %(name)s \\ :limit",
        "zebra": "🦓 zebra " + "9f" * 3000,
    }
    await app.add(*(turn(n, text, session=f"s{n}") for n, text in enumerate(texts.values())))
    assert await app.rows("turn", "text") == list(texts.values())
    for n, query in enumerate(texts):
        assert (await app.recall(query))[0].source_id == str(n), query


async def test_a_nul_stops_neither_a_write_nor_a_search(app):
    await app.add(turn("a\0b", "the walrus\0 log", session="s\0", speaker="x\0"))
    await app.remember("the otter\0 sleeps")
    assert "walrus" in (await app.recall("walrus\0"))[0].text
    assert "otter" in (await app.recall("otter"))[0].text


async def test_the_last_moment_of_a_day_is_counted_in_it(store, tmp_path):
    async with serve(tmp_path, mode="write") as app:
        await app.add(turn(1, "late", at=20_000 * DAY - 0.25), turn(2, "early", at=20_000 * DAY))
    late, early = 20_000 * DAY - 0.25, 20_000 * DAY
    assert await store.read.projects.growth(None) == [(late, late, 1, 0), (early, early, 1, 0)]


async def test_reindexing_a_sound_store_corrects_nothing(app):
    await app.add(turn(1, "the ledger job reads table t7"))
    await app.remember("Invoices are kept in Oslo.")
    done = await app.call("reindex")
    assert (done.items, done.corrected, done.mended) == (2, 0, False)
    assert (await app.recall("ledger"))[0].id == "t1"


async def test_every_portable_statement_is_sound_on_postgres(postgres_url):
    faults = {}
    async with (
        open_postgres(postgres_url),
        await psycopg.AsyncConnection.connect(postgres_url, autocommit=True) as db,
    ):
        for name in load_statements("memoryd.store"):
            try:
                await db.execute("EXPLAIN " + re.sub(r"%\(\w+\)s", "NULL", STATEMENTS[name]), {})
            except psycopg.Error as error:
                faults[name] = str(error)
    assert faults == {}
