"""One model's vectors in memory: a byte for each dimension, and a bit for its sign.

A small set is compared exactly. A large one is first cut to a shortlist by Hamming distance.
"""

from dataclasses import dataclass
from typing import Any

import numkong
import numpy as np
from numpy.typing import DTypeLike, NDArray

from memoryd.store.search import Flags, Floats, Ints

_ROUNDS = 3

Bytes = NDArray[np.int8]
Words = NDArray[np.uint64]

EXACT_UP_TO = 4000
_ROWS_IN_CACHE = 32_768
_SAMPLE_STEP = 13
_WEAK_SHARE = 0.4


class Column:
    def __init__(self, dtype: DTypeLike, width: int | None = None) -> None:
        self._buffer: NDArray[Any] = np.empty((0, width) if width else 0, dtype)
        self.values = self._buffer

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, values: NDArray[Any]) -> None:
        start, stop = len(self), len(self) + len(values)
        if stop > len(self._buffer):
            # Spare capacity takes no memory until it is written to.
            self._buffer = np.empty((2 * stop, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer[:start] = self.values
        self._buffer[start:stop] = values
        self.values = self._buffer[:stop]


def best(scores: NDArray[Any], count: int) -> NDArray[np.int64]:
    """The indexes of the `count` highest scores, unordered, and of more if there are many ties.

    Copies of one text score the same, and a thousand of them must not crowd out other results.
    """
    indexes = np.arange(len(scores))
    found: list[NDArray[np.int64]] = []
    for _ in range(_ROUNDS):
        if len(indexes) <= count:
            return np.concatenate([*found, indexes])
        top = np.argpartition(scores, -count)[-count:]
        worst = scores[top[0]]
        equal = scores == worst
        if np.count_nonzero(equal) <= count // 2:
            return np.concatenate([*found, indexes[top]])
        ahead = indexes[scores > worst]
        found += [ahead, indexes[equal][len(ahead) - count :]]  # Ties go to the newest.
        indexes, scores, count = indexes[scores < worst], scores[scores < worst], count // 2 + 1
    return np.concatenate(found)


def quantise(vector: Floats) -> Bytes:
    """Only the direction matters, so each vector is scaled to use the whole range."""
    scaled: Floats = np.rint(vector * (127 / max(float(np.abs(vector).max()), 1e-12)))
    return scaled.astype(np.int8)


@dataclass(frozen=True)
class Subset:
    """The vectors within a scope, laid out for scanning."""

    size: int
    rows: Ints | None
    """The row that each index in `signs` stands for. None if they are the same."""
    signs: list[Words]
    outside: Ints
    """Indexes in `signs` that are out of scope."""


class Vectors:
    def __init__(self, dimensions: int) -> None:
        self._matrix = Column(np.int8, dimensions)
        self._scales = Column(np.float32)
        self._slots = Column(np.int64)
        # A column for each 64 dimensions, so that counting bits runs along contiguous memory.
        self._signs = [Column(np.uint64) for _ in range(-(-dimensions // 64))]

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, slots: Ints, matrix: Bytes) -> Ints:
        """Add a vector for each of the passages in `slots`, and return their rows."""
        rows = np.arange(len(self), len(self) + len(slots))
        self._matrix.extend(matrix)
        self._scales.extend(1 / np.maximum(np.linalg.norm(matrix.astype(np.float32), axis=1), 1))
        self._slots.extend(slots)
        for column, words in zip(self._signs, _signs(matrix > 0).T, strict=True):
            column.extend(words)
        return rows

    def subset(self, in_scope: Flags) -> Subset:
        wanted = in_scope[self._slots.values]
        size = int(np.count_nonzero(wanted))
        if size > max(len(self) * 0.8, EXACT_UP_TO):  # Not worth a copy.
            return Subset(size, None, [c.values for c in self._signs], np.flatnonzero(~wanted))
        rows = np.flatnonzero(wanted)
        signs = [column.values[rows] for column in self._signs] if size > EXACT_UP_TO else []
        return Subset(size, rows, signs, rows[:0])

    def nearest(self, vector: Floats, subset: Subset, count: int) -> Ints:
        """The slots of the `count` nearest passages."""
        rows = _shortlist(vector, subset, count) if subset.signs else subset.rows
        assert rows is not None
        slots: Ints = self._slots.values[rows[best(self.cosines(vector, rows), count)]]
        return slots

    def take(self, rows: Ints) -> Bytes:
        return self._matrix.values.take(rows, axis=0)

    def cosines(self, vector: Floats, rows: Ints, taken: Bytes | None = None) -> Floats:
        """`taken` is the rows' vectors, if the caller has them."""
        if not len(rows):
            return np.empty(0, np.float32)
        query = quantise(vector)
        dots = np.asarray(
            numkong.dot(self.take(rows) if taken is None else taken, query), np.float32
        )
        norm = max(float(np.linalg.norm(query.astype(np.float32))), 1)
        cosines: Floats = dots.reshape(-1) * self._scales.values[rows] / norm
        return cosines


def _signs(positive: Flags) -> Words:
    packed = np.packbits(positive, axis=1)
    words = np.zeros((len(packed), -(-packed.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def _shortlist(vector: Floats, subset: Subset, count: int) -> Ints:
    """The rows whose signs differ least from the vector's."""
    # Only the strongest dimensions vote: where the query is near 0, its sign is mere noise.
    strength = np.abs(vector)
    strong = strength >= np.sort(strength)[int(len(vector) * _WEAK_SHARE)]
    query, voting = _signs(np.stack([vector > 0, strong]))
    kind = np.uint8 if int(np.bitwise_count(voting).sum()) < 255 else np.uint16
    distances: NDArray[Any] = np.zeros(len(subset.signs[0]), kind)
    scratch = np.empty(_ROWS_IN_CACHE, np.uint64)
    for start in range(0, len(distances), _ROWS_IN_CACHE):
        block = distances[start : start + _ROWS_IN_CACHE]
        differing = scratch[: len(block)]
        for signs, word, mask in zip(subset.signs, query, voting, strict=True):
            np.bitwise_xor(signs[start : start + _ROWS_IN_CACHE], word, out=differing)
            differing &= mask
            block += np.bitwise_count(differing)
    farthest = np.iinfo(kind).max
    distances[subset.outside] = farthest
    # The cut is read off a sample, which costs far less than sorting.
    length = max(12 * count, int(5 * subset.size**0.5))
    within = np.cumsum(np.bincount(distances[::_SAMPLE_STEP]))
    cut = min(int(np.searchsorted(within, length / _SAMPLE_STEP)), farthest - 1)
    places = np.flatnonzero(distances <= cut)
    return places if subset.rows is None else subset.rows[places]
