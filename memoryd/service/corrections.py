"""The corrections that a user makes to memories: pinning, doubting, editing and hiding them."""

from memoryd.schemas import requests
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Memory, Ref
from memoryd.schemas.replies import MemoryView, Remembered, Shown
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.memories import remember, settled
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.tables import Tables
from memoryd.workers.dedup.duplicates import build_dedup_context
from memoryd.workers.dedup.settling import revive


async def pin(runtime: Runtime, grant: Grant, request: requests.Pin) -> MemoryView:
    async with runtime.store.write() as tables:
        memory = await _original(grant, tables, request.id)
        if memory.state == "superseded":
            raise InvalidInputError(f"m{memory.id} is superseded: remember it again instead")
        doubted = memory.doubted and not request.pinned
        await tables.memories.mark(memory.id, pinned=request.pinned, doubted=doubted)
        await lookup.review_state(runtime, tables, memory)
    return await _view(runtime, memory.id)


async def feedback(runtime: Runtime, grant: Grant, request: requests.Feedback) -> Shown:
    """`helpful` counts as use. A `wrong` memory or turn is not volunteered until confirmed."""
    ref, wrong = lookup.parse_id(request.id), request.verdict == "wrong"
    async with runtime.store.write() as tables:
        await lookup.get_item(grant, tables, request.id)
        memory = None
        if ref.kind == "turn":
            await tables.accesses.doubt_turn(ref.id, wrong, runtime.clock())
        elif wrong or ref.kind == "memory":
            memory = await _original(grant, tables, request.id)
            ref = Ref("memory", memory.id)
        if wrong:
            for replaced in await tables.memories.predecessors([memory.id]) if memory else []:
                await revive(tables, replaced)
        else:
            await tables.accesses.add(ref, "confirmed", runtime.clock())
            if memory and memory.state == "archived" and memory.reflection_kind != "inherit":
                await tables.memories.unshelve(memory.id)
        if memory:
            await tables.memories.mark(memory.id, pinned=memory.pinned, doubted=wrong)
            await lookup.review_state(runtime, tables, memory)
    runtime.supervisor.wake("encoding")
    return await Views(runtime.store.read).shown(
        await lookup.get_item(grant, runtime.store.read, str(ref))
    )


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
    runtime.supervisor.wake("encoding")
    return await _view(runtime, memory.id)


async def resolve(runtime: Runtime, grant: Grant, request: requests.Resolve) -> MemoryView:
    """Of two memories that may conflict, one supersedes the other, or both stand."""
    async with runtime.store.write() as tables:
        kept = await _original(grant, tables, request.id)
        other = await _original(grant, tables, request.other)
        links = await tables.memories.conflicts([kept.id])
        if kept.state == "superseded" or other.id not in links.get(kept.id, []):
            raise InvalidInputError(f"m{kept.id} and m{other.id} are not in conflict")
        await tables.memories.unlink(kept.id, other.id)
        if request.keep_both:
            await tables.memories.keep_apart(kept.id, [other.id])
        else:
            await tables.memories.supersede(other.id, kept.id)
            await tables.accesses.add(Ref("memory", kept.id), "confirmed", runtime.clock())
            await tables.memories.mark(kept.id, pinned=kept.pinned, doubted=False)
            await lookup.review_state(runtime, tables, kept)
    return await _view(runtime, kept.id)


async def hide(runtime: Runtime, grant: Grant, request: requests.Hide) -> MemoryView:
    """A hidden memory is out of recall, context, counts and the duplicate check."""
    async with runtime.store.write() as tables:
        memory = await _original(grant, tables, request.id)
        if memory.state == "superseded":
            raise InvalidInputError(f"m{memory.id} is superseded, and so already out of use")
        if request.hidden:
            await tables.memories.hide(memory.id)
        elif memory.state == "hidden":
            await revive(tables, memory)
        [memory] = await tables.memories.get([memory.id])
    if memory.state == "pending":
        runtime.supervisor.wake("encoding")
        await settled(runtime, memory)
    return await _view(runtime, memory.id)
