"""The briefing that a session or a subagent starts with, within what its agent accepts."""

import asyncio
import time
from dataclasses import replace
from datetime import tzinfo

from memoryd.agents import AGENTS, USUAL_CONTEXT_SIZE, Agent
from memoryd.briefing.context import build_briefing
from memoryd.briefing.page import Briefing
from memoryd.briefing.scope import Scope
from memoryd.schemas.records import Session
from memoryd.schemas.requests import Hook
from memoryd.service.grants import Grant
from memoryd.service.hooks.asking import REQUEST, may_ask
from memoryd.service.hooks.readers import Reader, placed
from memoryd.service.lookup import visible_from
from memoryd.service.runtime import Runtime
from memoryd.service.surroundings import with_neighbours
from memoryd.text.tokens import CHARS_PER_TOKEN

BUDGET = USUAL_CONTEXT_SIZE // CHARS_PER_TOKEN
# `/clear` ends one session and starts the next in the same instant.
HANDOFF_WAIT_SECONDS = 0.3
# What can be read within the hook's deadline, when nothing announced the compaction.
HURRIED_TOKENS = 12_000
PREPARED_WAIT_SECONDS = 0.3
PREPARING = "history for a compaction"


async def for_start(
    runtime: Runtime, grant: Grant, reader: Reader, hook: Hook, zone: tzinfo | None = None
) -> Briefing:
    """The project's briefing and, after a compaction, the session's own history."""
    scope, source, own = (
        replace(await _scope(runtime, grant, reader, hook), zone=zone),
        hook.event.source,
        reader.session,
    )
    if hook.event.hook_event_name == "SubagentStart":
        scope = replace(scope, subagent=True, request="")
    elif source == "compact" and own:
        if prepared := await _prepared(runtime, grant, own):
            return prepared
        scope = replace(scope, session=own, raw_tokens=HURRIED_TOKENS)
    elif source in ("resume", "fork"):  # Its transcript is replayed, with all that it was given.
        scope = replace(scope, known=reader.known, resumed=own.id if own else None, request="")
    elif source == "clear":
        await _await_handoffs(runtime, scope)
    return await _capped(runtime, scope, AGENTS[hook.agent])


async def prepare_for_compaction(
    runtime: Runtime, grant: Grant, reader: Reader, hook: Hook
) -> None:
    """Write the history while the agent compacts, when there is time to read the whole session."""

    async def prepare(scope: Scope) -> Briefing:
        await _await_handoffs(runtime, scope)
        return await _capped(runtime, scope, AGENTS[hook.agent])

    if own := reader.session:
        scope = replace(await _scope(runtime, grant, reader, hook), session=own)
        key = await _prepared_key(runtime, grant, own)
        runtime.prepared[key] = runtime.tasks.spawn(PREPARING, prepare(scope))


async def _prepared_key(runtime: Runtime, grant: Grant, own: Session) -> object:
    """A history is void once anything is forgotten: it quotes memories and other sessions too."""
    return grant, own.id, own.revision, await runtime.store.read.forgetting.deletions()


async def _prepared(runtime: Runtime, grant: Grant, own: Session) -> Briefing | None:
    if task := runtime.prepared.pop(await _prepared_key(runtime, grant, own), None):
        done, _ = await asyncio.wait([task], timeout=PREPARED_WAIT_SECONDS)
        if done and not (task.cancelled() or task.exception()):
            return task.result()
    return None


async def _scope(runtime: Runtime, grant: Grant, reader: Reader, hook: Hook) -> Scope:
    projects = await visible_from(runtime, grant, reader.project) or ()
    agent = AGENTS[hook.agent]
    budget = agent.context_size // CHARS_PER_TOKEN
    scope = Scope(projects, None, budget, runtime.clock(), within=grant.projects)
    scope = replace(scope, request=REQUEST if may_ask(runtime, grant) else "")
    scope = await placed(runtime, grant, reader, scope)
    return await with_neighbours(runtime, grant, scope, reader.project)


async def _await_handoffs(runtime: Runtime, scope: Scope) -> None:
    deadline, idle = (
        time.monotonic() + HANDOFF_WAIT_SECONDS,
        runtime.settings.distillation.idle_seconds,
    )
    while (left := deadline - time.monotonic()) > 0:
        progress = runtime.supervisor.next_progress()
        handoffs = runtime.store.read.handoffs
        if not await handoffs.due(runtime.clock(), idle, 1, projects=scope.projects):
            return
        await progress.wait(left)


async def _capped(runtime: Runtime, scope: Scope, agent: Agent) -> Briefing:
    most = agent.context_size
    while True:
        with runtime.cpu.query():
            briefing = await build_briefing(runtime.store.read, scope, runtime.settings)
        size = agent.size_of(briefing.text)
        if size <= most:
            return briefing
        budget = min(scope.budget, len(briefing.text) // CHARS_PER_TOKEN) * most * 9 // (size * 10)
        scope = replace(scope, budget=budget)
