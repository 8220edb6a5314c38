"""Amending stored turns when a later record says more: who sent them, or that they are void."""

from collections.abc import Mapping, Sequence

from memoryd.schemas.records import Author, Session
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Mention
from memoryd.store.tables.forgetting import Deletion
from memoryd.text.authorship import is_from_agent


async def withdraw(tables: Tables, session: Session, mentions: Sequence[Mention]) -> list[int]:
    """Mark the turns as taken back, and return their ids."""
    ids = await tables.deliveries.stored_as(session, mentions)
    if await tables.turns.withdraw(ids):
        await read_again(tables, session)
    return ids


async def reattribute(
    runtime: Runtime,
    session: Session,
    parent: str | None,
    authors: Mapping[Author, Sequence[Mention]],
) -> list[int]:
    """Correct the turns that were taken for a person's, and return their ids.

    If the session turns out to be a subagent's, that is all of them.
    """
    adopted = parent if session.parent is None else None
    if not (authors or adopted):
        return []
    changed = []
    async with runtime.store.write() as tables:
        for author, mentions in authors.items():
            ids = await tables.deliveries.stored_as(session, mentions)
            changed += await tables.turns.disown(ids, author)
        if "agent" in authors:  # Earlier releases stored a hook's copy apart, as the user's.
            tagged = await tables.turns.tagged_prompts(session)
            ids = [turn.id for turn in tagged if is_from_agent(turn.text)]
            changed += await tables.turns.disown(ids, "agent")
        if adopted:
            await tables.sessions.set_parent(session, adopted)
            ids = await tables.forgetting.turns_of([session.id])
            changed += await tables.turns.disown(ids, "agent")
        if changed:
            await read_again(tables, session)
    return changed


async def unlearn(runtime: Runtime, turns: Sequence[int]) -> None:
    """Delete the memories that were drawn from these turns alone, unless the user pinned them."""
    from memoryd.service.forget.deleting import delete  # Forgetting itself takes in turns.

    memories, void = runtime.store.read.memories, set(turns)
    baseless = [
        memory.id
        for memory in await memories.get(await memories.drawn_from(turns))
        if memory.source == "distillation"
        and not memory.pinned
        and void.issuperset(await memories.sources([memory.id]))
    ]
    await delete(runtime.store, Deletion(memories=baseless))


async def read_again(tables: Tables, session: Session) -> None:
    await tables.distillations.remove(await tables.distillations.of_sessions([session.id]))
    await tables.handoffs.restart([session.id])
    await tables.sessions.restart(session.id)
