"""Storing memories, and waiting for the verdict on whether each is a duplicate."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from memoryd.schemas import requests
from memoryd.schemas.errors import InvalidInputError, ModelUnavailableError
from memoryd.schemas.events import MemoryStored
from memoryd.schemas.records import Category, Cut, Item, Memory, MemoryType, Ref, default_importance
from memoryd.schemas.replies import Checked, MemoriesAdded, Remembered
from memoryd.service import lookup
from memoryd.service.batches import batches
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.text.harness import strip_harness
from memoryd.text.passages import cut_passages
from memoryd.text.private import LEFT_OPEN, without_private
from memoryd.text.redaction import redact
from memoryd.workers.dedup.settling import settle
from memoryd.workers.encoding import EncodingWorker

# Word of another node's progress can be lost, so a verdict is looked for at least this often.
LOOK_SECONDS = 0.5
OVERDUE_SECONDS = 0.15
_MEMORY_COST = 20_000  # Adding a memory takes as long as so many characters of turns.


class _Statement(NamedTuple):
    """A request that has been checked, cleaned and cut."""

    request: requests.Remember
    type: MemoryType
    text: str
    cuts: list[Cut]


async def remember(
    runtime: Runtime, grant: Grant, request: requests.Remember, *, rewords: Memory | None = None
) -> Remembered:
    """Store a memory. `rewords` is the one that it is an edit of."""
    statement = await runtime.cpu.run(lambda: _prepare(runtime, request))
    async with runtime.store.write() as tables:
        memory_id, new = await _add(runtime, grant, tables, statement, rewords)
        if not memory_id:
            raise InvalidInputError("that memory was forgotten, so it is not imported again")
        if rewords:
            await tables.forgetting.note_rewording(memory_id, rewords.id)
            apart = await tables.memories.kept_apart(rewords.id)
            await tables.memories.keep_apart(memory_id, apart)
    public_id = str(Ref("memory", memory_id))
    if new:
        runtime.publish(MemoryStored(public_id))
    memory = await settled(runtime, await lookup.get_memory(grant, runtime.store.read, public_id))
    if rewords and memory.state == "pending":
        await settle_now(runtime, [memory_id])
        memory = await lookup.get_memory(grant, runtime.store.read, public_id)
    return await _verdict(runtime, memory)


async def add_memories(
    runtime: Runtime, grant: Grant, request: requests.AddMemories
) -> MemoriesAdded:
    """Store the memories, without waiting for their verdicts. If one is refused, none is stored."""
    statements = await runtime.cpu.map(partial(_prepare, runtime), _once_each(request.memories))
    if len(_in_batches(statements)) > 1 and not request.dry_run:
        # A refusal undoes only its own transaction, so those that could meet one are tried first.
        refusable = [each for each in statements if grant.limited or each.request.replaces]
        await _add_all(runtime, grant, refusable, dry_run=True)
    stored = await _add_all(runtime, grant, statements, dry_run=request.dry_run)
    return MemoriesAdded(stored=stored, skipped=len(request.memories) - stored)


def _once_each(memories: list[requests.Remember]) -> list[requests.Remember]:
    """Without repeats of a source id, which a dry run would count once in each transaction."""
    first: dict[object, requests.Remember] = {}
    for place, memory in enumerate(memories):
        key = (str(memory.project), memory.source_id) if memory.source_id else place
        first.setdefault(key, memory)
    return list(first.values())


def _in_batches(statements: list[_Statement]) -> list[list[_Statement]]:
    return list(batches(statements, lambda statement: _MEMORY_COST + len(statement.text)))


async def _add_all(
    runtime: Runtime, grant: Grant, statements: list[_Statement], *, dry_run: bool
) -> int:
    """Returns how many were new."""
    count = 0
    for batch in _in_batches(statements):
        async with lookup.transaction(runtime, dry_run=dry_run) as tables:
            added = [await _add(runtime, grant, tables, statement) for statement in batch]
        stored = [memory_id for memory_id, new in added if new]
        for memory_id in [] if dry_run else stored:
            runtime.publish(MemoryStored(str(Ref("memory", memory_id))))
        count += len(stored)
    return count


async def check_memory(runtime: Runtime, grant: Grant, request: requests.CheckMemory) -> Checked:
    """What became of a memory. Unlike `show`, this does not count as use."""
    tables = runtime.store.read
    kept = memory = await lookup.get_memory(grant, tables, request.id)
    if memory.duplicate_of:
        kept = await lookup.get_memory(grant, tables, str(Ref("memory", memory.duplicate_of)))
    replaced = await tables.memories.predecessors([kept.id])
    return Checked(
        **dict(await _verdict(runtime, memory)),
        state=kept.state,
        rule=kept.reflection_kind == "inherit",
        checked=bool(kept.written_by or kept.note_kind or kept.kind == "open"),
        replaced_rule=any(old.reflection_kind == "inherit" for old in replaced),
    )


def cleaned(text: str) -> str:
    """A memory's text as it may be stored: with nothing recalled, private or secret in it."""
    return redact(without_private(strip_harness(text, "tool"))).strip()


def _prepare(runtime: Runtime, request: requests.Remember) -> _Statement:
    lookup.check_size(runtime, "the memory", request.text, "memory_bytes")
    memory_type = _type_of(request)
    text = cleaned(request.text)
    if text in ("", LEFT_OPEN):
        raise InvalidInputError("the memory is empty, or holds only private or recalled text")
    cuts = cut_passages(text, Category[memory_type.upper()])
    return _Statement(request, memory_type, text, cuts)


async def _add(
    runtime: Runtime,
    grant: Grant,
    tables: Tables,
    statement: _Statement,
    rewords: Memory | None = None,
) -> tuple[int, bool]:
    """The memory's id, and whether it is new. A file's memory that was forgotten has the id 0."""
    request, now = statement.request, runtime.clock()
    project = await lookup.ensure_project(runtime, grant, tables, request.project)
    source_id = request.source_id and lookup.redact_key(request.source_id)
    if source_id and (known := await tables.memories.known_as(project.id, source_id)):
        return known, False
    importance = request.importance
    if importance is None:
        importance = default_importance(statement.type, request.source)
    draft = Memory(
        id=0,
        project_id=project.id,
        text=statement.text,
        type=statement.type,
        source=request.source,
        state="pending",
        importance=importance,
        at=request.at.timestamp() if request.at else now,
        reflection_kind=request.reflection_kind,
        fallback=request.fallback,
        pinned=request.pinned,
        replaces=await _replaced(grant, tables, request.replaces, project.id),
    )
    if request.source == "import" and await tables.tombstones.bars(draft):
        return 0, False
    if rewords:  # A note stays one, and applies where it did.
        draft = replace(
            draft, note_kind=rewords.note_kind, branch=rewords.branch, paths=rewords.paths
        )
        draft = replace(draft, session_id=rewords.session_id if rewords.note_kind else None)
    memory = await tables.memories.add(draft, statement.cuts, source_id=source_id)
    if memory.replaces:
        await tables.changes.record(now, memory.writer, "replace", memory, memory.replaces)
    elif request.source != "import":  # A file's memories are changed by editing the file.
        await tables.changes.record(now, memory.writer, "add", memory)
    return memory.id, True


async def _replaced(
    grant: Grant, tables: Tables, public_id: str | None, project_id: int
) -> int | None:
    if public_id is None:
        return None
    old = await lookup.get_memory(grant, tables, public_id)
    if old.project_id != project_id:
        project = await tables.projects.get(old.project_id)
        raise InvalidInputError(f"m{old.id} belongs to another project, {project.name}")
    if old.duplicate_of:
        old = await lookup.get_memory(grant, tables, str(Ref("memory", old.duplicate_of)))
    if old.superseded_by:
        raise InvalidInputError(f"m{old.id} was already replaced, by m{old.superseded_by}")
    return old.id


async def settle_now(runtime: Runtime, ids: Sequence[int]) -> None:
    """Have a correction take effect, even while the encoding worker is paused or behind.

    A memory stays pending only if its duplicate check needs a model that is not loaded.
    """
    for memory in await runtime.store.read.memories.get(ids):
        if memory.state == "pending":
            with suppress(ModelUnavailableError):
                await settle(runtime, memory)
    runtime.supervisor.wake("encoding")


async def settled(runtime: Runtime, memory: Memory) -> Memory:
    """The memory after the encoding worker's verdict, or as it is if none comes soon."""
    tables = runtime.store.read
    if (await tables.workers.states())["encoding"].paused:
        return memory
    deadline = time.monotonic()
    overdue = deadline + OVERDUE_SECONDS
    if runtime.mode == "daemon":
        deadline += runtime.settings.dedup.verdict_seconds
    else:
        await EncodingWorker(runtime).finish(memory.id)
    while True:
        progress = runtime.supervisor.next_progress()
        [memory] = await tables.memories.get([memory.id]) or [memory]
        if memory.state != "pending" or runtime.stopping or time.monotonic() >= deadline:
            return memory
        if time.monotonic() >= overdue:
            overdue = math.inf
            await runtime.supervisor.hasten("encoding", Item("memory", memory.id))
        else:
            await progress.wait(min(LOOK_SECONDS, min(deadline, overdue) - time.monotonic()))


async def _verdict(runtime: Runtime, memory: Memory) -> Remembered:
    public_id = str(Ref("memory", memory.id))
    if memory.state == "pending":
        return Remembered(id=public_id, outcome="queued")
    kept = memory.duplicate_of or memory.id
    rivals = (await runtime.store.read.memories.conflicts([kept])).get(kept, [])
    return Remembered(
        id=public_id,
        outcome="duplicate" if memory.duplicate_of else "stored",
        duplicate_of=str(Ref("memory", kept)) if memory.duplicate_of else None,
        similarity=memory.similarity,
        conflicts_with=[str(Ref("memory", rival)) for rival in rivals],
    )


def _type_of(request: requests.Remember) -> MemoryType:
    memory_type = request.type or ("reflection" if request.reflection_kind else "fact")
    if (memory_type == "reflection") != bool(request.reflection_kind):
        raise InvalidInputError(
            "a reflection, and no other type, needs a reflection kind: inherit or derive"
        )
    return memory_type
