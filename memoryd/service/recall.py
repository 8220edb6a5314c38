"""Giving back: recall, context, and one item with what surrounds it."""

import math
from contextlib import suppress

from memoryd.recall.briefing.context import ContextScope, build_context
from memoryd.recall.candidates import scope_of
from memoryd.recall.search import Searcher
from memoryd.schemas.errors import NotFoundError, StoreError
from memoryd.schemas.records import Memory, Session
from memoryd.schemas.replies import ContextText, Recalled, Shown
from memoryd.schemas.requests import Context, Recall, Show
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views

# A cached model loads within this. A query does not wait for a download, but a command does.
MODEL_WAIT_SECONDS = 2.0
LATEST = "latest"


async def recall(runtime: Runtime, grant: Grant, request: Recall) -> Recalled:
    lookup.check_size(runtime, "the query", request.query, "query_bytes")
    if not request.query.strip():
        return Recalled(hits=[])
    timeout = MODEL_WAIT_SECONDS if runtime.mode == "daemon" else None
    searcher = Searcher(
        runtime.store, runtime.embedder, runtime.reranker, runtime.settings, timeout
    )
    with runtime.cpu.query():
        projects = await lookup.visible_from(runtime, grant, request.project)
        sessions = (
            await _family(runtime, grant, request.session, projects) if request.session else None
        )
        scope = scope_of(request, projects, sessions)
        return await searcher.recall(request, scope, runtime.clock())


async def context(runtime: Runtime, grant: Grant, request: Context) -> ContextText:
    projects = await lookup.visible_from(runtime, grant, request.project) or ()
    when = request.as_of.timestamp() if request.as_of else runtime.clock()
    past, within = request.as_of is not None, grant.projects
    scope = ContextScope(projects, None, request.budget, when, past, within=within)
    if request.session:
        scope = scope.of(await find_session(runtime, request.session, projects[:1], scope.until))
    with runtime.cpu.query():
        text = await build_context(runtime.store.read, scope, runtime.settings)
    return ContextText(text=text)


async def show(runtime: Runtime, grant: Grant, request: Show) -> Shown:
    if not grant.read_only:
        with suppress(StoreError):  # On a full disk the item is shown, and its use not counted.
            await _count_use(runtime, grant, request.id)
    return await Views(runtime.store.read).shown(
        await lookup.get_item(grant, runtime.store.read, request.id)
    )


async def _count_use(runtime: Runtime, grant: Grant, public_id: str) -> None:
    async with runtime.store.write() as tables:
        item = await lookup.get_item(grant, tables, public_id)
        await tables.accesses.add(lookup.parse_id(public_id), "opened", runtime.clock())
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
    if not (found := await sessions.named(name, projects)):
        raise NotFoundError(f"this project has no session {name}: see `memoryd sessions`")
    return found[0]
