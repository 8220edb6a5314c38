"""Which memories a briefing volunteers, and in what order."""

import math
from collections.abc import Sequence
from dataclasses import replace

from memoryd.briefing.choosing import Said
from memoryd.briefing.page import Entry, memory_line
from memoryd.schemas.records import Memory
from memoryd.schemas.settings import DecaySettings
from memoryd.store.tables import Tables

MOST_RIVALS = 6


async def in_use(
    tables: Tables, memories: Sequence[Memory], settings: DecaySettings, now: float
) -> list[Memory]:
    """Those that are not archived at `now`, with the fading ones last."""
    aging = [m.id for m in memories if not m.pinned and m.reflection_kind is None]
    due = await tables.memories.decayed(settings, now, aging) if aging else {}
    kept = [replace(m, state=due[m.id]) if m.id in due else m for m in memories]
    kept = [m for m in kept if m.state != "archived" or m.id not in aging]
    return sorted(kept, key=lambda m: (not m.pinned, m.state == "fading"))


def is_unchosen(memory: Memory) -> bool:
    """Whether memoryd found it by itself, and nobody has pinned it."""
    return memory.writer == "memoryd" and not memory.pinned


def without_repeats(memories: Sequence[Memory]) -> list[Memory]:
    """Two sessions may find the same thing. What someone chose to remember is never left out."""
    said = Said()
    return [m for m in memories if not is_unchosen(m) or said.is_news(m.text)]


async def rivals_of(
    tables: Tables, memories: Sequence[Memory], until: float = math.inf
) -> dict[int, list[Memory]]:
    """For each memory that may conflict with others: all of them, itself too, newest first.

    Links are followed onwards to newer memories, so that the latest value is always among them.
    """
    links = await tables.memories.conflicts([memory.id for memory in memories]) if memories else {}
    if not (starts := list(links)):
        return {}
    for _ in range(2):
        if further := {other for others in links.values() for other in others} - set(links):
            links |= await tables.memories.conflicts(sorted(further))
    ids = sorted({*links, *(other for others in links.values() for other in others)})
    known = {m.id: m for m in await tables.memories.get(ids) if m.at <= until and not m.doubted}
    order = {key: (at, key) for key, at in (await tables.memories.stated_at(ids, until)).items()}
    groups = {}
    for start in (key for key in starts if key in known):
        group = [start, *(other for other in links[start] if other in known)]
        for member in group:  # It grows as it is read.
            newer = (o for o in links.get(member, ()) if o in known and order[o] > order[member])
            group += [other for other in newer if other not in group]
        group.sort(key=order.__getitem__, reverse=True)
        groups[start] = [known[key] for key in dict.fromkeys([*group[:MOST_RIVALS], start])]
    return groups


def entries(memories: Sequence[Memory], rivals: dict[int, list[Memory]]) -> list[Entry]:
    """A line for each memory. Those that may conflict make one entry, so none is given alone."""
    found: list[Entry] = []
    given = set[int]()
    for memory in memories:
        if memory.id in given:
            continue
        group = rivals.get(memory.id, [memory])
        if memory.kind == "rule":  # What is not a rule must not be listed as one.
            group = [other for other in group if other.kind == "rule"]
        newest, *older = group
        remark = f"older than m{newest.id}, which may conflict"
        found.append(
            [memory_line(newest), *(memory_line(m, remark) for m in older if m.id not in given)]
        )
        given.update(other.id for other in group)
    return found
