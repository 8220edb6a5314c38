"""Arrays that grow at the end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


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


def largest(scores: NDArray[Any], count: int) -> NDArray[np.int64]:
    """The places of the `count` largest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.argpartition(scores, -count)[-count:]
