"""Taking a pending memory to its verdict: a duplicate, or active with its conflicts linked."""

from functools import partial

from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.events import MemorySettled
from memoryd.schemas.records import Category, Memory, Ref
from memoryd.store.search import Probe
from memoryd.store.tables import Tables
from memoryd.text.conflicts import may_conflict
from memoryd.text.terms import query_terms
from memoryd.workers.dedup import Duplicate, build_dedup_context, find_duplicate
from memoryd.workers.worker import Resources

MOST_LINKS = 3
NEIGHBOURS = 24
MOST_TERMS = 48
MEMORY_CATEGORIES = tuple(category for category in Category if category.kind == "memory")


async def settle(resources: Resources, memory: Memory) -> None:
    """Raises ModelUnavailableError in the rare case that only a vector can decide."""
    context = await resources.cpu.run(lambda: build_dedup_context(memory, resources.settings.dedup))
    rivals = await _rivals(resources, memory)
    # Deciding inside the transaction is what makes two equal memories give one active one.
    async with resources.store.write() as tables:
        if [now.state for now in await tables.memories.get([memory.id])] != ["pending"]:
            return
        duplicate = await find_duplicate(context, tables, partial(_cosine, resources))
        if duplicate:
            await _merge(tables, memory, duplicate)
        else:
            await tables.memories.activate(memory.id, context.normal, context.signature)
            await _link(tables, memory, rivals)
        if memory.replaces:
            successor = duplicate.original if duplicate else memory
            await tables.memories.supersede(memory.replaces, successor.id)
    original = str(Ref("memory", duplicate.original.id)) if duplicate else None
    resources.publish(MemorySettled(str(Ref("memory", memory.id)), original))


async def _cosine(resources: Resources, first: str, second: str) -> float:
    if (embedder := resources.embedder.model) is None:
        raise ModelUnavailableError("the embedding model is not loaded")
    vectors = await resources.cpu.run(lambda: embedder.embed([first, second]))
    return min(float(vectors[0] @ vectors[1]), 1.0)


async def _merge(tables: Tables, memory: Memory, duplicate: Duplicate) -> None:
    original = duplicate.original
    await tables.memories.merge(memory.id, original.id, duplicate.similarity)
    await tables.accesses.add(Ref("memory", original.id), "restated", memory.at)


async def _rivals(resources: Resources, memory: Memory) -> list[Memory]:
    """Memories of the project that give another value for the same thing, newest first."""
    pool = await resources.store.search(
        Probe(
            terms=query_terms(memory.text)[:MOST_TERMS],
            size=NEIGHBOURS,
            projects=(memory.project_id,),
            categories=MEMORY_CATEGORIES,
        )
    )
    neighbours = [
        other
        for other in await resources.store.read.memories.get(pool.item_ids.tolist())
        if other.id not in (memory.id, memory.replaces)
        and other.state != "pending"
        and (other.reflection_kind == "derive") == (memory.reflection_kind == "derive")
    ]
    verdicts = await resources.cpu.map(lambda m: may_conflict(memory.text, m.text), neighbours)
    rivals = [other for other, differs in zip(neighbours, verdicts, strict=True) if differs]
    return sorted(rivals, key=lambda other: (other.at, other.id), reverse=True)


async def _link(tables: Tables, memory: Memory, rivals: list[Memory]) -> None:
    """A full memory gives up its link to its oldest rival, which stays linked to the next one."""
    if not rivals:
        return
    present = {other.id for other in await tables.memories.get([rival.id for rival in rivals])}
    for rival in [rival for rival in rivals if rival.id in present][:MOST_LINKS]:
        links = await tables.memories.conflicts([rival.id])
        if len(others := links.get(rival.id, [])) >= MOST_LINKS:
            spare = await tables.memories.conflicts(others)
            loose = [other for other in others if len(spare.get(other, ())) > 1]
            if not loose:
                continue
            await tables.memories.unlink(rival.id, loose[0])
        await tables.memories.link(memory.id, rival.id)
