"""Reading what is stored: recall, the context, one item, and lists to browse."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

from memoryd.briefing.context import build_briefing
from memoryd.briefing.open_work import loose_ends
from memoryd.briefing.recent import recent_sessions
from memoryd.briefing.scope import Scope
from memoryd.git.state import COMMAND_SECONDS
from memoryd.recall.candidates import scope_of
from memoryd.recall.leads import Item
from memoryd.recall.search import Searcher
from memoryd.schemas import replies
from memoryd.schemas.errors import NotFoundError, StoreError
from memoryd.schemas.records import Memory, Session, Turn
from memoryd.schemas.requests import Context, ListMemories, Nothing, Recall, Show, ShowTimeline
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.lookup import parse_id, visible_from
from memoryd.service.runtime import Runtime
from memoryd.service.surroundings import (
    find_checkout,
    in_its_place,
    read_repository,
    with_neighbours,
)
from memoryd.service.views import Views, briefing_view
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import LARGEST_ID
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.store.tables.usage import Reason
from memoryd.text.times import moment, read_zone

# A cached model loads within this. A query does not wait for a download, but a command does.
MODEL_WAIT_SECONDS = 2.0
LATEST = "latest"


async def recall(runtime: Runtime, grant: Grant, request: Recall) -> replies.Recalled:
    lookup.check_size(runtime, "the query", request.query, "query_bytes")
    if not request.query.strip():
        return replies.Recalled(hits=[])
    timeout = MODEL_WAIT_SECONDS if runtime.mode == "daemon" else None
    models, loose = (runtime.embedder, runtime.reranker), partial(_loose_ends, runtime)
    searcher = Searcher(runtime.store, *models, runtime.settings, timeout, loose)
    with runtime.cpu.query():
        projects = await lookup.visible_from(runtime, grant, request.project)
        sessions = (
            await _family(runtime, grant, request.session, projects) if request.session else None
        )
        scope = scope_of(request, projects, sessions, runtime.clock())
        return await searcher.recall(request, scope, runtime.clock())


async def _loose_ends(runtime: Runtime, project_id: int) -> list[Item]:
    """What the project's briefing gives as open, beside its notes."""
    scope = Scope((project_id, GLOBAL_ID), None, 0, runtime.clock())
    lines = loose_ends(await recent_sessions(runtime.store.read, scope))
    return [Item(line.ref, line.text, "open work") for line in lines if line.ref]


async def context(runtime: Runtime, grant: Grant, request: Context) -> replies.ContextText:
    projects = await lookup.visible_from(runtime, grant, request.project) or ()
    zone, as_of = read_zone(request.timezone), request.as_of
    when = as_of.replace(tzinfo=as_of.tzinfo or zone).timestamp() if as_of else runtime.clock()
    past = as_of is not None
    scope = Scope(projects, None, request.budget, when, past, zone, within=grant.projects)
    if request.session:
        session = await find_session(runtime, request.session, projects[:1], scope.until)
        scope = replace(scope, session=session)
    if not past:
        repository = request.repository
        if not repository and (folder := await find_checkout(runtime, grant, request.project)):
            repository = await read_repository(runtime, scope, folder, COMMAND_SECONDS)
        scope = await in_its_place(runtime, scope, repository)
        scope = await with_neighbours(runtime, grant, scope, request.project)
    with runtime.cpu.query():
        briefing = await build_briefing(runtime.store.read, scope, runtime.settings)
    return briefing_view(briefing)


async def show(runtime: Runtime, grant: Grant, request: Show) -> replies.Shown:
    if not grant.read_only:
        with suppress(StoreError):  # On a full disk the item is shown, and its use not counted.
            await _count_use(runtime, grant, request)
    return await Views(runtime.store.read).shown(
        await lookup.get_item(grant, runtime.store.read, request.id)
    )


async def _count_use(runtime: Runtime, grant: Grant, request: Show) -> None:
    async with runtime.store.write() as tables:
        item = await lookup.get_item(grant, tables, request.id)
        stays = isinstance(item, Memory) and item.state == "archived" and not request.revive
        reason: Reason = "looked" if stays else "opened"
        await tables.accesses.add(lookup.parse_id(request.id), reason, runtime.clock())
        if isinstance(item, Memory):
            await lookup.review_state(runtime, tables, item)


async def _family(
    runtime: Runtime, grant: Grant, name: str, projects: tuple[int, ...] | None
) -> tuple[int, ...]:
    session = await find_session(runtime, name, projects, math.inf)
    within = grant.projects
    family = await runtime.store.read.sessions.family(session, within) if session else []
    return tuple(member.id for member in family)


async def find_session(
    runtime: Runtime, name: str, projects: tuple[int, ...] | None, until: float
) -> Session | None:
    sessions = runtime.store.read.sessions
    if name == LATEST:
        return next(iter(await sessions.newest(projects, 1, top_level=True, until=until)), None)
    name = lookup.redact_key(name)
    found = await sessions.named(name, projects) or await sessions.titled(name, projects)
    if not found:
        raise NotFoundError(f"this project has no session {name}: see `memoryd sessions`")
    return found[0]


async def list_memories(runtime: Runtime, grant: Grant, request: ListMemories) -> replies.Memories:
    """List memories, newest first. Browsing does not count as use."""
    tables, views = runtime.store.read, Views(runtime.store.read)
    projects = await visible_from(runtime, grant, request.project)
    before = parse_id(request.before).id if request.before else None
    if request.ids is not None:
        refs = [ref.id for ref in map(parse_id, request.ids) if ref.kind == "memory"]
        found = [m for m in await tables.memories.get(refs) if grant.covers(m.project_id)]
        return replies.Memories(memories=await views.memories(found), related=[], next=None)
    found = await tables.memories.listed(
        projects, request.view, before, request.limit + 1, request.types
    )
    listed = await views.memories(found[: request.limit])
    named = {other for m in listed for other in (m.duplicate_of, *m.conflicts_with) if other}
    related = await tables.memories.get([parse_id(other).id for other in named])
    return replies.Memories(
        memories=listed,
        related=await views.memories(related),
        next=listed[-1].id if len(found) > request.limit else None,
    )


async def timeline(runtime: Runtime, grant: Grant, request: ShowTimeline) -> replies.Timeline:
    """A page of a session's turns, with the distillations that stand for them."""
    tables, views = runtime.store.read, Views(runtime.store.read)
    projects = await visible_from(runtime, grant, request.project)
    if (session := await find_session(runtime, request.session, projects, math.inf)) is None:
        raise NotFoundError("this project has no session")
    page = await _page_of_turns(tables, session.id, request)
    first, last = (page[0].id, page[-1].id) if page else (0, 0)
    span = (0, LARGEST_ID) if request.whole_log else (first, last)
    ids = await tables.distillations.covering(session.id, *span)
    turns = await views.turns(page)
    return replies.Timeline(
        session=(await views.sessions([session]))[0],
        turns=turns,
        distillations=await views.distillations(await tables.distillations.get(ids)),
        previous=turns[0].id if page and await tables.turns.before(session.id, first, 1) else None,
        next=turns[-1].id if page and await tables.turns.after(session.id, last, 1) else None,
    )


async def _page_of_turns(tables: Tables, session_id: int, request: ShowTimeline) -> list[Turn]:
    if request.before:
        end = LARGEST_ID if request.before == "end" else parse_id(request.before).id
        return await tables.turns.before(session_id, end, request.limit)
    if request.around:
        middle = parse_id(request.around).id
        lead = await tables.turns.before(session_id, middle, request.limit // 4)
        return lead + await tables.turns.after(session_id, middle - 1, request.limit - len(lead))
    after = parse_id(request.after).id if request.after else 0
    return await tables.turns.after(session_id, after, request.limit)


async def growth(runtime: Runtime, grant: Grant, request: Nothing) -> replies.Growth:
    """What each day added, and the workers' backlog over the last hours."""
    days = await runtime.store.read.projects.growth(await visible_from(runtime, grant, None))
    await runtime.supervisor.sample_backlog()
    samples = () if grant.limited else runtime.supervisor.samples
    return replies.Growth(
        days=[
            replies.DayCount(
                day=moment(first).date(),
                first_at=moment(first),
                last_at=moment(last),
                turns=turns,
                memories=memories,
            )
            for first, last, turns, memories in days
        ],
        backlog=[replies.BacklogSample(at=moment(at), backlog=n) for at, n in samples],
    )
