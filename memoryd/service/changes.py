"""The list of what has changed, and undoing any change in it."""

from collections.abc import Sequence

from memoryd.schemas import replies, requests
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import STANDING, Change, Memory, Ref
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.memories import settle_now
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views, change_view
from memoryd.store.tables import Tables
from memoryd.text.quoting import one_line
from memoryd.workers import adoption
from memoryd.workers.dedup.settling import revive

TURN_CHARS = 300


async def list_changes(
    runtime: Runtime, grant: Grant, request: requests.ListChanges
) -> replies.Changes:
    """Newest first: those of one memory or turn, or else of a project."""
    tables = runtime.store.read
    if request.id:
        await lookup.get_item(grant, tables, request.id)
        found = await _of_item(tables, lookup.parse_id(request.id))
        found = [c for c in reversed(found) if not request.before or c.id < request.before]
    else:
        projects = await lookup.visible_from(runtime, grant, request.project)
        found = await tables.changes.listed(projects, request.before, request.limit + 1)
    page = found[: request.limit]
    return replies.Changes(
        changes=await _entries(tables, page), next=page[-1].id if len(found) > len(page) else None
    )


async def undo_change(
    runtime: Runtime, grant: Grant, request: requests.UndoChange
) -> replies.ChangeEntry:
    change = await undo(runtime, grant, request.number)
    if not (entries := await _entries(runtime.store.read, [change])):
        raise NotFoundError(f"{change.ref} was forgotten meanwhile")
    return entries[0].model_copy(update={"undone": True, "can_undo": False})


async def undo(runtime: Runtime, grant: Grant, number: int) -> Change:
    """Put back what a change did, unless something else has changed that since."""
    async with runtime.store.write() as tables:
        change = await _granted(grant, tables, number)
        if change.undone_at is not None:
            raise InvalidInputError("that change was already undone")
        if not await _holds(tables, change):
            raise InvalidInputError(f"{change.ref} has changed since: undo the later change first")
        if change.turn_id:
            doubted = change.action != "doubt"
            await tables.accesses.doubt_turn(change.turn_id, doubted, runtime.clock())
        else:
            memory, old = await _touched(tables, change)
            await _reverse(tables, change, memory, old, runtime.clock())
            await lookup.review_state(runtime, tables, memory)
        await tables.changes.mark_undone(change, runtime.clock())
    await settle_now(runtime, [each for each in (change.old_id, change.memory_id) if each])
    return change


async def _of_item(tables: Tables, ref: Ref) -> list[Change]:
    if ref.kind == "turn":
        return await tables.changes.of_turn(ref.id)
    return await tables.changes.of_memories([ref.id]) if ref.kind == "memory" else []


async def _granted(grant: Grant, tables: Tables, number: int) -> Change:
    """The refusal is the same whether or not there is such a change."""
    missing = NotFoundError(f"there is no change {number}")
    if (change := await tables.changes.get(number)) is None:
        raise missing
    try:
        await lookup.get_item(grant, tables, str(change.ref))
    except NotFoundError:
        raise missing from None
    return change


async def _touched(tables: Tables, change: Change) -> tuple[Memory, Memory | None]:
    found = {m.id: m for m in await tables.memories.get([change.ref.id, change.old_id or 0])}
    if change.ref.id not in found:
        raise NotFoundError(f"{change.ref} was forgotten meanwhile")
    return found[change.ref.id], found.get(change.old_id or 0)


def _stands(memory: Memory | None) -> bool:
    return memory is not None and memory.state in STANDING and not adoption.is_suggestion(memory)


async def _holds(tables: Tables, change: Change) -> bool:
    """Whether things are still as the change left them."""
    if change.turn_id:
        doubted = bool(await tables.accesses.doubted_turns([change.turn_id]))
        return doubted == (change.action == "doubt")
    memory, old = await _touched(tables, change)
    stands, suggested = _stands(memory), adoption.is_suggestion(memory)
    # A new wording that was already known is merged, and its original takes the old one's place.
    took_over = old is not None and old.superseded_by == (memory.duplicate_of or memory.id)
    return {
        "add": stands,
        "replace": stands or (memory.state == "duplicate" and took_over),
        "supersede": took_over,
        "resolve": took_over,
        "close": memory.state == "superseded" and not memory.superseded_by,
        "reopen": stands,
        "hide": memory.state == "hidden",
        "unhide": stands or suggested,
        "accept": stands,
        "dismiss": memory.state == "hidden",
        "demote": suggested,
        "pin": stands and memory.pinned,
        "unpin": stands and not memory.pinned,
        "doubt": (stands or suggested) and memory.doubted,
        "trust": (stands or suggested) and not memory.doubted,
        "keep_both": stands and _stands(old),
        "unmerge": stands and _stands(old),
    }[change.action]


async def _reverse(  # noqa: C901 (one case for each action)
    tables: Tables, change: Change, memory: Memory, old: Memory | None, now: float
) -> None:
    memories = tables.memories
    match change.action:
        case "add" | "unhide":
            await memories.hide(memory.id)
        case "replace":
            if old and old.superseded_by == (memory.duplicate_of or memory.id):
                await _bring_back(tables, old, now)
            if not memory.duplicate_of:
                await memories.hide(memory.id)
        case "supersede" if old:
            await _bring_back(tables, old, now)
        case "resolve" if old:
            await _bring_back(tables, old, now)
            await _link(tables, memory, old)
            pinned = memory.pinned and (change.was_pinned or not old.pinned)
            await memories.mark(memory.id, pinned=pinned, doubted=change.was_doubted)
        case "close" | "demote":
            await _bring_back(tables, memory, now)
        case "reopen":
            await memories.close(memory.id, now)
        case "hide":
            await revive(tables, memory)
        case "accept" | "dismiss":
            await memories.suggest(memory.id)
        case "pin" | "unpin":
            doubted = memory.doubted or (change.action == "pin" and change.was_doubted)
            await memories.mark(memory.id, pinned=change.was_pinned, doubted=doubted)
        case "doubt" | "trust":
            await memories.mark(memory.id, pinned=memory.pinned, doubted=change.was_doubted)
            if old and _stands(old):  # It had come back, in the place of what was marked wrong.
                await memories.supersede(old.id, memory.id)
        case "keep_both" if old:
            await memories.stop_keeping_apart(memory.id, old.id)
            await _link(tables, memory, old)
        case "unmerge" if old:
            await memories.stop_keeping_apart(memory.id, old.id)
            await adoption.join(tables, memory, old)


async def _bring_back(tables: Tables, memory: Memory, now: float) -> None:
    await tables.memories.unshelve(memory.id)
    await revive(tables, memory)
    if memory.kind == "rule":  # Or the prompt that took it back would do so again.
        await tables.accesses.add(Ref("memory", memory.id), "confirmed", now)


async def _link(tables: Tables, one: Memory, other: Memory) -> None:
    """Have two memories conflict again. That is now the person's to settle, not a chat model's."""
    earlier, later = sorted((one.id, other.id))
    await tables.memories.link(later, earlier)
    await tables.judging.note_conflict(later, earlier)


async def _entries(tables: Tables, changes: Sequence[Change]) -> list[replies.ChangeEntry]:
    views = Views(tables)
    ids = [each for c in changes for each in (c.memory_id, c.old_id) if each]
    memories = {m.id: m for m in await views.memories(await tables.memories.get(ids))}
    turns = await views.turns(await tables.turns.get([c.turn_id for c in changes if c.turn_id]))
    items: dict[str, replies.MemoryView | replies.TurnView] = {
        **memories,
        **{t.id: t.model_copy(update={"text": one_line(t.text, TURN_CHARS)}) for t in turns},
    }
    return [
        replies.ChangeEntry(
            **dict(view),
            item=items[view.id],
            other=memories.get(view.replaced or ""),
            can_undo=not view.undone and await _holds(tables, change),
        )
        for change, view in zip(changes, map(change_view, changes), strict=True)
        if view.id in items
    ]
