"""The passages that hold each term, read from FTS5 and kept while they are in use."""

import sqlite3
from collections import OrderedDict

import numpy as np

from memoryd.store.search import Ints
from memoryd.store.sqlite.connection import STATEMENTS
from memoryd.store.sqlite.index.catalogue import Catalogue

MOST_KEPT = 4_000_000  # postings
_ENTRY_COST = 32  # What keeping a term costs besides, in postings.


class Postings:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        # Each term's slots, and the last passage id that was looked at for it.
        self._kept: OrderedDict[str, tuple[Ints, int]] = OrderedDict()
        self._size = 0

    def slots(self, db: sqlite3.Connection, term: str) -> Ints:
        """Ascending. They may include passages that have since been removed."""
        newest = int(self._catalogue.ids.values[-1]) if len(self._catalogue) else 0
        if term not in self._kept:
            self._size += _ENTRY_COST
        slots, read_to = self._kept.pop(term, (np.empty(0, np.int64), 0))
        if read_to < newest:
            asked = {"term": f'"{term}"', "after": read_to}
            [(ids,)] = db.execute(STATEMENTS["index.postings"], asked)
            if ids:
                added = self._catalogue.slots(np.fromstring(ids, np.int64, sep=" "))
                slots = np.concatenate([slots, added])
                self._size += len(added)
        self._kept[term] = slots, newest
        while self._size > MOST_KEPT:
            _, (oldest, _) = self._kept.popitem(last=False)
            self._size -= len(oldest) + _ENTRY_COST
        return slots
