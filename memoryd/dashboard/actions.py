"""What each form asks of the service. An action returns a sentence on what it did."""

from collections.abc import Awaitable, Callable

from memoryd.dashboard.rendering import Visit
from memoryd.schemas import operations


async def pause(visit: Visit) -> str:
    await visit.call(operations.PAUSE, "worker")
    return f"Paused {visit.fields['worker']}."


async def resume(visit: Visit) -> str:
    await visit.call(operations.RESUME, "worker")
    return f"Resumed {visit.fields['worker']}."


async def retry(visit: Visit) -> str:
    retried = await visit.call(operations.RETRY)
    return f"Put {retried.items:,} back in the backlog."


async def pin(visit: Visit) -> str:
    memory = await visit.call(operations.PIN, "id", "pinned")
    return f"{'Pinned' if memory.pinned else 'Unpinned'} {memory.id}."


async def hide(visit: Visit) -> str:
    memory = await visit.call(operations.HIDE, "id", "hidden")
    return f"{memory.id} is now {memory.state}."


async def edit(visit: Visit) -> str:
    # A browser sends each line break as CR LF.
    text = visit.fields.get("text", "").replace("\r\n", "\n")
    saved = await visit.call(operations.EDIT, "id", text=text)
    repeats = f" It repeats {saved.duplicate_of}." if saved.duplicate_of else ""
    return f"Saved as {saved.id}.{repeats}"


async def unmerge(visit: Visit) -> str:
    memory = await visit.call(operations.UNMERGE, "id")
    return f"{memory.id} stands by itself again."


async def resolve(visit: Visit) -> str:
    memory = await visit.call(operations.RESOLVE, "id", "other", "keep_both")
    return f"Resolved the conflict between {memory.id} and {visit.fields['other']}."


async def forget(visit: Visit) -> str:
    gone = await visit.call(operations.FORGET, "id")
    backups = gone.backups and f"These backups still hold it: {', '.join(gone.backups)}."
    return " ".join(
        said for said in (f"Forgot {visit.fields['id']}.", backups, gone.warning) if said
    )


ACTIONS: dict[str, Callable[[Visit], Awaitable[str]]] = {
    action.__name__: action
    for action in (pause, resume, retry, pin, hide, edit, unmerge, resolve, forget)
}
