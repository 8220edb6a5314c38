"""Which of a session's distillations to use when not all can be."""

from collections.abc import Sequence

from memoryd.schemas.records import Distillation

RECENCY_WEIGHT = 0.7
IMPORTANCE_WEIGHT = 0.3


def select_distillations(distillations: Sequence[Distillation], limit: int) -> list[Distillation]:
    """Every meta first, then segments by recency and importance; returned in time order."""
    ordered = sorted(distillations, key=_time)
    metas = [d for d in reversed(ordered) if d.generation]
    segments = [d for d in ordered if not d.generation]
    newest = max(len(segments) - 1, 1)
    worth = {
        segment.id: RECENCY_WEIGHT * n / newest + IMPORTANCE_WEIGHT * segment.importance
        for n, segment in enumerate(segments)
    }
    segments.sort(key=lambda segment: worth[segment.id], reverse=True)
    return sorted([*metas, *segments][:limit], key=_time)


def _time(distillation: Distillation) -> tuple[float, int]:
    return distillation.started_at, distillation.first_turn
