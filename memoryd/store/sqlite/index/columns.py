"""Arrays that grow at the end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ROUNDS = 3


class Column:
    def __init__(self, dtype: DTypeLike, width: int | None = None) -> None:
        self._room: NDArray[Any] = np.empty((0, width) if width else 0, dtype)
        self.values = self._room

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, values: NDArray[Any]) -> None:
        start, stop = len(self), len(self) + len(values)
        if stop > len(self._room):
            # Room that is not yet written to costs no memory.
            self._room = np.empty((2 * stop, *self._room.shape[1:]), self._room.dtype)
            self._room[:start] = self.values
        self._room[start:stop] = values
        self.values = self._room[:stop]


def best(scores: NDArray[Any], count: int) -> NDArray[np.int64]:
    """The places of the `count` best scores, in no order, and of more if many of them are equal.

    Copies of one text score the same, and a thousand of them must not shut out all else.
    """
    places = np.arange(len(scores))
    found: list[NDArray[np.int64]] = []
    for _ in range(_ROUNDS):
        if len(places) <= count:
            return np.concatenate([*found, places])
        top = np.argpartition(scores, -count)[-count:]
        worst = scores[top[0]]
        equal = scores == worst
        if np.count_nonzero(equal) <= count // 2:
            return np.concatenate([*found, places[top]])
        ahead = places[scores > worst]
        found += [ahead, places[equal][len(ahead) - count :]]  # Of the equal, the newest.
        places, scores, count = places[scores < worst], scores[scores < worst], count // 2 + 1
    return np.concatenate(found)
