"""One model's vectors in memory, at a byte for each dimension."""

import numkong
import numpy as np
from numpy.typing import NDArray

from memoryd.store.search import Flags, Floats, Ints
from memoryd.store.sqlite.columns import Column, largest

Bytes = NDArray[np.int8]


def quantise(vector: Floats) -> Bytes:
    """Only the direction matters, so each vector is scaled to use the whole range."""
    scaled: Floats = np.rint(vector * (127 / max(float(np.abs(vector).max()), 1e-12)))
    return scaled.astype(np.int8)


class Vectors:
    def __init__(self, dimensions: int) -> None:
        self._matrix = Column(np.int8, dimensions)
        self._scales = Column(np.float32)
        self._slots = Column(np.int64)

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, slots: Ints, matrix: Bytes) -> Ints:
        """Add a vector for each of the passages in `slots`, and return their rows."""
        rows = np.arange(len(self), len(self) + len(slots))
        self._matrix.extend(matrix)
        self._scales.extend(1 / np.maximum(np.linalg.norm(matrix.astype(np.float32), axis=1), 1))
        self._slots.extend(slots)
        return rows

    def nearest(self, vector: Floats, in_scope: Flags, count: int) -> Ints:
        """The slots of the `count` nearest passages among those in scope."""
        wanted = in_scope[self._slots.values]
        rows = np.flatnonzero(wanted)
        if len(rows) * 4 < len(self):
            scores = self.cosines(vector, rows)
        else:  # Reading all in order is faster than picking most of it out.
            scores = self.cosines(vector, slice(None))[rows]
        slots: Ints = self._slots.values[rows[largest(scores, count)]]
        return slots

    def cosines(self, vector: Floats, rows: Ints | slice) -> Floats:
        matrix = self._matrix.values[rows]
        if not len(matrix):
            return np.empty(0, np.float32)
        query = quantise(vector)
        dots = np.asarray(numkong.dot(matrix, query), np.float32).reshape(-1)
        norm = max(float(np.linalg.norm(query.astype(np.float32))), 1)
        cosines: Floats = dots * self._scales.values[rows] / norm
        return cosines
