"""The weights of derive reflections. They apply at injection only, and never to recall."""

import math
from collections import defaultdict
from collections.abc import Sequence

from memoryd.schemas.records import DAY, Memory
from memoryd.schemas.settings import ReflectionSettings
from memoryd.text.guard import normalise


def weigh_focus(
    derived: Sequence[Memory], restated: Sequence[Memory], now: float, settings: ReflectionSettings
) -> list[Memory]:
    """One memory for each line that still has weight, heaviest first. Equal lines add up."""
    lines = {memory.id: normalise(memory.text) for memory in derived}
    weights: dict[str, float] = defaultdict(float)
    for row in (*derived, *(duplicate for duplicate in restated if duplicate.at <= now)):
        weights[lines[row.duplicate_of or row.id]] += _weight(row, now, settings)
    first = {lines[memory.id]: memory for memory in reversed(derived)}
    kept = [line for line, weight in weights.items() if weight >= settings.least_weight]
    return [first[line] for line in sorted(kept, key=lambda line: -weights[line])]


def _weight(row: Memory, now: float, settings: ReflectionSettings) -> float:
    base = settings.fallback_weight if row.fallback else 1
    age_days = 0 if row.pinned else max(now - row.at, 0) / DAY
    exponent = settings.steepness * (age_days - settings.midpoint_days)
    return base / (1 + math.exp(min(exponent, 700)))  # Beyond that, exp overflows.
