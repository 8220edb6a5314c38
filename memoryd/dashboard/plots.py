"""The overview's plots, as points in a square of 100 by 100."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import accumulate, count
from typing import NamedTuple


class Plot(NamedTuple):
    points: str
    top: int
    """The value at the upper edge. The lower edge is 0."""
    latest: int
    start: str
    end: str


def running_total(days: Sequence[tuple[date, int]]) -> Plot | None:
    """From what each day added."""
    if not days:
        return None
    totals = list(accumulate((added for _, added in days), initial=0))
    steps: list[tuple[float, int]] = []
    # The total stays level over the days on which nothing came.
    for (day, added), total in zip(days, totals, strict=False):
        steps += [(day.toordinal() - 1, total), (day.toordinal(), total + added)]
    return _plot(steps, str(days[0][0]), str(days[-1][0]))


def level(samples: Sequence[tuple[datetime, int]]) -> Plot | None:
    if not samples:
        return None
    start, end = (f"{at.astimezone():%b %d %H:%M}" for at, _ in (samples[0], samples[-1]))
    series = [(at.timestamp(), value) for at, value in samples]
    return _plot(sorted(series, key=lambda sample: sample[0]), start, end)


def _plot(series: Sequence[tuple[float, int]], start: str, end: str) -> Plot:
    (first, _), (last, latest) = series[0], series[-1]
    if first == last:
        series, last = [(first, latest), (first + 1, latest)], first + 1
    top = _round_up(max(value for _, value in series))
    points = (
        f"{100 * (x - first) / (last - first):.2f},{100 - 100 * y / top:.2f}" for x, y in series
    )
    return Plot(" ".join(points), top, latest, start, end)


def _round_up(value: int) -> int:
    """A round number whose half is whole, for the middle line."""
    rounds = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in rounds if top >= value))
