"""Search over an in-memory index. It is derived, and catches up with the file at each search.

All of this runs on one thread, with a read-only connection of its own.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memoryd.store.search import (
    Flags,
    Floats,
    Ints,
    Pool,
    Probe,
    inverse_frequency,
    length_factor,
)
from memoryd.store.sqlite.catalogue import NONE, Catalogue
from memoryd.store.sqlite.columns import largest
from memoryd.store.sqlite.connection import STATEMENTS, read_only_uri
from memoryd.store.sqlite.postings import Postings
from memoryd.store.sqlite.vectors import Vectors

ROWS_AT_ONCE = 4096


class Index:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._reset()

    def _reset(self) -> None:
        self._catalogue = Catalogue()
        self._postings = Postings(self._catalogue)
        self._vectors: Vectors | None = None
        self._model = ""
        self._passages_to = self._vectors_to = self._changes_to = 0

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def search(self, probe: Probe) -> Pool:
        if self._db is None:
            self._db = sqlite3.connect(read_only_uri(self._path), uri=True, isolation_level=None)
        db = self._db
        db.execute("BEGIN")  # One snapshot for the catalogue, the vectors and the postings.
        try:
            self._catch_up(db, probe.model)
            postings = [self._postings.slots(db, term) for term in probe.terms]
            required = [self._postings.slots(db, term) for term in probe.required_terms]
        except BaseException:
            self._reset()  # It may be half updated.
            raise
        finally:
            db.rollback()
        return self._pool(probe, postings, required)

    def _catch_up(self, db: sqlite3.Connection, model: str) -> None:
        catalogue = self._catalogue
        [(passages, vectors, changes)] = db.execute(STATEMENTS["index.marks"])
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
        if model and vectors > self._vectors_to:
            for rows in _read(db, "index.vectors", after=self._vectors_to, model=model):
                self._add_vectors(rows)
            self._vectors_to = vectors

    def _add_vectors(self, rows: list[Any]) -> None:
        ids, blobs = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(blobs), np.int8).reshape(len(rows), -1)
        if self._vectors is None:
            self._vectors = Vectors(matrix.shape[1])
        slots = self._catalogue.slots(np.array(ids))
        self._catalogue.vector_rows.values[slots] = self._vectors.add(slots, matrix)

    def _pool(self, probe: Probe, postings: list[Ints], required: list[Ints]) -> Pool:
        catalogue = self._catalogue
        in_projects = catalogue.in_projects(probe.projects)
        in_scope = catalogue.narrow(in_projects, probe)
        for slots in required:
            holding = np.zeros_like(in_scope)
            holding[slots] = True
            in_scope = in_scope & holding
        total = int(np.count_nonzero(in_projects))
        mean_length = float(catalogue.lengths.values.sum(where=in_projects)) / max(total, 1)
        postings = [slots[in_projects[slots]] for slots in postings]
        idf = inverse_frequency(np.array([len(slots) for slots in postings], np.int64), total)

        found = self._by_terms(postings, idf, in_scope, mean_length, probe.size)
        if probe.vector is not None and self._vectors:
            nearest = self._vectors.nearest(probe.vector, in_scope, probe.size)
            found = np.concatenate([found, nearest])
        slots = catalogue.with_neighbours(found, probe.reach)
        slots = slots[in_scope[slots]]
        return Pool(
            ids=catalogue.ids.values[slots],
            item_ids=catalogue.item_ids.values[slots],
            categories=catalogue.categories.values[slots].astype(np.int64),
            sessions=catalogue.sessions.values[slots].astype(np.int64),
            positions=catalogue.positions.values[slots].astype(np.int64),
            speakers=catalogue.speakers.values[slots].astype(np.int64),
            at=catalogue.at.values[slots],
            lengths=catalogue.lengths.values[slots].astype(np.int64),
            similarity=self._similarity(probe.vector, slots),
            matches=_matches(slots, postings),
            idf=idf,
            speaker_names=catalogue.speaker_names,
            mean_length=mean_length,
        )

    def _by_terms(
        self, postings: list[Ints], idf: Floats, in_scope: Flags, mean_length: float, size: int
    ) -> Ints:
        sums = np.zeros(len(in_scope), np.float32)
        for slots, weight in zip(postings, idf, strict=True):
            sums[slots] += weight
        holding = np.flatnonzero((sums > 0) & in_scope)
        scores = sums[holding] * length_factor(self._catalogue.lengths.values[holding], mean_length)
        return holding[largest(scores, size)]

    def _similarity(self, vector: Floats | None, slots: Ints) -> Floats:
        similarity = np.full(len(slots), np.nan, np.float32)
        if vector is not None and self._vectors:
            rows = self._catalogue.vector_rows.values[slots]
            similarity[rows != NONE] = self._vectors.cosines(vector, rows[rows != NONE])
        return similarity


def _matches(slots: Ints, postings: list[Ints]) -> Flags:
    matches = np.zeros((len(slots), len(postings)), np.bool_)
    for column, holding in enumerate(postings):
        if len(holding):
            matches[:, column] = holding.take(holding.searchsorted(slots), mode="clip") == slots
    return matches


def _read(db: sqlite3.Connection, statement: str, **parameters: object) -> Iterator[list[Any]]:
    cursor = db.execute(STATEMENTS[statement], parameters)
    while rows := cursor.fetchmany(ROWS_AT_ONCE):
        yield rows
