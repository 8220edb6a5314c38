"""A file's story across sessions."""

from collections.abc import Sequence
from functools import partial

from memoryd.reading.calls import read_call
from memoryd.reading.exchanges import clipped
from memoryd.reading.paths import relative_to
from memoryd.recall.history import FileChange, changes_to, is_same_file
from memoryd.schemas import replies
from memoryd.schemas.records import Category, Ref, Session, Turn
from memoryd.schemas.requests import ShowHistory
from memoryd.service.grants import Grant
from memoryd.service.lookup import visible_from
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.search import Probe
from memoryd.text.quoting import one_line
from memoryd.text.terms import query_terms
from memoryd.text.times import moment

MOST_CALLS = 20_000
PAGE_TURNS = 200
LINE_CHARS = 240


async def file_history(runtime: Runtime, grant: Grant, request: ShowHistory) -> replies.History:
    """Tell when agents changed a file, why, and in which commit. The newest change comes first."""
    projects = await visible_from(runtime, grant, request.project)
    by_edit: dict[str, replies.FileChange] = {}  # One name may be the end of another.
    for file, until in (request.former_names | {request.file: None}).items():
        changes = await _changes(runtime, request.model_copy(update={"file": file}), projects)
        by_edit |= {c.edits[-1]: c for c in changes if until is None or c.at <= until}
    found = sorted(by_edit.values(), key=lambda change: change.at, reverse=True)
    return replies.History(changes=found[: request.limit], more=len(found) > request.limit)


async def _changes(
    runtime: Runtime, request: ShowHistory, projects: tuple[int, ...] | None
) -> list[replies.FileChange]:
    views, found = Views(runtime.store.read), list[replies.FileChange]()
    for session in await _sessions_naming(runtime, request.file, projects):
        if len(found) > request.limit and moment(session.last_at) < found[request.limit].at:
            break
        turns = await _all_turns(runtime, session)
        changes = await runtime.cpu.run(partial(changes_to, request.file, turns, session.folder))
        [view] = await views.sessions([session])
        found += [_as_view(change, session, view) for change in changes]
        found.sort(key=lambda change: change.at, reverse=True)
    return found


async def _sessions_naming(
    runtime: Runtime, file: str, projects: tuple[int, ...] | None
) -> list[Session]:
    """The sessions with a call that edits the file, newest first. The index finds its name."""
    tables = runtime.store.read
    terms = query_terms(file.replace("\\", "/").rpartition("/")[2])
    scope = Probe(
        terms, size=MOST_CALLS, projects=projects, categories=(Category.CALL,), required_terms=terms
    )
    ids = sorted(set((await runtime.store.search(scope)).item_ids.tolist())) if terms else []
    edited: dict[int, set[str]] = {}
    for start in range(0, len(ids), PAGE_TURNS):
        for turn in await tables.turns.get(ids[start : start + PAGE_TURNS]):
            edited.setdefault(turn.session_id, set()).update(read_call(turn).paths)
    sessions = [
        session
        for session in await tables.sessions.get(list(edited))
        if any(is_same_file(file, path, session.folder) for path in edited[session.id])
    ]
    return sorted(sessions, key=lambda session: -session.last_at)


async def _all_turns(runtime: Runtime, session: Session) -> Sequence[Turn]:
    turns: list[Turn] = []
    after = runtime.store.read.turns.after
    while page := await after(session.id, turns[-1].id if turns else 0, PAGE_TURNS):
        turns += await runtime.cpu.map(clipped, page)
    return turns


def _as_view(change: FileChange, session: Session, view: replies.SessionView) -> replies.FileChange:
    return replies.FileChange(
        at=moment(change.edits[-1].call.turn.at),
        path=relative_to(session.folder, change.path),
        session=view,
        edits=[str(Ref("turn", edit.call.turn.id)) for edit in change.edits],
        why=one_line(change.why, LINE_CHARS) or None,
        outcome=one_line(change.outcome, LINE_CHARS) or None,
        commit=change.commit or None,
    )
