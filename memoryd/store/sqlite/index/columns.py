"""NumPy helpers: an array that can be appended to, and top-k selection."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ROUNDS = 3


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
