"""Dividing a bulk write into transactions, so that a hook or a `remember` never waits long."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Row = TypeVar("Row")

# About 50 ms of the writer's time, counted in characters of text.
BATCH_COST = 600_000
ROW_COST = 1000


def batches(rows: Iterable[Row], characters: Callable[[Row], int]) -> Iterator[list[Row]]:
    """The rows in order. One that is too large for any batch has its own."""
    batch: list[Row] = []
    spent = 0
    for row in rows:
        cost = ROW_COST + characters(row)
        if batch and spent + cost > BATCH_COST:
            yield batch
            batch, spent = [], 0
        batch.append(row)
        spent += cost
    if batch:
        yield batch
