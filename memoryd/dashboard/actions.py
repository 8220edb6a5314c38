"""What each form asks of the service. An action says what it did."""

from collections.abc import Awaitable, Callable

from memoryd.dashboard.rendering import Done, Visit, link
from memoryd.schemas import operations
from memoryd.schemas.replies import Remembered
from memoryd.text.quoting import one_line

QUOTED_CHARS = 80
_REFLECTIONS = {"rule": "inherit", "open work": "derive"}


async def pause(visit: Visit) -> Done:
    await visit.call(operations.PAUSE, "worker")
    return Done(f"Paused {visit.fields['worker']}.")


async def resume(visit: Visit) -> Done:
    await visit.call(operations.RESUME, "worker")
    return Done(f"Resumed {visit.fields['worker']}.")


async def retry(visit: Visit) -> Done:
    retried = await visit.call(operations.RETRY)
    return Done(f"Put {retried.items:,} back in the backlog.")


async def add(visit: Visit) -> Done:
    kind = visit.fields.get("kind", "fact")
    typed = {"reflection_kind": _REFLECTIONS[kind]} if kind in _REFLECTIONS else {"type": kind}
    saved = await visit.call(operations.REMEMBER, "project", text=_text(visit), **typed)
    return Done(_saved(saved))


async def edit(visit: Visit) -> Done:
    saved = await visit.call(operations.EDIT, "id", text=_text(visit))
    # The old text keeps its id, so the page of the memory is now another.
    moved = link("item", id=saved.duplicate_of or saved.id)
    return Done(_saved(saved), moved if visit.fields.get("back", "").startswith("item?") else None)


async def pin(visit: Visit) -> Done:
    memory = await visit.call(operations.PIN, "id", "pinned")
    return Done(f"{'Pinned' if memory.pinned else 'Unpinned'} {_quote(memory.text)}")


async def hide(visit: Visit) -> Done:
    memory = await visit.call(operations.HIDE, "id")
    return Done(f"Hid {_quote(memory.text)}", undo=("unhide", memory.id))


async def unhide(visit: Visit) -> Done:
    memory = await visit.call(operations.HIDE, "id", hidden=False)
    return Done(f"Brought back {_quote(memory.text)}")


async def accept(visit: Visit) -> Done:
    memory = await visit.call(operations.DECIDE, "id", verdict="accept")
    now = "a rule" if memory.reflection_kind == "inherit" else "open"
    return Done(f"{_quote(memory.text)} is now {now}.")


async def dismiss(visit: Visit) -> Done:
    """Dismiss a suggestion, retire a rule or close open work."""
    memory = await visit.call(operations.DECIDE, "id", verdict="dismiss")
    if memory.state == "hidden":
        return Done(f"{_quote(memory.text)} will not be suggested again.")
    verb = "Retired" if memory.reflection_kind == "inherit" else "Closed"
    return Done(f"{verb} {_quote(memory.text)}", undo=("accept", memory.id))


async def feedback(visit: Visit) -> Done:
    item = (await visit.call(operations.FEEDBACK, "id", "verdict")).item
    if visit.fields["verdict"] == "wrong":
        return Done(f"Marked as wrong, and no longer offered to agents: {_quote(item.text)}")
    return Done(f"Marked as helpful: {_quote(item.text)}")


async def unmerge(visit: Visit) -> Done:
    memory = await visit.call(operations.UNMERGE, "id")
    return Done(f"{_quote(memory.text)} stands by itself again.")


async def resolve(visit: Visit) -> Done:
    memory = await visit.call(operations.RESOLVE, "id", "other", "keep_both")
    return Done("Kept both." if "keep_both" in visit.fields else f"Kept {_quote(memory.text)}")


async def forget(visit: Visit) -> Done:
    gone = await visit.call(operations.FORGET, "id")
    backups = gone.backups and f"These backups still hold it: {', '.join(gone.backups)}."
    said = (part for part in (f"Forgot {visit.fields['id']}.", backups, gone.warning) if part)
    return Done(" ".join(said), "sessions" if gone.sessions else None)


ACTIONS: dict[str, Callable[[Visit], Awaitable[Done]]] = {
    action.__name__: action
    for action in (
        *(pause, resume, retry, add, edit, pin, hide, unhide),
        *(accept, dismiss, feedback, unmerge, resolve, forget),
    )
}


def _text(visit: Visit) -> str:
    """A browser sends each line break as CR LF."""
    return visit.fields.get("text", "").replace("\r\n", "\n")


def _saved(saved: Remembered) -> str:
    if saved.duplicate_of:
        return f"That was already known, as {saved.duplicate_of}."
    rivals = f" It may conflict with {', '.join(saved.conflicts_with)}."
    return f"Saved as {saved.id}.{rivals if saved.conflicts_with else ''}"


def _quote(text: str) -> str:
    return f"“{one_line(text, QUOTED_CHARS)}”"
