"""Of memories that conflict, the newer comes first, and the older says so."""

import math
from collections.abc import Sequence

from memoryd.schemas.records import Passage
from memoryd.store.tables import Tables


async def newer_memories(
    tables: Tables, ids: Sequence[int], until: float = math.inf
) -> dict[int, list[int]]:
    """For each memory, the newer ones that conflict with it, newest first."""
    links = await tables.memories.conflicts(ids) if ids else {}
    if not links:
        return {}
    times = await tables.memories.stated_at(
        [*links, *(o for os in links.values() for o in os)], until
    )
    order = {memory_id: (at, memory_id) for memory_id, at in times.items()}
    return {
        memory_id: sorted(
            (other for other in others if other in order and order[other] > order[memory_id]),
            key=order.__getitem__,
            reverse=True,
        )
        for memory_id, others in links.items()
        if memory_id in order
    }


def newer_first(ranked: Sequence[Passage], newer: dict[int, list[int]]) -> list[Passage]:
    """Move each memory up to just before the first older one that it conflicts with."""
    memories = {p.ref.id: p for p in reversed(ranked) if p.ref.kind == "memory"}
    ordered: dict[int, Passage] = {}
    for passage in ranked:
        waiting = [passage]
        while waiting:
            current = waiting[-1]
            ahead = newer.get(current.ref.id, []) if current.ref.kind == "memory" else []
            if due := [
                memories[m] for m in ahead if m in memories and memories[m].id not in ordered
            ]:
                waiting.append(due[0])
            else:
                ordered.setdefault(current.id, waiting.pop())
    return list(ordered.values())
