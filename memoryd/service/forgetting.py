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
from memoryd.service.core import Core, redact_key
from memoryd.service.grants import current_grant
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion
from memoryd.text.guard import normalise
from memoryd.workers.dedup.settling import revive
from memoryd.workers.harvest import harvest_key

IDS_SHOWN = 20
EXCERPT_CHARACTERS = 400


class Forgetting(Core):
    async def forget(self, request: Forget) -> Forgotten:
        if request.dry_run:
            doomed = await self._doomed(self._store.read, request)
            reply = await self._account(self._store.read, request, doomed)
        else:
            async with self._store.write() as tables:
                doomed = await self._doomed(tables, request)
                reply = await self._account(tables, request, doomed)
                if request.id and not doomed.turns:
                    await _bar_from_harvest(tables, doomed.memories)
                await _delete(tables, doomed)
            self._with.publish(ItemsForgotten(reply.turns + reply.memories + reply.distillations))
            reply = reply.model_copy(update={"warning": await self._scrub()})
        backups = [str(file) for file in await self._store.backups_holding(doomed)]
        return reply.model_copy(update={"backups": backups})

    async def _doomed(self, tables: Tables, request: Forget) -> Deletion:
        if request.id:
            return await self._with_item(tables, request.id)
        project = await self._project_id(request.project) if request.project else 0
        if request.source_ids:
            known = [await tables.memories.known_as(project, key) for key in request.source_ids]
            found = await tables.memories.get([memory_id for memory_id in known if memory_id])
            doomed = Deletion(memories=[memory.id for memory in found])
        elif request.session:
            doomed = await _with_sessions(tables, await _named(tables, request.session, project))
        elif request.file:
            current_grant().require("owner", "forgetting by file")
            doomed = await _with_sessions(tables, await _read_from(tables, request.file, project))
        else:
            sessions = await tables.forgetting.sessions_in(project)
            doomed = await _with_sessions(tables, sessions, project)
        if not (doomed.turns or doomed.memories):
            origin = "file" if request.file or request.source_ids else "project"
            raise NotFoundError(f"nothing is stored from that {origin}")
        return doomed

    async def _project_id(self, ref: ProjectRef) -> int:
        if (project := await self._find_project(ref)) is None:
            raise NotFoundError("there is no such project: see `memoryd projects`")
        return project.id

    async def _with_item(self, tables: Tables, public_id: str) -> Deletion:
        item = await self._item(tables, public_id)
        if isinstance(item, Memory):  # Its duplicates say the same thing, so they go with it.
            duplicates = await tables.memories.duplicates([item.id])
            return Deletion(memories=[item.id, *(duplicate.id for duplicate in duplicates)])
        sessions = await tables.sessions.get([item.session_id])
        if not isinstance(item, Turn):
            return Deletion(sessions, distillations=[item.id])
        memories = await tables.memories.drawn_from([item.id])
        distillations = await tables.distillations.of_sessions([item.session_id])
        return Deletion(sessions, [item.id], memories, distillations)

    async def _account(self, tables: Tables, request: Forget, doomed: Deletion) -> Forgotten:
        refs = chain(
            (Ref("turn", n) for n in doomed.turns),
            (Ref("memory", n) for n in doomed.memories),
            (Ref("distillation", n) for n in doomed.distillations),
        )
        sources = [] if doomed.turns else await tables.memories.sources(doomed.memories)
        excerpt = None
        if request.id and request.dry_run:
            item = await self._item(tables, request.id)
            text = item.text if isinstance(item, Turn | Memory) else worklog.as_text(item.lines)
            excerpt = text[:EXCERPT_CHARACTERS]
        return Forgotten(
            dry_run=request.dry_run,
            sessions=0 if request.id else sum(session.turns > 0 for session in doomed.sessions),
            turns=len(doomed.turns),
            memories=len(doomed.memories),
            distillations=len(doomed.distillations),
            promoted=len(await _survivors(tables, doomed.memories)),
            ids=[str(ref) for ref in islice(refs, IDS_SHOWN)],
            sources=[str(Ref("turn", n)) for n in list(dict.fromkeys(sources))[:IDS_SHOWN]],
            excerpt=excerpt,
        )

    async def _scrub(self) -> str | None:
        """The rows are gone by now, so a failure here must not pass for a failure to forget."""
        try:
            return await self._store.scrub()
        except StoreError as error:
            return f"The text may stay in the store's files until the next forget: {error}"


async def _named(tables: Tables, name: str, project: int) -> list[Session]:
    sessions = await tables.sessions.named(
        redact_key(name), [project] if project else current_grant().projects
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


async def _with_sessions(tables: Tables, chosen: Sequence[Session], project: int = 0) -> Deletion:
    """The sessions and their subagents', all that was made from them, and a project's memories."""
    sessions: dict[int, Session] = {}
    for session in chosen:
        if session.id not in sessions:
            family = await tables.sessions.family(session, current_grant().projects)
            sessions.update((member.id, member) for member in family)
    ids = list(sessions)
    turns = await tables.forgetting.turns_of(ids)
    memories = {
        *await tables.forgetting.memories_of(ids, project),
        *await tables.memories.drawn_from(turns),
    }
    distillations = await tables.distillations.of_sessions(ids)
    return Deletion(list(sessions.values()), turns, sorted(memories), distillations)


async def _delete(tables: Tables, doomed: Deletion) -> None:
    projects = await tables.forgetting.projects_of(doomed)
    await _hand_over(tables, doomed.memories)
    await tables.memories.remove(doomed.memories)
    await tables.distillations.remove(doomed.distillations)
    await tables.turns.remove(doomed.turns)
    await tables.accesses.remove("memory", doomed.memories)
    await tables.accesses.remove("distillation", doomed.distillations)
    await tables.accesses.remove("turn", doomed.turns)
    if doomed.turns:
        for session in doomed.sessions:
            await tables.sessions.restart(session.id)
    await tables.forgetting.clear_traces(doomed, projects)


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
