"""The corrections that a user makes to memories: pinning, doubting, editing and hiding them."""

from memoryd.schemas import requests
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Change, ChangeAction, Memory, Ref, Writer
from memoryd.schemas.replies import MemoryView, Remembered, Shown
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.memories import remember, settle_now
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.tables import Tables
from memoryd.workers.adoption import is_suggestion
from memoryd.workers.dedup.duplicates import build_dedup_context
from memoryd.workers.dedup.settling import revive


async def pin(runtime: Runtime, grant: Grant, request: requests.Pin) -> MemoryView:
    async with runtime.store.write() as tables:
        memory = await _original(grant, tables, request.id)
        if memory.state == "superseded":
            raise InvalidInputError(f"m{memory.id} is superseded: remember it again instead")
        if request.pinned and is_suggestion(memory):
            raise InvalidInputError(f"m{memory.id} is only a suggestion: accept it first")
        if request.pinned != memory.pinned:
            action: ChangeAction = "pin" if request.pinned else "unpin"
            await tables.changes.record(runtime.clock(), "person", action, memory)
        doubted = memory.doubted and not request.pinned
        await tables.memories.mark(memory.id, pinned=request.pinned, doubted=doubted)
        await lookup.review_state(runtime, tables, memory)
    return await _view(runtime, memory.id)


async def feedback(runtime: Runtime, grant: Grant, request: requests.Feedback) -> Shown:
    """`helpful` counts as use. A `wrong` memory or turn is not volunteered until confirmed."""
    ref, wrong = lookup.parse_id(request.id), request.verdict == "wrong"
    revived: list[int] = []
    async with runtime.store.write() as tables:
        await lookup.get_item(grant, tables, request.id)
        memory = None
        if ref.kind == "memory" or (wrong and ref.kind != "turn"):
            memory = await _original(grant, tables, request.id)
            ref = Ref("memory", memory.id)
        if not wrong:
            await tables.accesses.add(ref, "confirmed", runtime.clock())
        if memory:
            revived = await _doubt_memory(runtime, tables, memory, request.by, wrong=wrong)
        elif ref.kind == "turn":
            await _doubt_turn(tables, ref.id, request.by, runtime.clock(), wrong=wrong)
    await settle_now(runtime, revived)
    return await Views(runtime.store.read).shown(
        await lookup.get_item(grant, runtime.store.read, str(ref))
    )


async def _doubt_turn(tables: Tables, turn_id: int, by: Writer, now: float, *, wrong: bool) -> None:
    if wrong != bool(await tables.accesses.doubted_turns([turn_id])):
        await tables.accesses.doubt_turn(turn_id, wrong, now)
        action: ChangeAction = "doubt" if wrong else "trust"
        await tables.changes.add(Change(0, now, by, action, None, turn_id=turn_id))


async def _doubt_memory(
    runtime: Runtime, tables: Tables, memory: Memory, by: Writer, *, wrong: bool
) -> list[int]:
    """What a wrong memory had replaced comes back. Returns the ids of those."""
    replaced = await tables.memories.predecessors([memory.id]) if wrong else []
    for old in replaced:
        await revive(tables, old)
    if not wrong and memory.state == "archived" and memory.reflection_kind != "inherit":
        await tables.memories.unshelve(memory.id)
    if wrong != memory.doubted:
        action: ChangeAction = "doubt" if wrong else "trust"
        old_id = replaced[-1].id if replaced else None
        await tables.changes.record(runtime.clock(), by, action, memory, old_id)
    await tables.memories.mark(memory.id, pinned=memory.pinned, doubted=wrong)
    await lookup.review_state(runtime, tables, memory)
    return [old.id for old in replaced]


async def _view(runtime: Runtime, memory_id: int) -> MemoryView:
    tables = runtime.store.read
    [view] = await Views(tables).memories(await tables.memories.get([memory_id]))
    return view


async def _original(grant: Grant, tables: Tables, public_id: str) -> Memory:
    """What is said of a duplicate is meant of the memory that it was merged into."""
    memory = await lookup.get_memory(grant, tables, public_id)
    if memory.duplicate_of:
        return await lookup.get_memory(grant, tables, str(Ref("memory", memory.duplicate_of)))
    return memory


async def edit(runtime: Runtime, grant: Grant, request: requests.Edit) -> Remembered:
    """The new text is a new memory that replaces the old, which stays on record."""
    tables = runtime.store.read
    old = await _original(grant, tables, request.id)
    return await remember(
        runtime,
        grant,
        requests.Remember(
            text=request.text,
            project=(await tables.projects.get(old.project_id)).name,
            type=old.type,
            reflection_kind=old.reflection_kind,
            importance=old.importance,
            pinned=old.pinned,
            source=request.source,
            replaces=str(Ref("memory", old.id)),
        ),
        rewords=old,
    )


async def unmerge(runtime: Runtime, grant: Grant, request: requests.Unmerge) -> MemoryView:
    """Make a duplicate a memory of its own. It skips the guard, which would merge it again."""
    async with runtime.store.write() as tables:
        memory = await lookup.get_memory(grant, tables, request.id)
        if not memory.duplicate_of:
            raise InvalidInputError(f"m{memory.id} is not a duplicate")
        context = build_dedup_context(memory, runtime.settings.dedup)
        await revive(tables, memory)
        await tables.memories.activate(memory.id, context.normal, context.signature)
        await tables.memories.keep_apart(memory.id, [memory.duplicate_of])
        await tables.accesses.take_back(Ref("memory", memory.duplicate_of), "restated", memory.at)
        now = runtime.clock()
        await tables.changes.record(now, "person", "unmerge", memory, memory.duplicate_of)
    runtime.supervisor.wake("encoding")
    return await _view(runtime, memory.id)


async def resolve(runtime: Runtime, grant: Grant, request: requests.Resolve) -> MemoryView:
    """Of two memories that may conflict, one takes the other's place and pin, or both stand."""
    async with runtime.store.write() as tables:
        kept = await _original(grant, tables, request.id)
        other = await _original(grant, tables, request.other)
        links = await tables.memories.conflicts([kept.id])
        if kept.state == "superseded" or other.id not in links.get(kept.id, []):
            raise InvalidInputError(f"m{kept.id} and m{other.id} are not in conflict")
        await tables.memories.unlink(kept.id, other.id)
        action: ChangeAction = "keep_both" if request.keep_both else "resolve"
        await tables.changes.record(runtime.clock(), "person", action, kept, other.id)
        if request.keep_both:
            await tables.memories.keep_apart(kept.id, [other.id])
        else:
            await tables.memories.supersede(other.id, kept.id)
            await tables.accesses.add(Ref("memory", kept.id), "confirmed", runtime.clock())
            await tables.memories.mark(kept.id, pinned=kept.pinned or other.pinned, doubted=False)
            await lookup.review_state(runtime, tables, kept)
    return await _view(runtime, kept.id)


async def hide(runtime: Runtime, grant: Grant, request: requests.Hide) -> MemoryView:
    """A hidden memory is out of recall, context, counts and the duplicate check."""
    async with runtime.store.write() as tables:
        memory = await _original(grant, tables, request.id)
        if memory.state == "superseded":
            raise InvalidInputError(f"m{memory.id} is superseded, and so already out of use")
        action: ChangeAction = "unhide"
        if request.hidden == (memory.state == "hidden"):
            return (await Views(tables).memories([memory]))[0]
        if request.hidden:
            action = "dismiss" if is_suggestion(memory) else "hide"
            await tables.memories.hide(memory.id)
        elif await tables.changes.is_dismissed(memory):
            await tables.memories.suggest(memory.id)
        else:
            await revive(tables, memory)
        await tables.changes.record(runtime.clock(), request.by, action, memory)
    await settle_now(runtime, [memory.id])
    return await _view(runtime, memory.id)
