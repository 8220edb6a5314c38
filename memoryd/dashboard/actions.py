"""What each form asks of the service. An action says what it did."""

from collections.abc import Awaitable, Callable
from typing import get_args

from memoryd.dashboard.rendering import Done, Visit, link
from memoryd.dashboard.wording import WORKERS, condition, counted, deed, reach
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import NoteKind
from memoryd.schemas.replies import Forgotten, MemoryView, Remembered, TurnView
from memoryd.text.quoting import one_line

QUOTED_CHARS = 80
OUT_OF_DATE = "Nothing was changed, because that page was out of date"
_WAITING = "It is waiting to be indexed, and no agent is told of it until then: see the overview."


async def pause(visit: Visit) -> Done:
    await visit.call(operations.PAUSE, "worker")
    return Done(f"Paused: {_worker(visit)}.")


async def resume(visit: Visit) -> Done:
    await visit.call(operations.RESUME, "worker")
    return Done(f"Resumed: {_worker(visit)}.")


async def retry(visit: Visit) -> Done:
    retried = await visit.call(operations.RETRY)
    return Done(f"Put {retried.items:,} back in the backlog.")


async def add(visit: Visit) -> Done:
    text = _text(visit)
    if visit.fields.get("kind") in get_args(NoteKind):
        note = await visit.call(operations.CHANGE_NOTE, "project", "kind", action="add", text=text)
        return await _changed(visit, "Added", note)
    saved = await visit.call(operations.REMEMBER, "project", text=text)
    if saved.duplicate_of:
        return Done(f"That was already known, as {saved.duplicate_of}.")
    return await _saved(visit, saved)


async def edit(visit: Visit) -> Done:
    await _as_shown(visit)
    saved = await visit.call(operations.EDIT, "id", text=_text(visit))
    # The old text keeps its id, so the page of the memory is now another.
    moved = link("item", id=saved.duplicate_of or saved.id)
    is_own_page = visit.fields.get("back", "").startswith("item?")
    return (await _saved(visit, saved))._replace(page=moved if is_own_page else None)


async def pin(visit: Visit) -> Done:
    await _as_shown(visit)
    memory = await visit.call(operations.PIN, "id", "pinned")
    return await _changed(visit, "Pinned" if memory.pinned else "Unpinned", memory)


async def hide(visit: Visit) -> Done:
    await _as_shown(visit)
    return await _changed(visit, "Hid", await visit.call(operations.HIDE, "id"))


async def unhide(visit: Visit) -> Done:
    await _as_shown(visit)
    memory = await visit.call(operations.HIDE, "id", hidden=False)
    return await _changed(visit, "Suggested again" if memory.suggestion else "Brought back", memory)


async def accept(visit: Visit) -> Done:
    """Make a rule of a suggestion, or restore what was retired or closed."""
    before = await _as_shown(visit)
    memory = await visit.call(operations.DECIDE, "id", verdict="accept")
    return await _changed(visit, "Made a rule" if before.suggestion else "Restored", memory)


async def dismiss(visit: Visit) -> Done:
    """Dismiss a suggestion, retire a rule or close open work."""
    before = await _as_shown(visit)
    memory = await visit.call(operations.DECIDE, "id", verdict="dismiss")
    verb = "Dismissed" if before.suggestion else "Retired" if before.note == "rule" else "Closed"
    return await _changed(visit, verb, memory)


async def doubt(visit: Visit) -> Done:
    item = await _judge(visit, "wrong")
    return await _changed(visit, "Marked wrong, and left out of briefings", item)


async def trust(visit: Visit) -> Done:
    return await _changed(visit, "Marked right", await _judge(visit, "helpful"))


async def helpful(visit: Visit) -> Done:
    return Done(f"Marked helpful: {_quote((await _judge(visit, 'helpful')).text)}")


async def unmerge(visit: Visit) -> Done:
    await _as_shown(visit)
    return await _changed(visit, "Unmerged", await visit.call(operations.UNMERGE, "id"))


async def resolve(visit: Visit) -> Done:
    await _as_shown(visit)
    memory = await visit.call(operations.RESOLVE, "id", "other", "keep_both")
    verb = "Kept both this and the other" if "keep_both" in visit.fields else "Kept only"
    return await _changed(visit, verb, memory)


async def undo(visit: Visit) -> Done:
    change = await visit.call(operations.UNDO_CHANGE, "number")
    touched = [item for item in (change.item, change.other) if item]
    waiting = f" {_WAITING}" if any(map(_is_waiting, touched)) else ""
    return Done(f"Undid “{deed(change)}”: {_quote(change.item.text)}{waiting}")


async def forget(visit: Visit) -> Done:
    going = await visit.call(operations.FORGET, "id", dry_run=True)
    if visit.fields.get("seen") != toll(going):
        raise InvalidInputError(f"{OUT_OF_DATE}: other memories would now go with it.")
    return _forgotten(visit.fields["id"], await visit.call(operations.FORGET, "id"))


async def forget_string(visit: Visit) -> Done:
    # A form's `text` is shown again after an error, which this must not be.
    gone = await visit.call(operations.FORGET, text=visit.fields.get("string"))
    held = f"{counted(gone.masked, 'turn')} and {counted(gone.memories, 'memory', 'memories')}"
    return _forgotten(f"that string, which was in {held}", gone)


ACTIONS: dict[str, Callable[[Visit], Awaitable[Done]]] = {
    action.__name__: action
    for action in (
        *(pause, resume, retry, add, edit, pin, hide, unhide, accept, dismiss),
        *(doubt, trust, helpful, unmerge, resolve, undo, forget, forget_string),
    )
}


def toll(going: Forgotten) -> str:
    """What a person agrees to lose. The work log is written again, so it does not count."""
    return " ".join([str(going.memories), *(name for name in going.ids if name.startswith("m"))])


async def _as_shown(visit: Visit) -> MemoryView:
    """The form's memory, if it is still as the form's page showed it."""
    name = visit.fields.get("id", "")
    if not (memory := (await visit.memories([name])).get(name)):
        raise NotFoundError(f"there is no memory {name}")
    if condition(memory) != visit.fields.get("seen"):
        now = f"{_quote(memory.text)} is now {condition(memory)}"
        by = f", by {memory.superseded_by}" if memory.superseded_by else ""
        raise InvalidInputError(f"{OUT_OF_DATE}: {now}{by}.")
    return memory


async def _judge(visit: Visit, verdict: str) -> MemoryView | TurnView:
    if not visit.fields.get("id", "").startswith("t"):
        await _as_shown(visit)
    item = (await visit.call(operations.FEEDBACK, "id", verdict=verdict)).item
    assert isinstance(item, MemoryView | TurnView)
    return item


async def _changed(visit: Visit, verb: str, item: MemoryView | TurnView) -> Done:
    where = reach(item) if isinstance(item, MemoryView) else ""
    waiting = f" {_WAITING}" if _is_waiting(item) else ""
    what = "" if isinstance(item, MemoryView) else "the turn that begins "
    notice = f"{verb}{where}: {what}{_quote(item.text)}{waiting}"
    return Done(notice, undo=await _last_change(visit, item.id))


async def _saved(visit: Visit, saved: Remembered) -> Done:
    said = [f"Merged into {saved.duplicate_of}." if saved.duplicate_of else f"Saved as {saved.id}."]
    if saved.outcome == "queued":
        said.append(_WAITING)
    if saved.conflicts_with:
        said.append(f"It may conflict with {', '.join(saved.conflicts_with)}.")
    return Done(" ".join(said), undo=await _last_change(visit, saved.id))


async def _last_change(visit: Visit, name: str) -> int | None:
    last = (await visit.call(operations.CHANGES, id=name, limit=1)).changes
    return next((change.number for change in last if change.can_undo), None)


def _forgotten(what: str, gone: Forgotten) -> Done:
    backups = gone.backups and f"These backups still hold it: {', '.join(gone.backups)}."
    return Done(" ".join(part for part in (f"Forgot {what}.", backups, gone.warning) if part))


def _is_waiting(item: MemoryView | TurnView) -> bool:
    return isinstance(item, MemoryView) and item.state == "pending"


def _worker(visit: Visit) -> str:
    return next(name.lower() for key, name in WORKERS.items() if key == visit.fields["worker"])


def _text(visit: Visit) -> str:
    """A browser sends each line break as CR LF."""
    return visit.fields.get("text", "").replace("\r\n", "\n")


def _quote(text: str) -> str:
    return f"“{one_line(text, QUOTED_CHARS)}”"
