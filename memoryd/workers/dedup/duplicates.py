"""The one guard that every memory passes before it is active."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memoryd.schemas.records import Memory
from memoryd.schemas.settings import DedupSettings
from memoryd.store.tables import Tables
from memoryd.text.guard import normalise, signature

# Someone chose these words, so a merge needs more than it does for words that were derived.
EXPLICIT_SOURCES = ("cli", "mcp")

Cosine = Callable[[str, str], Awaitable[float]]


@dataclass(frozen=True)
class DedupContext:
    threshold: float
    explicit_threshold: float
    memory: Memory
    """With its source, type and project."""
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
    """The memory that this one restates, if any.

    The guard comes first, as a lookup: only memories with the same signature can merge, so most
    memories are settled without a vector. Hashes find the candidates, and texts decide.
    """
    memory = context.memory
    alike = await tables.memories.alike(memory, context.normal, context.signature)
    candidates = [other for other in alike if other.id not in (memory.id, memory.replaces)]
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
