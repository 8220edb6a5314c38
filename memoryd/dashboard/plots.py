"""The overview's plots, as points in a square of 100 by 100."""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, count
from typing import NamedTuple


class Plot(NamedTuple):
    points: str
    top: int
    """The value at the upper edge. The lower edge is 0."""
    latest: int
    start: datetime
    end: datetime


def running_total(days: Sequence[tuple[datetime, datetime, int]]) -> Plot | None:
    """From what each day added, between its first time and its last."""
    totals = accumulate((added for _, _, added in days), initial=0)
    steps: list[tuple[datetime, int]] = []
    for (first, last, added), total in zip(days, totals, strict=False):
        steps += [(first, total), (last, total + added)]
    return level(steps)


def level(samples: Sequence[tuple[datetime, int]]) -> Plot | None:
    if not samples:
        return None
    samples = sorted(samples, key=lambda sample: sample[0])
    (start, _), (end, latest) = samples[0], samples[-1]
    series = [((at - start) / (end - start), value) for at, value in samples] if end > start else []
    series = series or [(0, latest), (1, latest)]
    top = _round_up(max(value for _, value in series))
    points = (f"{100 * x:.2f},{100 - 100 * y / top:.2f}" for x, y in series)
    return Plot(" ".join(points), top, latest, start, end)


def _round_up(value: int) -> int:
    """A round number whose half is whole, for the middle line."""
    rounds = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in rounds if top >= value))
