"""A project's notes: the working agent's proposals, and a person's listing, changes and undoing."""

from collections.abc import Sequence
from dataclasses import replace

from memoryd.briefing.open_work import unfaded
from memoryd.briefing.recent import recent_sessions
from memoryd.briefing.scope import Scope
from memoryd.notes.checker import Checked, RefusedError
from memoryd.reading.exchanges import Reading, clipped, read_session
from memoryd.schemas import replies, requests
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import DAY, Change, Memory, Ref, Session
from memoryd.service import changes, lookup
from memoryd.service.grants import Grant
from memoryd.service.hooks.storing import finish_writes
from memoryd.service.memories import cleaned
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views, change_view
from memoryd.store.tables import Tables
from memoryd.text.passages import cut_passages
from memoryd.workers import adoption, noting
from memoryd.workers.dedup.settling import settle_at_once

# The agent does not say which session it is, so it is looked for among the project's latest.
SESSIONS_TRIED = 3
RECORD_TOKENS = 400_000
_HELD = "It is checked once more, with your final reply"


async def propose(runtime: Runtime, grant: Grant, request: requests.Propose) -> replies.Proposed:
    """Check the working agent's changes against its session, and store those that stand."""
    proposals = [_cleaned(runtime, proposal) for proposal in request.proposals]
    await finish_writes(runtime)
    await _read_transcripts(runtime, grant, request.project)
    session, reading, verdicts = await _session_of(runtime, grant, request.project, proposals)
    waiting = [isinstance(verdict, RefusedError) and verdict.wants_record for verdict in verdicts]
    async with runtime.store.write() as tables:
        if not await noting.is_unchanged(tables, session):
            raise InvalidInputError("the session changed while the notes were checked: try again")
        writing = noting.Writing(runtime, tables, session, "agent")
        outcomes = [
            noting.Outcome("held", reason=f"{verdict}. {_HELD}")
            if waits
            else await writing.apply(verdict)
            for verdict, waits in zip(verdicts, waiting, strict=True)
        ]
        held = [p.model_dump_json() for p, waits in zip(proposals, waiting, strict=True) if waits]
        await tables.notes.hold(session.id, runtime.clock(), held)
        decided = [verdict for verdict, waits in zip(verdicts, waiting, strict=True) if not waits]
        if reading.events and noting.stands_for_session(decided):
            await tables.notes.cover(session.id, max(event.turn.id for event in reading.events))
    noting.announce(runtime, outcomes)
    return replies.Proposed(
        outcomes=[
            replies.NoteOutcome(result=result, id=_public(note_id), reason=reason or None)
            for result, note_id, reason in outcomes
        ]
    )


def _cleaned(runtime: Runtime, proposal: requests.Proposal) -> requests.Proposal:
    return proposal.model_copy(update={"text": _clean(runtime, proposal.text), "turns": []})


def _clean(runtime: Runtime, text: str) -> str:
    lookup.check_size(runtime, "the note", text, "memory_bytes")
    return cleaned(text)


async def _read_transcripts(runtime: Runtime, grant: Grant, project: requests.ProjectRef) -> None:
    """No hook fires during the work, so the calls that the notes rest on are taken in now."""
    found = None if grant.limited else await lookup.find_project(runtime, grant, project)
    for path, of in list(runtime.transcripts.items()) if found else ():
        if await lookup.find_project(runtime, grant, of) == found:
            await runtime.watcher.follow(path)


async def _session_of(
    runtime: Runtime, grant: Grant, of: requests.ProjectRef, proposals: list[requests.Proposal]
) -> tuple[Session, Reading, list[noting.Verdict]]:
    """The recent session that bears most of the proposals out, with its verdicts."""
    tables, now = runtime.store.read, runtime.clock()
    project = await lookup.find_project(runtime, grant, of)
    latest = (
        await tables.sessions.newest([project.id], SESSIONS_TRIED, top_level=True)
        if project
        else []
    )
    tried = []
    for session in (each for each in latest if each.last_at > now - DAY):
        turns = await tables.turns.newest([session.id], RECORD_TOKENS, float("inf"))
        turns = await runtime.cpu.map(clipped, sorted(turns, key=lambda turn: turn.id))
        reading = await runtime.cpu.run(lambda: read_session(turns, session.folder))  # noqa: B023
        verdicts = await noting.check_all(runtime, session, reading, proposals)
        tried.append((session, reading, verdicts))
        if all(isinstance(verdict, Checked) for verdict in verdicts):
            break
    if not tried:
        raise NotFoundError(
            "memoryd has captured no session of this project today, so it cannot check notes."
            " `memoryd doctor` shows whether its daemon runs and its hooks are set up"
        )
    return max(tried, key=lambda each: sum(isinstance(v, Checked) for v in each[2]))


async def list_notes(runtime: Runtime, grant: Grant, request: requests.ListNotes) -> replies.Notes:
    """Newest first, each with its evidence and its changes. Browsing does not count as use."""
    tables = runtime.store.read
    projects = await lookup.visible_from(runtime, grant, request.project) or ()
    before = lookup.parse_id(request.before).id if request.before else None
    found = await tables.notes.listed(
        projects, request.limit + 1, ended=request.ended, before=before
    )
    notes = await _views(runtime, found[: request.limit])
    return replies.Notes(notes=notes, next=notes[-1].id if len(found) > request.limit else None)


async def change_note(
    runtime: Runtime, grant: Grant, request: requests.ChangeNote
) -> replies.NoteView:
    """A person adds, replaces or closes a note. Nothing checks a person's words."""
    now, text = runtime.clock(), _clean(runtime, request.text)
    async with runtime.store.write() as tables:
        old = await _standing(grant, tables, request.id) if request.action != "add" else None
        if old:
            await tables.memories.keep_findable(old)
        if request.action == "close" and old:
            await tables.memories.close(old.id, now)
            note_id = old.id
        else:
            note_id = await _write(runtime, grant, tables, request, text, old)
        replaced = old.id if old and old.id != note_id else None
        await tables.changes.add(Change(0, now, "person", request.action, note_id, replaced))
    noting.announce(runtime, [noting.Outcome("added", note_id)])
    return (await _views(runtime, await runtime.store.read.memories.get([note_id])))[0]


async def _write(
    runtime: Runtime,
    grant: Grant,
    tables: Tables,
    request: requests.ChangeNote,
    text: str,
    old: Memory | None,
) -> int:
    kind = request.kind or (old.kind if old else None)
    if not (text and kind):
        raise InvalidInputError("a note needs a kind and a text")
    if old:
        note = noting.draft(old.project_id, kind, text, "person", runtime.clock())
        note = replace(note, session_id=old.session_id, branch=old.branch, paths=old.paths)
        note = replace(note, pinned=old.pinned, importance=old.importance)
    elif request.project and kind != "done":
        project = await lookup.ensure_project(runtime, grant, tables, request.project)
        note = noting.draft(project.id, kind, text, "person", runtime.clock())
    else:
        raise InvalidInputError("a new note needs a project, and only a session's can be `done`")
    note = await tables.memories.add(note, cut_passages(text, note.category))
    if original := await settle_at_once(runtime, tables, note):
        raise InvalidInputError(f"m{original.id} already says that")
    if old:
        await tables.forgetting.note_rewording(note.id, old.id)
        await tables.memories.supersede(old.id, note.id)
    return note.id


async def undo(runtime: Runtime, grant: Grant, request: requests.UndoNote) -> replies.NoteView:
    """Undo the last change to a note, and give what that brought back, or else the note."""
    tables = runtime.store.read
    note = await lookup.get_memory(grant, tables, request.id)
    standing = [c for c in await tables.changes.of_memories([note.id]) if c.undone_at is None]
    if not standing:
        raise InvalidInputError(f"m{note.id} has no change to undo")
    change = await changes.undo(runtime, grant, standing[-1].id)
    back = change.old_id if change.action in ("replace", "supersede", "resolve") else None
    return (await _views(runtime, await tables.memories.get([back or change.ref.id])))[0]


async def _standing(grant: Grant, tables: Tables, public_id: str | None) -> Memory:
    note = await tables.memories.original(await lookup.get_memory(grant, tables, public_id or ""))
    if note.superseded_by:
        raise InvalidInputError(f"m{note.id} was since replaced, by m{note.superseded_by}")
    if note.kind is None or note.state in ("superseded", "hidden") or adoption.is_suggestion(note):
        raise InvalidInputError(f"m{note.id} is not a standing note: see `memoryd notes`")
    return note


async def _views(runtime: Runtime, notes: Sequence[Memory]) -> list[replies.NoteView]:
    tables, ids = runtime.store.read, [note.id for note in notes]
    evidence, made = await tables.notes.evidence(ids), await tables.changes.of_memories(ids)
    faded = await _faded(runtime, [note for note in notes if note.kind == "open"])
    return [
        replies.NoteView(
            **dict(view),
            standing=_standing_of(note, faded=note.id in faded),
            evidence=[str(Ref("turn", turn)) for turn in evidence.get(note.id, [])],
            changes=[change_view(c) for c in made if note.id in (c.memory_id, c.old_id)],
        )
        for note, view in zip(notes, await Views(tables).memories(notes), strict=True)
    ]


async def _faded(runtime: Runtime, work: Sequence[Memory]) -> set[int]:
    """The open work that is too old for its project's briefing."""
    tables, settings, faded = runtime.store.read, runtime.settings.reflection, set[int]()
    for project_id in {note.project_id for note in work}:
        own = [note for note in work if note.project_id == project_id]
        scope = Scope((project_id,), session=None, budget=0, when=runtime.clock())
        recent = await recent_sessions(tables, scope)
        fresh = await unfaded(tables, own, recent, scope.end_of_day, settings)
        faded |= {note.id for note in own if note not in fresh}
    return faded


def _standing_of(note: Memory, *, faded: bool) -> replies.Standing:
    if note.state == "hidden" or note.doubted:
        return "hidden"
    if note.superseded_by:
        return "replaced"
    if note.closed_at is not None:
        return "closed"
    return "faded" if note.state == "archived" or faded else "current"


def _public(note_id: int | None) -> str | None:
    return str(Ref("memory", note_id)) if note_id else None
