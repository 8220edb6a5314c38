"""The short cuts that search takes in a large PostgreSQL store, forced on a small one."""

from urllib.parse import quote

import numpy as np
import pytest

from memoryd.schemas.records import Category, Cut, Ref
from memoryd.store.postgres import search
from memoryd.store.postgres.store import open_postgres
from memoryd.store.search import Probe
from memoryd.store.tables.passages import Indexed

# With no sort to fall back on, the planner walks the graph, and the walk gives up early.
SHORT_WALKS = quote("-c enable_sort=off -c hnsw.max_scan_tuples=1")


@pytest.fixture
async def store(postgres_url):
    async with open_postgres(f"{postgres_url}?options={SHORT_WALKS}") as opened:
        yield opened


async def add(store, category, texts, matrix=()):
    cuts = [Cut(0, 1, tuple(text.split()), embed=True) for text in texts]
    async with store.write() as tables:
        await tables.passages.add([Indexed(Ref("turn", int(category)), category, cuts, 1, 1, 0.0)])
        ids = await tables.passages.of_items("turn", [int(category)])
        await tables.passages.set_vectors("model", dict(zip(ids, matrix, strict=False)))
    return ids


async def test_a_filter_finds_passages_that_hold_only_a_common_term(store, monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATES", 10)
    await add(store, Category.USER, ["rare"] * 8 + ["common"] * 20)
    wanted = await add(store, Category.ASSISTANT, ["common"])
    probe = Probe(terms=("rare", "common"), size=5, categories=(Category.ASSISTANT,))
    assert (await store.search(probe)).ids.tolist() == wanted


async def test_a_filter_finds_passages_that_the_graph_does_not_reach(store, monkeypatch):
    monkeypatch.setattr(search, "EXACT_UP_TO", 0)
    near = (1 + np.random.default_rng(0).normal(0, 0.3, (600, 16))).astype("f")
    await add(store, Category.USER, ["x"] * len(near), near)
    wanted = await add(store, Category.ASSISTANT, ["x"] * 3, -near)
    probe = Probe(vector=near[0], model="model", size=5, categories=(Category.ASSISTANT,))
    assert (await store.search(probe)).ids.tolist() == wanted
