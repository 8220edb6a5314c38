"""Settling a pending memory: merge it into its duplicate or activate it, and link conflicts."""

from dataclasses import replace
from functools import partial
from itertools import chain

from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.events import MemorySettled
from memoryd.schemas.records import Category, Memory, Ref
from memoryd.store.search import Probe
from memoryd.store.tables import Tables
from memoryd.text.conflicts import may_conflict
from memoryd.text.passages import cut_passages
from memoryd.text.terms import query_terms
from memoryd.workers.dedup.duplicates import Duplicate, build_dedup_context, find_duplicate
from memoryd.workers.dedup.kinship import Kinship
from memoryd.workers.worker import Resources

MOST_LINKS = 3
NEIGHBOURS = 24
MOST_TERMS = 48
# How long to wait for an embedder that is loading, before going by the wording alone.
MODEL_SECONDS = 2
MEMORY_CATEGORIES = tuple(category for category in Category if category.kind == "memory")


async def settle(resources: Resources, memory: Memory) -> None:
    """Merge or activate a pending memory.

    Raises ModelUnavailableError in the rare case that a vector is needed and no model is loaded.
    """
    memory = replace(memory, replaces=await _replaced(resources.store.read, memory))
    context = await resources.cpu.run(lambda: build_dedup_context(memory, resources.settings.dedup))
    rivals = await _rivals(resources, memory)
    # Deciding inside the transaction is what makes two equal memories give one active one.
    async with resources.store.write() as tables:
        if [now.state for now in await tables.memories.get([memory.id])] != ["pending"]:
            return
        duplicate = await find_duplicate(context, tables, partial(_cosine, resources))
        if duplicate:
            await _merge(tables, memory, duplicate)
            await tables.memories.review(
                duplicate.original.id, resources.settings.decay, resources.clock()
            )
        else:
            await tables.memories.activate(memory.id, context.normal, context.signature)
        kept = duplicate.original if duplicate else memory
        if memory.replaces:
            await _supersede(tables, memory.replaces, kept)
        await _link(tables, kept.id, rivals)  # Going back to an old value makes it the newest.
    original = str(Ref("memory", duplicate.original.id)) if duplicate else None
    resources.publish(MemorySettled(str(Ref("memory", memory.id)), original))


async def settle_at_once(resources: Resources, tables: Tables, note: Memory) -> Memory | None:
    """Put a note through the duplicate check in its own transaction, and return its original.

    Its writer has seen the other notes and says which it replaces, so no conflict is looked for.
    If the check needs the embedder and that is not loaded, the note stays pending.
    """
    context = build_dedup_context(replace(note, replaces=None), resources.settings.dedup)
    try:
        duplicate = await find_duplicate(context, tables, partial(_cosine, resources))
    except ModelUnavailableError:
        return None
    if duplicate and duplicate.original.note_kind == note.note_kind:
        await _merge(tables, note, duplicate)
        await tables.memories.review(duplicate.original.id, resources.settings.decay, note.at)
        return duplicate.original
    await tables.memories.activate(note.id, context.normal, context.signature)
    return None


async def revive(tables: Tables, memory: Memory) -> None:
    """Undo a merge or a replacement: the memory is pending, and can be found, again."""
    await tables.memories.reopen([memory.id])
    await tables.memories.index(memory, cut_passages(memory.text, memory.category))


async def _supersede(tables: Tables, old_id: int, new: Memory) -> None:
    """A pin passes to the replacement."""
    if any(old.pinned for old in await tables.memories.get([old_id])):
        await tables.memories.mark(new.id, pinned=True, doubted=False)
    await tables.memories.supersede(old_id, new.id)


async def _replaced(tables: Tables, memory: Memory) -> int | None:
    """Return the id that the memory replaces, following merges and replacements made since."""
    target, seen = memory.replaces, {memory.id}
    while target and target not in seen:
        seen.add(target)
        found = await tables.memories.get([target])
        if not found or not (later := found[0].duplicate_of or found[0].superseded_by):
            pinned = found and found[0].pinned and memory.source == "distillation"
            return None if pinned or (found and _is_protected(found[0], memory)) else target
        target = later
    return None


def _is_protected(memory: Memory, other: Memory) -> bool:
    """Whether `memory` is a rule and `other`, sent over MCP, may not replace or contradict it."""
    return memory.reflection_kind == "inherit" and other.source == "mcp"


async def _cosine(resources: Resources, first: str, second: str) -> float:
    if (embedder := resources.embedder.model) is None:
        raise ModelUnavailableError("the embedding model is not loaded")
    vectors = await resources.cpu.run(lambda: embedder.embed([first, second]))
    return min(float(vectors[0] @ vectors[1]), 1.0)


async def _merge(tables: Tables, memory: Memory, duplicate: Duplicate) -> None:
    original = duplicate.original
    await tables.memories.merge(memory.id, original.id, duplicate.similarity)
    await tables.accesses.add(Ref("memory", original.id), "restated", memory.at)
    # Stating a memory again clears its doubted flag. Finding it in a transcript does not.
    doubted = original.doubted and memory.source in ("distillation", "import")
    await tables.memories.mark(
        original.id, pinned=original.pinned or memory.pinned, doubted=doubted
    )


async def _rivals(resources: Resources, memory: Memory) -> list[int]:
    """Find the project's memories that give another value for the same thing."""
    if memory.source == "distillation" and memory.type == "error":
        return []  # Two traps differ in much, and both still bite.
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
        and other.state in ("active", "fading", "archived")
        and not (_is_protected(other, memory) or _is_protected(memory, other))
        and (other.reflection_kind == "derive") == (memory.reflection_kind == "derive")
    ]
    embedder = await resources.embedder.get(MODEL_SECONDS) if neighbours else None
    kinship = Kinship(embedder) if embedder else None
    verdicts = await resources.cpu.map(
        lambda other: may_conflict(memory.text, other.text, kinship), neighbours
    )
    return [other.id for other, differs in zip(neighbours, verdicts, strict=True) if differs]


async def _link(tables: Tables, memory_id: int, rivals: list[int]) -> None:
    """Link a memory to the rivals that were stated last."""
    if not rivals:
        return
    settled = {memory_id, *await tables.memories.kept_apart(memory_id)}
    order = await _order(tables, [rival for rival in rivals if rival not in settled])
    for rival in sorted(order, key=order.__getitem__, reverse=True)[:MOST_LINKS]:
        linked = rival in (await tables.memories.conflicts([memory_id])).get(memory_id, [])
        if not linked and await _make_room(tables, memory_id) and await _make_room(tables, rival):
            await tables.memories.link(memory_id, rival)


async def _make_room(tables: Tables, memory_id: int) -> bool:
    """Free one of a full memory's links, if one can be spared.

    A memory never loses its last link to a newer one, or its value would pass for current again.
    """
    others = (await tables.memories.conflicts([memory_id])).get(memory_id, [])
    if len(others) < MOST_LINKS:
        return True
    links = await tables.memories.conflicts([memory_id, *others])
    order = await _order(tables, [memory_id, *chain.from_iterable(links.values())])
    for other in sorted(others, key=order.__getitem__):
        older = min(memory_id, other, key=order.__getitem__)
        if sum(order[linked] > order[older] for linked in links[older]) > 1:
            await tables.memories.unlink(memory_id, other)
            return True
    return False


async def _order(tables: Tables, ids: list[int]) -> dict[int, tuple[float, int]]:
    """Sort keys from the oldest to the newest, for those of the memories that still exist."""
    return {key: (at, key) for key, at in (await tables.memories.stated_at(ids)).items()}
