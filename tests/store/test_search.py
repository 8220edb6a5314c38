import numpy as np
import pytest

from memoryd.schemas.records import Category, Cut, Ref
from memoryd.store.search import Probe
from memoryd.store.sqlite.index import search, vectors
from memoryd.store.sqlite.store import open_sqlite
from memoryd.store.tables.passages import Indexed


@pytest.fixture
async def store(tmp_path):
    async with open_sqlite(tmp_path / "memory.db", writes=True) as opened:
        yield opened


async def add(store, texts, matrix=(), project=1):
    """One passage for each text, whose words are its terms. Returns their ids."""
    cuts = [Cut(0, 1, tuple(text.split()), embed=False) for text in texts]
    items = [Indexed(Ref("turn", project), Category.USER, cuts, project, 1, 0.0, 1)]
    async with store.write() as tables:
        await tables.passages.add(items)
        ids = (await tables.passages.of_items("turn", [project]))[-len(texts) :]
        await tables.passages.set_vectors("model", dict(zip(ids, matrix, strict=False)))
    return np.array(ids)


@pytest.mark.parametrize("projects", [None, (2,)])
async def test_the_shortlist_keeps_what_an_exact_search_finds(store, monkeypatch, projects):
    monkeypatch.setattr(vectors, "EXACT_UP_TO", 100)
    random = np.random.default_rng(1)
    topics = random.normal(size=(200, 384))
    matrix = (topics[random.integers(200, size=6000)] + random.normal(size=(6000, 384))).astype("f")
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    ids = np.concatenate(
        [await add(store, ["x"] * 3000, m, n) for n, m in enumerate(np.split(matrix, 2), 1)]
    )
    start = 3000 if projects else 0
    for query in matrix[::600]:
        pool = await store.search(Probe(vector=query, model="model", size=20, projects=projects))
        exact = ids[start:][np.argsort(-(matrix[start:] @ query))[:10]]
        assert set(exact) <= set(pool.ids) <= set(ids[start:])


async def test_copies_of_one_text_do_not_shut_out_the_rest(store):
    ids = await add(store, ["clone failed because of a missing key", *["clone failed"] * 1000])
    pool = await store.search(Probe(terms=("clone", "failed"), size=20))
    assert ids[0] in pool.ids
    assert len(pool) < 50


async def test_a_common_term_still_counts_though_it_brings_no_candidates(store, monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATES", 10)
    ids = await add(store, ["rare common", *["rare other"] * 5, *["common other"] * 200])
    assert ids[0] in (await store.search(Probe(terms=("rare", "common"), size=1))).ids


async def test_a_kept_scope_follows_what_is_added_and_removed(store):
    probe = Probe(terms=("cache",), projects=(1,))
    for count in (1, 2):
        await add(store, ["cache"])
        assert len(await store.search(probe)) == count
    async with store.write() as tables:
        await tables.passages.remove("turn", [1])
    assert len(await store.search(probe)) == 0


async def test_terms_are_found_though_their_postings_do_not_fit_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_POSTINGS", 40)
    async with open_sqlite(tmp_path / "small.db", writes=True) as store:
        for batches in (1, 2, 3):
            await add(store, ["cache", "queue"] * 5)
            for term in ("cache", "queue", "queue"):
                assert len(await store.search(Probe(terms=(term,)))) == 5 * batches
