"""What the index caches between searches: posting lists, and the results of filters."""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from memoryd.store.search import Flags, Ints, Probe
from memoryd.store.sqlite.connection import STATEMENTS
from memoryd.store.sqlite.index.catalogue import Catalogue
from memoryd.store.sqlite.index.vectors import Subset, Vectors

MAX_SCOPES = 12
MAX_POSTINGS = 4_000_000
_TERM_OVERHEAD = 32  # The memory that a cache entry itself takes, counted in postings.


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
