"""Search over an in-memory index, which reads the database's changes before each search.

All of this runs on one thread, with a read-only connection of its own.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from memoryd.store.search import Flags, Floats, Ints, Pool, Probe, inverse_frequency, length_factor
from memoryd.store.sqlite.connection import STATEMENTS, read_only_uri
from memoryd.store.sqlite.index.catalogue import NONE, Catalogue
from memoryd.store.sqlite.index.vectors import Bytes, Subset, Vectors, best

MAX_SCOPES = 12
MAX_POSTINGS = 4_000_000
_TERM_OVERHEAD = 32  # The memory that a cache entry itself takes, counted in postings.

BATCH_ROWS = 4096
MAX_CANDIDATES = 15_000
_LOOKUP_COST = 12  # One binary search takes as long as reading this many postings.


class Postings:
    """The slots of the passages that contain each term, read from FTS5."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        # For each term: its slots, and the id of the last passage that they cover.
        self._cache: LRUCache[str, tuple[Ints, int]] = LRUCache(
            MAX_POSTINGS, getsizeof=lambda entry: len(entry[0]) + _TERM_OVERHEAD
        )

    def slots(self, db: sqlite3.Connection, term: str) -> Ints:
        """In ascending order. They may include passages that have since been removed."""
        newest = int(self._catalogue.ids.values[-1]) if len(self._catalogue) else 0
        slots, read_to = self._cache.get(term) or (np.empty(0, np.int64), 0)
        if read_to < newest:
            query = {"term": f'"{term}"', "after": read_to}
            [(ids,)] = db.execute(STATEMENTS["index.postings"], query)
            if ids:
                added = self._catalogue.slots(np.fromstring(ids, np.int64, sep=" "))
                slots = np.concatenate([slots, added])
            with suppress(ValueError):  # The entry is larger than the whole cache.
                self._cache[term] = slots, newest
        return slots


@dataclass
class Scope:
    in_projects: Flags
    total: int
    """How many passages the projects hold. Term statistics are theirs, whatever the filters."""
    mean_length: float
    passages: Flags
    all_vectors: Vectors | None

    @cached_property
    def vectors(self) -> Subset | None:
        return self.all_vectors.subset(self.passages) if self.all_vectors else None


class Scopes:
    """The passages that pass each probe's filters. Finding them takes a scan of them all."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cache: LRUCache[object, Scope] = LRUCache(MAX_SCOPES)

    def clear(self) -> None:
        self._cache.clear()

    def of(self, probe: Probe, required: list[Ints], vectors: Vectors | None) -> Scope:
        filters = (probe.sessions, probe.categories, probe.since, probe.until, probe.required_terms)
        key = (probe.projects, *filters)
        if (scope := self._cache.get(key)) is None:
            scope = self._cache[key] = self._find(probe, required, vectors)
        return scope

    def _find(self, probe: Probe, required: list[Ints], vectors: Vectors | None) -> Scope:
        catalogue = self._catalogue
        in_projects = catalogue.in_projects(probe.projects)
        passages = catalogue.narrow(in_projects, probe)
        for slots in required:
            holding = np.zeros_like(passages)
            holding[slots] = True
            passages = passages & holding
        total = int(np.count_nonzero(in_projects))
        mean_length = float((catalogue.lengths.values * in_projects).sum()) / max(total, 1)
        return Scope(in_projects, total, mean_length, passages, vectors)


class Matched(NamedTuple):
    """The result of the keyword half of a search."""

    query: tuple[tuple[str, ...], int]
    scope: Scope
    postings: list[Ints]
    idf: Floats
    best: Ints


class Index:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._reset()

    def _reset(self) -> None:
        self._catalogue = Catalogue()
        self._postings = Postings(self._catalogue)
        self._scopes = Scopes(self._catalogue)
        self._sums = np.zeros(0, np.float32)
        self._vectors: Vectors | None = None
        self._matched: Matched | None = None
        self._model = ""
        self._passages_to = self._vectors_to = self._changes_to = 0  # The last rows read.

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def search(self, probe: Probe) -> Pool:
        return self._pool(probe, self.match(probe))

    def match(self, probe: Probe) -> Matched:
        """Do the keyword half of a search. The result is cached, so this can be run in advance."""
        if self._db is None:
            self._db = sqlite3.connect(read_only_uri(self._path), uri=True, isolation_level=None)
        db = self._db
        db.execute("BEGIN")  # One snapshot for the catalogue, the vectors and the postings.
        try:
            self._catch_up(db, probe.model)
            required = [self._postings.slots(db, term) for term in probe.required_terms]
            scope = self._scopes.of(probe, required, self._vectors)
            last = self._matched
            if not (last and last.scope is scope and last.query == (probe.terms, probe.size)):
                last = self._matched = self._match(db, probe, scope)
            return last
        except BaseException:
            self._reset()  # It may be half updated.
            raise
        finally:
            db.rollback()

    def _match(self, db: sqlite3.Connection, probe: Probe, scope: Scope) -> Matched:
        postings = [self._postings.slots(db, term) for term in probe.terms]
        if scope.total < len(self._catalogue):
            postings = [slots[scope.in_projects.take(slots)] for slots in postings]
        idf = inverse_frequency(np.array([len(slots) for slots in postings], np.int64), scope.total)
        found = self._by_terms(postings, idf, scope, probe.size)
        return Matched((probe.terms, probe.size), scope, postings, idf, found)

    def _catch_up(self, db: sqlite3.Connection, model: str) -> None:
        catalogue = self._catalogue
        [(passages, vectors, changes)] = db.execute(STATEMENTS["index.marks"])
        if changes > self._changes_to or passages > self._passages_to:
            self._scopes.clear()
        if changes > self._changes_to and len(catalogue):
            for rows in _read(db, "index.changes", after=self._changes_to):
                catalogue.move(*np.array(rows).T)
        if passages > self._passages_to:
            for rows in _read(db, "index.passages", after=self._passages_to):
                catalogue.add(rows)
        self._changes_to = max(changes, self._changes_to)
        self._passages_to = max(passages, self._passages_to)

        if model and model != self._model:
            self._model, self._vectors, self._vectors_to = model, None, 0
            catalogue.vector_rows.values[:] = NONE
            self._scopes.clear()
        if model and vectors > self._vectors_to:
            for rows in _read(db, "index.vectors", after=self._vectors_to, model=model):
                self._add_vectors(rows)
            self._vectors_to = vectors
            self._scopes.clear()

    def _add_vectors(self, rows: list[Any]) -> None:
        ids, blobs = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(blobs), np.int8).reshape(len(rows), -1)
        if self._vectors is None:
            self._vectors = Vectors(matrix.shape[1])
        slots = self._catalogue.slots(np.array(ids))
        self._catalogue.vector_rows.values[slots] = self._vectors.add(slots, matrix)

    def _pool(self, probe: Probe, matched: Matched) -> Pool:
        catalogue = self._catalogue
        _, scope, postings, idf, found = matched
        if probe.vector is not None and self._vectors and scope.vectors:
            nearest = self._vectors.nearest(probe.vector, scope.vectors, probe.size)
            found = np.concatenate([found, nearest])
        slots = catalogue.with_neighbours(found, probe.reach)
        slots = slots[scope.passages[slots]]
        similarity, vectors = self._compare(probe.vector, slots)
        return Pool(
            ids=catalogue.ids.values[slots],
            item_ids=catalogue.item_ids.values[slots],
            categories=catalogue.categories.values[slots].astype(np.int64),
            sessions=catalogue.sessions.values[slots].astype(np.int64),
            positions=catalogue.positions.values[slots].astype(np.int64),
            speakers=catalogue.speakers.values[slots].astype(np.int64),
            at=catalogue.at.values[slots],
            lengths=catalogue.lengths.values[slots].astype(np.int64),
            similarity=similarity,
            matches=_matches(slots, postings),
            idf=idf,
            speaker_names=list(catalogue.speaker_numbers),
            mean_length=scope.mean_length,
            vector=probe.vector,
            vectors=vectors if probe.with_vectors else None,
        )

    def _by_terms(self, postings: list[Ints], idf: Floats, scope: Scope, size: int) -> Ints:
        """The best by BM25 among the passages that hold one of the rarer terms."""
        if len(self._sums) < len(self._catalogue):
            self._sums = np.zeros(2 * len(self._catalogue), np.float32)
        sums = self._sums
        rarest_first = np.argsort(-idf, kind="stable")
        candidates = np.empty(0, np.int64)
        try:
            for term in rarest_first:
                slots = postings[term]
                if len(candidates) < size or len(candidates) + len(slots) <= MAX_CANDIDATES:
                    before = sums.take(slots)
                    new = slots[before == 0]
                    sums[slots] = before + idf[term]
                    candidates = np.concatenate([candidates, new[scope.passages.take(new)]])
                elif len(slots) > _LOOKUP_COST * len(candidates):
                    sums[candidates[_contains(slots, candidates)]] += idf[term]
                else:
                    sums[slots[sums.take(slots) > 0]] += idf[term]
            candidates.sort()
            lengths = self._catalogue.lengths.values.take(candidates)
            return candidates[
                best(sums.take(candidates) * length_factor(lengths, scope.mean_length), size)
            ]
        finally:
            sums[: len(self._catalogue)] = 0

    def _compare(self, vector: Floats | None, slots: Ints) -> tuple[Floats, Bytes | None]:
        """Return each passage's cosine to the vector, and its own vector."""
        if vector is None or not self._vectors:
            return np.full(len(slots), np.nan, np.float32), None
        rows = self._catalogue.vector_rows.values[slots]
        vectors = self._vectors.take(rows)
        similarity = self._vectors.cosines(vector, rows, vectors)
        similarity[rows == NONE], vectors[rows == NONE] = np.nan, 0
        return similarity, vectors


def _matches(slots: Ints, postings: list[Ints]) -> Flags:
    matches = np.zeros((len(slots), len(postings)), np.bool_)
    for column, of_term in enumerate(postings):
        if len(of_term):
            matches[:, column] = _contains(of_term, slots)
    return matches


def _contains(postings: Ints, slots: Ints) -> Flags:
    found: Flags = postings.take(postings.searchsorted(slots), mode="clip") == slots
    return found


def _read(db: sqlite3.Connection, statement: str, **parameters: object) -> Iterator[list[Any]]:
    cursor = db.execute(STATEMENTS[statement], parameters)
    while rows := cursor.fetchmany(BATCH_ROWS):
        yield rows
