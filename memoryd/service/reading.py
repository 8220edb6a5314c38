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
from memoryd.service.core import Core, parse_id, redact_key
from memoryd.service.grants import current_grant
from memoryd.service.views import Views

# A cached model loads within this. A query does not wait for a download, but a command does.
MODEL_PATIENCE_SECONDS = 2.0
LATEST = "latest"


class Reading(Core):
    async def recall(self, request: Recall) -> Recalled:
        self._check_size("the query", request.query, "query_bytes")
        if not request.query.strip():
            return Recalled(hits=[])
        patience = MODEL_PATIENCE_SECONDS if self._mode == "daemon" else None
        shared = self._with
        searcher = Searcher(
            self._store, shared.embedder, shared.reranker, shared.settings, patience
        )
        with shared.cpu.query():
            projects = await self._visible_from(request.project)
            sessions = await self._family(request.session, projects) if request.session else None
            scope = scope_of(request, projects, sessions)
            return await searcher.recall(request, scope, shared.clock())

    async def context(self, request: Context) -> ContextText:
        projects = await self._visible_from(request.project) or ()
        when = request.as_of.timestamp() if request.as_of else self._with.clock()
        past, within = request.as_of is not None, current_grant().projects
        scope = ContextScope(projects, None, request.budget, when, past, within=within)
        if request.session:
            scope = scope.of(await self._session(request.session, projects[:1], scope.until))
        with self._with.cpu.query():
            text = await build_context(self._store.read, scope, self._with.settings)
        return ContextText(text=text)

    async def show(self, request: Show) -> Shown:
        if not current_grant().read_only:
            with suppress(StoreError):  # On a full disk the item is shown, and its use not counted.
                await self._count_use(request.id)
        return await Views(self._store.read).shown(await self._item(self._store.read, request.id))

    async def _count_use(self, public_id: str) -> None:
        async with self._store.write() as tables:
            item = await self._item(tables, public_id)
            await tables.accesses.add(parse_id(public_id), "opened", self._with.clock())
            if isinstance(item, Memory):
                await self._review(tables, item)

    async def _family(self, name: str, projects: tuple[int, ...] | None) -> tuple[int, ...]:
        session = await self._session(name, projects, math.inf)
        within = current_grant().projects
        family = await self._store.read.sessions.family(session, within) if session else []
        return tuple(member.id for member in family)

    async def _session(
        self, name: str, projects: tuple[int, ...] | None, until: float
    ) -> Session | None:
        sessions = self._store.read.sessions
        if name == LATEST:
            return next(iter(await sessions.newest(projects, 1, top_level=True, until=until)), None)
        name = redact_key(name)
        if not (found := await sessions.named(name, projects)):
            raise NotFoundError(f"this project has no session {name}: see `memoryd sessions`")
        return found[0]
