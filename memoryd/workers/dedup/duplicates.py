"""Deciding whether a new memory restates one that is already stored."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memoryd.schemas.records import Memory
from memoryd.schemas.settings import DedupSettings
from memoryd.store.tables import Tables
from memoryd.text.guard import differ_in_case, normalise, signature

# Memories from these sources were worded on purpose, so they need a higher similarity to merge.
EXPLICIT_SOURCES = ("cli", "mcp")

Cosine = Callable[[str, str], Awaitable[float]]


@dataclass(frozen=True)
class DedupContext:
    """A memory, with the thresholds and normalised forms that it is compared by."""

    threshold: float
    explicit_threshold: float
    memory: Memory
    normal: str
    signature: str

    @property
    def least_similarity(self) -> float:
        explicit = self.memory.source in EXPLICIT_SOURCES
        return self.explicit_threshold if explicit else self.threshold


@dataclass(frozen=True)
class Duplicate:
    original: Memory
    similarity: float


def build_dedup_context(memory: Memory, settings: DedupSettings) -> DedupContext:
    forms = normalise(memory.text), signature(memory.text)
    return DedupContext(settings.threshold, settings.explicit_threshold, memory, *forms)


async def find_duplicate(context: DedupContext, tables: Tables, cosine: Cosine) -> Duplicate | None:
    """Return the memory that this one restates, if any.

    Only memories with the same signature can merge, so they are looked up by its hash first, and
    most memories need no vector.
    """
    memory = context.memory
    alike = await tables.memories.alike(memory, context.normal, context.signature)
    apart = await tables.memories.kept_apart(memory.id) if alike else []
    candidates = [
        other
        for other in alike
        if other.id not in (memory.id, memory.replaces, *apart)
        and not differ_in_case(memory.text, other.text)
    ]
    for other in candidates:
        if normalise(other.text) == context.normal:
            return Duplicate(other, 1.0)
    close = [
        Duplicate(other, await cosine(memory.text, other.text))
        for other in candidates
        if signature(other.text) == context.signature
    ]
    best = max(close, key=lambda duplicate: duplicate.similarity, default=None)
    return best if best and best.similarity >= context.least_similarity else None
