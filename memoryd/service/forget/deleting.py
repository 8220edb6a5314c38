"""Carrying a deletion out, in transactions that are short enough for other writes to go on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TypeVar

from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Memory
from memoryd.service.forget.planning import drawn_from
from memoryd.store.protocol import Store
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion
from memoryd.store.tables.memories import harvest_key
from memoryd.text.guard import normalise, signature
from memoryd.workers.dedup.settling import revive

Item = TypeVar("Item")

BATCH_ITEMS = 100
BATCH_MASKED = 15  # These are indexed again, which takes longer than deleting.


async def delete(store: Store, deletion: Deletion, *, for_good: bool = False) -> None:
    """Each transaction leaves the store whole, so a forget that is killed can be repeated.

    With `for_good`, a memory whose turns stay is not drawn from them again.
    """
    for batch in _batches(deletion):
        async with store.write() as tables:
            if for_good and not deletion.turns:
                await _bar_from_harvest(tables, batch.memories)
            await _delete(tables, batch)


def _batches(deletion: Deletion) -> Iterator[Deletion]:
    """The newest memories go first, so that few are promoted only to be deleted."""
    newest_first = sorted(deletion.memories, reverse=True)
    kinds = map(split, (deletion.turns, newest_first, deletion.distillations))
    parts = zip_longest(*kinds, split(deletion.masked, BATCH_MASKED), fillvalue=list[int]())
    for turns, memories, distillations, masked in parts:
        yield Deletion([], turns, memories, distillations, masked)
    for memories in split(deletion.redacted, BATCH_MASKED):
        yield Deletion(redacted=memories)


def split(items: list[Item], size: int = BATCH_ITEMS) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


async def _delete(tables: Tables, batch: Deletion) -> None:
    # Workers went on since the plan was made, so what was drawn from the turns is looked up anew.
    changed = [s.id for s in await tables.sessions.of_turns([*batch.turns, *batch.masked])]
    wordings = await tables.forgetting.wordings(batch.memories)
    memories = sorted({*wordings, *await drawn_from(tables, batch.turns)})
    distillations = list({*batch.distillations, *await tables.distillations.of_sessions(changed)})
    sessions = list({*changed, *await tables.forgetting.sessions_of(batch.distillations)})
    redacted = await _redact(tables, batch)
    projects = await tables.forgetting.projects_of(sessions, [*memories, *redacted])

    await _hand_over(tables, memories)
    await tables.memories.remove(memories)
    await tables.distillations.remove(distillations)
    await tables.handoffs.restart(changed)
    await tables.turns.remove(batch.turns)
    await tables.forgetting.mask(await tables.turns.get(batch.masked))
    await tables.accesses.remove("memory", memories)
    await tables.accesses.remove("distillation", distillations)
    await tables.accesses.remove("turn", batch.turns)
    for session in changed:
        await tables.sessions.restart(session)
    await tables.forgetting.clear_traces(sessions, [*memories, *redacted], projects)


async def _redact(tables: Tables, batch: Deletion) -> list[int]:
    """Redact the listed memories and those drawn from masked turns. Returns the changed ones."""
    if not (batch.redacted or batch.masked):
        return []
    memories = await tables.memories.get([*batch.redacted, *await drawn_from(tables, batch.masked)])
    texts = await tables.secrets.redact(memories, await tables.turns.get(batch.masked))
    await tables.derived.set_hashes({n: (normalise(t), signature(t)) for n, t in texts.items()})
    return list(texts)


async def survivors(tables: Tables, ids: Sequence[int]) -> dict[int, list[Memory]]:
    """For each of the memories, its duplicates that came from elsewhere."""
    gone, found = set(ids), defaultdict(list)
    for duplicate in await tables.memories.duplicates(ids):
        if duplicate.duplicate_of and duplicate.id not in gone:
            found[duplicate.duplicate_of].append(duplicate)
    return found


async def heirs(tables: Tables, ids: Sequence[int]) -> list[tuple[Memory, int | None]]:
    """Each memory that one of these replaced, with the next replacement that stays, if any."""
    successors = await tables.forgetting.successors(ids)
    for original, duplicates in (await survivors(tables, ids)).items():
        successors[original] = duplicates[0].id
    return [
        (old, _last(successors, old))
        for old in await tables.memories.predecessors(ids)
        if old.id not in successors
    ]


def _last(successors: dict[int, int | None], old: Memory) -> int | None:
    successor, seen = old.superseded_by, {old.id}
    while successor in successors and successor not in seen:
        seen.add(successor)
        successor = successors[successor]
    return None if successor in seen else successor


async def _hand_over(tables: Tables, ids: Sequence[int]) -> None:
    """Leave no memory that stays depending on one that goes."""
    duplicates = await survivors(tables, ids)
    successors = await tables.forgetting.successors(ids)
    for original in await tables.memories.get(list(duplicates)):
        await _promote(tables, original, duplicates[original.id])
        successors[original.id] = duplicates[original.id][0].id
    for old in await tables.memories.predecessors(ids):
        if old.id in successors:
            continue
        if heir := _last(successors, old):
            await tables.memories.supersede(old.id, heir)
        else:
            await revive(tables, old)


async def _promote(tables: Tables, original: Memory, duplicates: list[Memory]) -> None:
    """The oldest takes the original's place, so what was hidden or outdated stays so."""
    heir, *others = duplicates
    await tables.memories.keep_apart(heir.id, await tables.memories.kept_apart(original.id))
    await revive(tables, heir)
    await tables.memories.mark(heir.id, pinned=original.pinned, doubted=original.doubted)
    for other in others:
        await tables.memories.merge(other.id, heir.id, other.similarity or 1.0)
    if original.superseded_by:
        await tables.memories.supersede(heir.id, original.superseded_by)
    elif original.closed_at is not None:
        await tables.memories.close(heir.id, original.closed_at)
    elif original.state == "hidden":
        await tables.memories.hide(heir.id)


async def _bar_from_harvest(tables: Tables, ids: Sequence[int]) -> None:
    """A harvested memory has the key of one turn, but any of its turns could yield it again."""
    for memory in await tables.memories.get(ids):
        kind, normal = memory.reflection_kind or memory.type, normalise(memory.text)
        for turn in await tables.turns.get(await tables.memories.sources([memory.id])):
            said = [text for text in typed_sentences(turn) if normalise(text) == normal]
            keys = [harvest_key(turn.id, kind, text) for text in {memory.text, *said}]
            await tables.forgetting.bar(memory, keys)
