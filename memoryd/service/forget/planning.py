"""Working out what a request to forget takes with it. Nothing here writes."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from memoryd.capture.finding import find_files
from memoryd.capture.transcripts import Unreadable, read_transcript
from memoryd.distill.worklog import as_text
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError
from memoryd.schemas.records import Memory, Session, Turn
from memoryd.schemas.requests import Forget, NewTurn, ProjectRef
from memoryd.schemas.settings import Limits
from memoryd.service.grants import Grant
from memoryd.service.lookup import find_project, get_item, redact_key
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion, Sought

_WORD = re.compile(r"\w+")


async def plan(runtime: Runtime, grant: Grant, request: Forget) -> Deletion:
    tables = runtime.store.read
    if request.id:
        return await _with_item(grant, tables, request.id)
    if request.text:
        return await _with_text(tables, request.text)
    project = await _project_id(runtime, grant, request.project) if request.project else 0
    if request.source_ids:
        known = [await tables.memories.known_as(project, key) for key in request.source_ids]
        found = await tables.memories.get([memory_id for memory_id in known if memory_id])
        wordings = await tables.forgetting.wordings([memory.id for memory in found], later=True)
        deletion = Deletion(memories=wordings)
    elif request.session:
        named = await _named(grant, tables, request.session, project)
        deletion = await _with_sessions(grant, tables, named)
    elif request.file:
        read = await _read_from(tables, request.file, runtime.settings.limits)
        chosen = [session for session in read if project in (0, session.project_id)]
        deletion = await _with_sessions(grant, tables, chosen)
    else:
        sessions = await tables.forgetting.sessions_in(project)
        deletion = await _with_sessions(grant, tables, sessions, project)
    if not (deletion.turns or deletion.memories):
        origin = "file" if request.file or request.source_ids else "project"
        raise NotFoundError(f"nothing is stored from that {origin}")
    return deletion


async def drawn_from(tables: Tables, turns: Sequence[int]) -> list[int]:
    """The memories that were drawn from the turns, in every wording."""
    cited = await tables.memories.drawn_from(turns)
    return await tables.forgetting.wordings(cited, later=True)


async def sought(runtime: Runtime, grant: Grant, request: Forget, deletion: Deletion) -> Sought:
    """How to know the same items in a backup."""
    tables, wanted = runtime.store.read, Sought(text=request.text)
    memories = await tables.memories.get(deletion.memories)
    ids = {item.project_id for item in memories} | {item.project_id for item in deletion.sessions}
    projects = {number: (await tables.projects.get(number)).name for number in ids}
    wanted.memories = [(m.project_id, projects[m.project_id], m.text) for m in memories]
    if request.id:
        for session in deletion.sessions:
            for turn in await tables.turns.get(deletion.turns):
                wanted.turns.append((session.name, turn.source_id, turn.at, turn.text))
            if not deletion.turns:
                found = await tables.distillations.get(deletion.distillations)
                wanted.distillations = [(session.name, as_text(each.lines)) for each in found]
    elif not request.text:
        wanted.sessions = [
            (s.project_id, projects[s.project_id], s.agent, s.name) for s in deletion.sessions
        ]
        if request.project and not (request.session or request.file or request.source_ids):
            project = await _project_id(runtime, grant, request.project)
            wanted.project = projects[project]
    return wanted


async def _project_id(runtime: Runtime, grant: Grant, ref: ProjectRef) -> int:
    if (project := await find_project(runtime, grant, ref)) is None:
        raise NotFoundError("there is no such project: see `memoryd projects`")
    return project.id


async def _with_item(grant: Grant, tables: Tables, public_id: str) -> Deletion:
    item = await get_item(grant, tables, public_id)
    if isinstance(item, Memory):
        return Deletion(memories=await _with_restatements(tables, item.id))
    sessions = await tables.sessions.get([item.session_id])
    if not isinstance(item, Turn):
        return Deletion(sessions, distillations=[item.id])
    uncited = await tables.forgetting.wordings(await _quoting(tables, item), later=True)
    memories = sorted({*await drawn_from(tables, [item.id]), *uncited})
    distillations = await tables.distillations.of_sessions([item.session_id])
    return Deletion(sessions, [item.id], memories, distillations)


async def _with_restatements(tables: Tables, memory_id: int) -> list[int]:
    """A memory's duplicates and earlier wordings say the same thing, so they go with it."""
    found, new = set[int](), {memory_id}
    while new:
        found |= new
        duplicates = [memory.id for memory in await tables.memories.duplicates(list(new))]
        new = set(await tables.forgetting.wordings([*new, *duplicates])) - found
    return sorted(found)


async def _quoting(tables: Tables, call: Turn) -> list[int]:
    """Memories that quote a call without citing it: format 1 had them cite only results."""
    if call.form != "call":
        return []
    quoting = []
    for memory in await tables.forgetting.extracted_after(call):
        sources = await tables.turns.get(await tables.memories.sources([memory.id]))
        if any(turn.form != "result" for turn in sources):
            continue
        # A fix names the edits and commands that lie between the failure and the pass.
        uncited = _words(memory.text).difference(*(_words(turn.text) for turn in sources))
        between = sources[0].id < call.id and uncited & _words(call.text)
        if between or any(turn.call_id == call.call_id for turn in sources):
            quoting.append(memory.id)
    return quoting


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


async def _with_text(tables: Tables, text: str) -> Deletion:
    """Turns stay, masked. What was made from them is made again."""
    turns = await tables.forgetting.holding("turn", text)
    memories = await tables.forgetting.wordings(await tables.forgetting.holding("memory", text))
    sessions = await tables.sessions.of_turns(turns)
    distillations = {
        *await tables.distillations.of_sessions([session.id for session in sessions]),
        *await tables.forgetting.holding("distillation", text),
    }
    return Deletion(sessions, [], memories, sorted(distillations), masked=turns)


async def _named(grant: Grant, tables: Tables, name: str, project: int) -> list[Session]:
    sessions = await tables.sessions.named(
        redact_key(name), [project] if project else grant.projects
    )
    if not sessions:
        raise NotFoundError("there is no such session: see `memoryd sessions`")
    if len({session.project_id for session in sessions}) > 1:
        raise InvalidInputError("several projects have a session of that name: name the project")
    return sessions


async def _read_from(tables: Tables, path: str, limits: Limits) -> list[Session]:
    """The sessions that were read from a path, or that it holds now.

    The file may have moved since, or hooks may have delivered all of its turns before it.
    """
    files = await tables.forgetting.files()

    def recorded() -> list[int]:
        real, label = os.path.realpath(path), redact_key(path)
        return [
            session_id
            for file, session_id in files
            if file == label or Path(os.path.realpath(file)).is_relative_to(real)
        ]

    sessions = await tables.sessions.get(await asyncio.to_thread(recorded))
    for (agent, name), turns in (await asyncio.to_thread(_sessions_in, path, limits)).items():
        for session in await tables.sessions.named(name, None):
            # Without an agent, sessions of several projects may have one name.
            if session.agent == agent and (agent or await _has_any(tables, session, turns)):
                sessions.append(session)
    if not sessions:  # Agents name a transcript after its session, and this one may be gone.
        named = await tables.sessions.named(redact_key(Path(path).stem), None)
        sessions = [session for session in named if session.agent and Path(path).suffix]
    return sessions


def _sessions_in(path: str, limits: Limits) -> dict[tuple[str, str], list[NewTurn]]:
    """The agent and name of each session in the transcripts, with its first turns."""
    sessions: dict[tuple[str, str], list[NewTurn]] = defaultdict(list)
    with suppress(MemorydError):
        for file in find_files([Path(path)]):
            for turn in read_transcript(file, limits=limits):
                if not isinstance(turn, Unreadable):
                    first = sessions[turn.agent or "", redact_key(turn.session)]
                    first += [turn] if len(first) < 3 and not turn.agent else []
    return sessions


async def _has_any(tables: Tables, session: Session, turns: Sequence[NewTurn]) -> bool:
    stored = await tables.turns.after(session.id, 0, len(turns))
    return bool({(t.source_id, t.text) for t in stored} & {(t.source_id, t.text) for t in turns})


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
        *await drawn_from(tables, turns),
    }
    distillations = await tables.distillations.of_sessions(ids)
    return Deletion(list(sessions.values()), turns, sorted(memories), distillations)
