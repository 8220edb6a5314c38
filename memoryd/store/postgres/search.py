"""Search by PostgreSQL's full-text index and pgvector."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from cachetools import TTLCache

from memoryd.store.postgres.connection import PostgresConnection
from memoryd.store.search import BM25_B, BM25_K1, Floats, Ints, Pool, Probe, inverse_frequency
from memoryd.store.sql import Row

EXACT_UP_TO = 15_000
MAX_CANDIDATES = 4000
# Term statistics take a scan to count and change slowly in a large scope, so those are cached.
CACHE_FROM_PASSAGES = 5000
CACHE_SECONDS = 60
CACHE_SIZE = 100


@dataclass
class _Statistics:
    total: int
    mean_length: float
    frequencies: dict[str, int] = field(default_factory=dict)


class Search:
    def __init__(self, db: PostgresConnection) -> None:
        self._db = db
        self._cache: TTLCache[object, _Statistics] = TTLCache(CACHE_SIZE, CACHE_SECONDS)

    async def __call__(self, probe: Probe) -> Pool:
        scope, terms = _scope(probe), [_lexeme(term) for term in probe.terms]
        statistics = await self._statistics(probe, scope)
        (idf, matching), nearest = await asyncio.gather(
            self._by_terms(terms, scope, statistics), self._nearest(probe, scope, statistics)
        )
        ids = [row["id"] for row in (*matching, *nearest)]
        rows = await self._db.run("search.pool", ids=ids, terms=terms, reach=probe.reach, **scope)
        return _pool(rows, idf, statistics.mean_length, probe)

    async def _statistics(self, probe: Probe, scope: dict[str, Any]) -> _Statistics:
        if cached := self._cache.get(probe.projects):
            return cached
        [row] = await self._db.run("search.size", **scope)
        statistics = _Statistics(row["total"], row["mean_length"])
        if statistics.total >= CACHE_FROM_PASSAGES:
            self._cache[probe.projects] = statistics
        return statistics

    async def _by_terms(
        self, terms: list[str], scope: dict[str, Any], statistics: _Statistics
    ) -> tuple[Floats, Sequence[Row]]:
        """The best by BM25 among the passages that hold one of the rarer terms."""
        if unknown := [term for term in terms if term not in statistics.frequencies]:
            counted = await self._db.run("search.frequencies", terms=unknown, **scope)
            statistics.frequencies |= {row["term"]: row["count"] for row in counted}
        counts = np.array([statistics.frequencies[term] for term in terms], np.int64)
        idf = inverse_frequency(counts, statistics.total)
        rare, postings = [], 0
        for n in np.argsort(counts, kind="stable"):
            if postings < scope["size"] or postings + counts[n] <= MAX_CANDIDATES:
                rare.append(terms[n])
                postings += counts[n]
        if not rare:
            return idf, []
        ranking = partial(
            self._db.run,
            "search.by_terms",
            terms=terms,
            idf=idf.tolist(),
            constant=1 + BM25_K1 * (1 - BM25_B),
            per_term=BM25_K1 * BM25_B / max(statistics.mean_length, 1),
            **scope,
        )
        rows = await ranking(any_of=" | ".join(rare))
        # The counts are of whole projects. A filter may leave few passages with a rare term.
        if len(rows) < scope["size"] and len(rare) < len(terms):
            rows = await ranking(any_of=" | ".join(terms))
        return idf, rows

    async def _nearest(
        self, probe: Probe, scope: dict[str, Any], statistics: _Statistics
    ) -> Sequence[Row]:
        if probe.vector is None:
            return []
        # The HNSW index is slow to find the few passages that a narrow filter leaves.
        if statistics.total > EXACT_UP_TO and not (probe.sessions or probe.required_terms):
            rows = await self._db.run("search.nearest", **scope)
            # An HNSW scan can stop early with too few rows. The exact search then takes over.
            if len(rows) == probe.size:
                return rows
        return await self._db.run("search.nearest_exactly", **scope)


def _lexeme(term: str) -> str:
    return f"'{term}'"  # A term holds neither quotes nor backslashes.


def _scope(probe: Probe) -> dict[str, Any]:
    return {
        "everywhere": probe.projects is None,
        "projects": probe.projects or (),
        "any_session": probe.sessions is None,
        "sessions": probe.sessions or (),
        "any_category": probe.categories is None,
        "categories": [int(category) for category in probe.categories or ()],
        "since": -math.inf if probe.since is None else float(probe.since),
        "until": math.inf if probe.until is None else float(probe.until),
        "required": " & ".join(map(_lexeme, probe.required_terms)),
        "model": probe.model,
        "vector": probe.vector,
        "with_vectors": probe.with_vectors and probe.vector is not None,
        "size": probe.size,
    }


def _pool(rows: Sequence[Row], idf: Floats, mean_length: float, probe: Probe) -> Pool:
    def column(name: str) -> Ints:
        return np.array([row[name] for row in rows], np.int64)

    speakers = {"": 0}
    numbers = [speakers.setdefault(row["speaker"], len(speakers)) for row in rows]
    return Pool(
        ids=column("id"),
        item_ids=column("item_id"),
        categories=column("category"),
        sessions=column("session_id"),
        positions=column("position"),
        speakers=np.array(numbers, np.int64),
        at=np.array([row["at"] for row in rows], np.float64),
        lengths=column("length"),
        similarity=np.array([row["similarity"] for row in rows], np.float32),  # None becomes NaN.
        matches=np.array([row["matches"] for row in rows], np.bool_).reshape(len(rows), len(idf)),
        idf=idf,
        speaker_names=list(speakers),
        mean_length=mean_length,
        vector=probe.vector,
        vectors=_vectors(rows, probe),
    )


def _vectors(rows: Sequence[Row], probe: Probe) -> Floats | None:
    if probe.vector is None or not probe.with_vectors:
        return None
    vectors = np.zeros((len(rows), len(probe.vector)), np.float32)
    for n, row in enumerate(rows):
        if row["vector"]:  # Four bytes of header, then half-precision floats.
            vectors[n] = np.frombuffer(row["vector"], ">f2", offset=4)
    return vectors
