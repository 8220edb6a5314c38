"""Segments into lines, and lines into fewer lines."""

from collections.abc import Sequence
from heapq import nlargest

from memoryd.distill.worklog.candidates import candidates
from memoryd.distill.worklog.selection import Selection
from memoryd.schemas.records import Line, Turn
from memoryd.text.tokens import CHARS_PER_TOKEN

_OVERHEAD = len("changed: \n")


def distil(turns: Sequence[Turn], budget: int) -> list[Line]:
    """The lines that stand for a segment, in time order. As text they fit `budget` tokens."""
    return fold(candidates(turns), budget)


def fold(lines: Sequence[Line], budget: int) -> list[Line]:
    """The best of the lines, in time order. As text they fit `budget` tokens."""
    selection = Selection(_OVERHEAD)
    selection.take(lines, budget * CHARS_PER_TOKEN)
    return selection.in_time_order()


def as_text(lines: Sequence[Line]) -> str:
    return "\n".join(f"{line.kind}: {line.text}" for line in lines)


def importance(lines: Sequence[Line]) -> float:
    """From 0 to 1: the mean of the ten best scores, so that a thin segment counts for little."""
    return round(sum(nlargest(10, (line.score for line in lines))) / 10, 3)
