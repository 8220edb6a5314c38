"""Which memories stand on a given day, what they outdate, and how much a focus line weighs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from memoryd.recall.ranking import newer_memories
from memoryd.schemas.records import DAY, Memory
from memoryd.schemas.settings import DecaySettings, ReflectionSettings
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.conflicts import may_conflict
from memoryd.text.guard import normalise
from memoryd.text.terms import index_terms, query_terms

MOST_CORRECTIONS = 200
MOST_RULES = 60
_MARK_CHARS = 24
_MARKS_PROVIDED_FOR = 6


class Correction(NamedTuple):
    """By their terms: a subject with its old value, and the value that replaced that."""

    old: frozenset[str]
    new: frozenset[str]
    memory_id: int


@dataclass(frozen=True)
class Standing:
    current: list[Memory]
    """What may be volunteered, best first."""
    corrections: list[Correction]

    @property
    def marking_room(self) -> int:
        return _MARK_CHARS * _MARKS_PROVIDED_FOR if self.corrections else 0

    def mark_outdated(self, line: str) -> str:
        """A quoted turn that gives a value since corrected must not pass for current."""
        terms = set(index_terms(line)) if self.corrections else set()
        for correction in self.corrections:
            if correction.old <= terms and not correction.new <= terms:
                return f"{line} [outdated by m{correction.memory_id}]"
        return line


async def what_stands(
    tables: Tables, projects: Sequence[int], settings: DecaySettings, now: float, until: float
) -> Standing:
    due = await tables.memories.decayed(settings, now, projects)
    memories = {
        m.id: replace(m, state=due.get(m.id, m.state))
        for m in await tables.memories.standing(projects, until)
        if not m.doubted
    }
    successors = {
        old: newer[0]
        for old, rivals in (await newer_memories(tables, list(memories), until)).items()
        if (newer := [r for r in rivals if r in memories and _yields(memories[old], memories[r])])
    }
    replaced = {m.id: m for m in await tables.memories.superseded(projects) if m.id not in memories}
    successors |= {m.id: m.superseded_by for m in replaced.values() if m.superseded_by}
    successors |= _overruled(list(memories.values()))
    current = [m for m in memories.values() if m.state != "archived" and m.id not in successors]
    current.sort(key=lambda m: (not m.pinned, m.state != "active", -m.importance, -m.at))

    corrections = [
        _correction(memories.get(old) or replaced[old], memories[last])
        for old in sorted(successors, reverse=True)[:MOST_CORRECTIONS]
        if (last := _last_of(old, successors)) in memories
    ]
    return Standing(current, [c for c in corrections if len(c.old) > 1 and c.new])


def _yields(old: Memory, new: Memory) -> bool:
    """Only a rule overrules a rule: an agent that was misled can write any other memory."""
    return old.reflection_kind != "inherit" or new.reflection_kind == "inherit"


def _overruled(memories: Sequence[Memory]) -> dict[int, int]:
    """Links stay within a project, so a global rule is weighed against the project's own here."""
    rules = [m for m in memories if m.reflection_kind == "inherit"]
    shared = [m for m in rules if m.project_id == GLOBAL_ID][-MOST_RULES:]
    own = [m for m in rules if m.project_id != GLOBAL_ID][-MOST_RULES:]
    rivals = [
        sorted(pair, key=lambda m: (m.at, m.id))
        for pair in product(shared, own)
        if may_conflict(pair[0].text, pair[1].text)
    ]
    return {older.id: newer.id for older, newer in rivals}


def _last_of(memory_id: int, successors: dict[int, int]) -> int:
    seen = set()
    while memory_id in successors and memory_id not in seen:
        seen.add(memory_id)
        memory_id = successors[memory_id]
    return memory_id


def _correction(old: Memory, new: Memory) -> Correction:
    before, after = frozenset(query_terms(old.text)), frozenset(query_terms(new.text))
    return Correction((before & after) | _value(before - after), _value(after - before), new.id)


def _value(terms: frozenset[str]) -> frozenset[str]:
    """Where numbers differ they are the value, and the words around them are incidental."""
    return frozenset(term for term in terms if any(map(str.isdigit, term))) or terms


def weigh_focus(
    derived: Sequence[Memory], restated: Sequence[Memory], now: float, settings: ReflectionSettings
) -> list[Memory]:
    """One memory for each line that still has weight, heaviest first. Equal lines add up.

    These weights apply to the context only, and never to recall.
    """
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
