"""Forgetting: the one way, besides a retention setting, that anything is deleted.

What goes is worked out first, by reading alone. A dry run stops there.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from memoryd.distill import extractors, worklog
from memoryd.schemas.errors import InvalidInputError, NotFoundError, StoreError
from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.records import Memory, Ref, Session, Turn
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Forget, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.lookup import find_project, get_item, redact_key
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion
from memoryd.text.guard import normalise
from memoryd.workers.dedup.settling import revive
from memoryd.workers.harvest import harvest_key

IDS_SHOWN = 20
EXCERPT_CHARACTERS = 400


async def forget(runtime: Runtime, grant: Grant, request: Forget) -> Forgotten:
    if request.dry_run:
        deletion = await _plan(runtime, grant, runtime.store.read, request)
        reply = await _report(grant, runtime.store.read, request, deletion)
    else:
        async with runtime.store.write() as tables:
            deletion = await _plan(runtime, grant, tables, request)
            reply = await _report(grant, tables, request, deletion)
            if request.id and not deletion.turns:
                await _bar_from_harvest(tables, deletion.memories)
            await _delete(tables, deletion)
        runtime.publish(ItemsForgotten(reply.turns + reply.memories + reply.distillations))
        reply = reply.model_copy(update={"warning": await _scrub(runtime)})
    backups = [str(file) for file in await runtime.store.backups_holding(deletion)]
    return reply.model_copy(update={"backups": backups})


async def _plan(runtime: Runtime, grant: Grant, tables: Tables, request: Forget) -> Deletion:
    if request.text or request.scrub_backups:
        raise InvalidInputError("forgetting a text, or from backups, is not supported")
    if request.id:
        return await _plan_for_item(grant, tables, request.id)
    project = await _project_id(runtime, grant, request.project) if request.project else 0
    if request.source_ids:
        known = [await tables.memories.known_as(project, key) for key in request.source_ids]
        found = await tables.memories.get([memory_id for memory_id in known if memory_id])
        deletion = Deletion(memories=[memory.id for memory in found])
    elif request.session:
        deletion = await _with_sessions(
            grant, tables, await _named(grant, tables, request.session, project)
        )
    elif request.file:
        grant.require("owner", "forgetting by file")
        deletion = await _with_sessions(
            grant, tables, await _read_from(tables, request.file, project)
        )
    else:
        sessions = await tables.forgetting.sessions_in(project)
        deletion = await _with_sessions(grant, tables, sessions, project)
    if not (deletion.turns or deletion.memories):
        origin = "file" if request.file or request.source_ids else "project"
        raise NotFoundError(f"nothing is stored from that {origin}")
    return deletion


async def _project_id(runtime: Runtime, grant: Grant, ref: ProjectRef) -> int:
    if (project := await find_project(runtime, grant, ref)) is None:
        raise NotFoundError("there is no such project: see `memoryd projects`")
    return project.id


async def _plan_for_item(grant: Grant, tables: Tables, public_id: str) -> Deletion:
    item = await get_item(grant, tables, public_id)
    if isinstance(item, Memory):  # Its duplicates say the same thing, so they go with it.
        duplicates = await tables.memories.duplicates([item.id])
        return Deletion(memories=[item.id, *(duplicate.id for duplicate in duplicates)])
    sessions = await tables.sessions.get([item.session_id])
    if not isinstance(item, Turn):
        return Deletion(sessions, distillations=[item.id])
    memories = await tables.memories.drawn_from([item.id])
    distillations = await tables.distillations.of_sessions([item.session_id])
    return Deletion(sessions, [item.id], memories, distillations)


async def _report(grant: Grant, tables: Tables, request: Forget, deletion: Deletion) -> Forgotten:
    refs = chain(
        (Ref("turn", n) for n in deletion.turns),
        (Ref("memory", n) for n in deletion.memories),
        (Ref("distillation", n) for n in deletion.distillations),
    )
    sources = [] if deletion.turns else await tables.memories.sources(deletion.memories)
    excerpt = None
    if request.id and request.dry_run:
        item = await get_item(grant, tables, request.id)
        text = item.text if isinstance(item, Turn | Memory) else worklog.as_text(item.lines)
        excerpt = text[:EXCERPT_CHARACTERS]
    return Forgotten(
        dry_run=request.dry_run,
        sessions=0 if request.id else sum(session.turns > 0 for session in deletion.sessions),
        turns=len(deletion.turns),
        memories=len(deletion.memories),
        distillations=len(deletion.distillations),
        promoted=len(await _survivors(tables, deletion.memories)),
        ids=[str(ref) for ref in islice(refs, IDS_SHOWN)],
        sources=[str(Ref("turn", n)) for n in list(dict.fromkeys(sources))[:IDS_SHOWN]],
        excerpt=excerpt,
    )


async def _scrub(runtime: Runtime) -> str | None:
    """The rows are gone by now, so a failure here must not pass for a failure to forget."""
    try:
        return await runtime.store.scrub()
    except StoreError as error:
        return f"The text may stay in the store's files until the next forget: {error}"


async def _named(grant: Grant, tables: Tables, name: str, project: int) -> list[Session]:
    sessions = await tables.sessions.named(
        redact_key(name), [project] if project else grant.projects
    )
    if not sessions:
        raise NotFoundError("there is no such session: see `memoryd sessions`")
    if len({session.project_id for session in sessions}) > 1:
        raise InvalidInputError("several projects have a session of that name: name the project")
    return sessions


async def _read_from(tables: Tables, path: str, project: int) -> list[Session]:
    """Whole sessions, since a hook may have delivered some of the file's turns before it."""
    files = await tables.forgetting.files()

    def matching() -> list[int]:
        real, label = os.path.realpath(path), redact_key(path)
        return [
            session_id
            for file, session_id in files
            if file == label or Path(os.path.realpath(file)).is_relative_to(real)
        ]

    sessions = await tables.sessions.get(await asyncio.to_thread(matching))
    return [session for session in sessions if project in (0, session.project_id)]


async def _with_sessions(
    grant: Grant, tables: Tables, chosen: Sequence[Session], project: int = 0
) -> Deletion:
    """The sessions and their subagents', all that was made from them, and a project's memories."""
    sessions: dict[int, Session] = {}
    for session in chosen:
        if session.id not in sessions:
            family = await tables.sessions.family(session, grant.projects)
            sessions.update((member.id, member) for member in family)
    ids = list(sessions)
    turns = await tables.forgetting.turns_of(ids)
    memories = {
        *await tables.forgetting.memories_of(ids, project),
        *await tables.memories.drawn_from(turns),
    }
    distillations = await tables.distillations.of_sessions(ids)
    return Deletion(list(sessions.values()), turns, sorted(memories), distillations)


async def _delete(tables: Tables, deletion: Deletion) -> None:
    projects = await tables.forgetting.projects_of(deletion)
    await _hand_over(tables, deletion.memories)
    await tables.memories.remove(deletion.memories)
    await tables.distillations.remove(deletion.distillations)
    if deletion.turns:
        await tables.handoffs.restart([session.id for session in deletion.sessions])
    await tables.turns.remove(deletion.turns)
    await tables.accesses.remove("memory", deletion.memories)
    await tables.accesses.remove("distillation", deletion.distillations)
    await tables.accesses.remove("turn", deletion.turns)
    if deletion.turns:
        for session in deletion.sessions:
            await tables.sessions.restart(session.id)
    await tables.forgetting.clear_traces(deletion, projects)


async def _survivors(tables: Tables, ids: Sequence[int]) -> dict[int, list[Memory]]:
    """For each of the memories, its duplicates that came from elsewhere."""
    gone, survivors = set(ids), defaultdict(list)
    for duplicate in await tables.memories.duplicates(ids):
        if duplicate.duplicate_of and duplicate.id not in gone:
            survivors[duplicate.duplicate_of].append(duplicate)
    return survivors


async def _hand_over(tables: Tables, ids: Sequence[int]) -> None:
    """Leave no memory that stays depending on one that goes."""
    survivors = await _survivors(tables, ids)
    successors = await tables.forgetting.successors(ids)
    for original in await tables.memories.get(list(survivors)):
        await _promote(tables, original, survivors[original.id])
        successors[original.id] = survivors[original.id][0].id
    for old in await tables.memories.predecessors(ids):
        if old.id in successors:
            continue
        # It yields to the next replacement that stays, or is current again.
        successor, seen = old.superseded_by, set()
        while successor in successors and successor not in seen:
            seen.add(successor)
            successor = successors[successor]
        if successor and successor != old.id and successor not in successors:
            await tables.memories.supersede(old.id, successor)
        else:
            await revive(tables, old)


async def _promote(tables: Tables, original: Memory, duplicates: list[Memory]) -> None:
    """The oldest takes the original's place, so what was hidden or outdated stays so."""
    heir, *others = duplicates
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
            said = [f.text for f in extractors.preferences([turn]) if normalise(f.text) == normal]
            keys = [harvest_key(turn.id, kind, text) for text in {memory.text, *said}]
            await tables.forgetting.bar(memory, keys)
