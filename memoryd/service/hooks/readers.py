"""The session that is being answered, and the place where it works."""

import asyncio
from dataclasses import dataclass, replace

from memoryd.agents import AGENTS
from memoryd.briefing.recent import recent_sessions
from memoryd.briefing.repository import Checkout
from memoryd.briefing.scope import Scope
from memoryd.hook import GIT_SHARE, TIMEOUT_SECONDS
from memoryd.schemas.records import Given, Ref, Session
from memoryd.schemas.repository import Repository
from memoryd.schemas.requests import Hook, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.hooks.instructions import loaded_lines
from memoryd.service.runtime import Runtime
from memoryd.service.surroundings import find_checkout, in_its_place, read_repository


@dataclass(frozen=True)
class Reader:
    project: ProjectRef
    session: Session | None
    """None until it has a turn."""
    known: frozenset[Ref] = frozenset()
    """The sources of what it has been given and can still see."""
    given: tuple[Given, ...] = ()
    """Those lines themselves, where they are kept."""
    hook: Hook | None = None
    """None for a conversation that goes through the gateway."""


async def placed(runtime: Runtime, grant: Grant, reader: Reader, scope: Scope) -> Scope:
    """Add to a scope the reader's repository, and the files that it loads by itself."""
    hook, repository = reader.hook, None
    if hook is None:
        if folder := await find_checkout(runtime, grant, reader.project):
            repository = await read_repository(runtime, scope, folder, TIMEOUT_SECONDS * GIT_SHARE)
    elif hook.root or grant.limited or not hook.event.cwd:  # Its files are on another machine.
        repository = hook.repository
    else:
        # A subagent starts with nothing that depends on branches or commits.
        starts = hook.event.hook_event_name == "SubagentStart"
        wait = 0 if starts else hook.seconds or TIMEOUT_SECONDS
        repository, loaded = await asyncio.gather(
            read_repository(runtime, scope, hook.event.cwd, wait * GIT_SHARE),
            asyncio.to_thread(loaded_lines, AGENTS[hook.agent], hook.event),
        )
        scope = replace(scope, loaded=loaded)
    if hook and repository and repository.commits:
        runtime.repositories[grant, hook.event.session_id] = repository
    return await in_its_place(runtime, scope, repository)


def last_seen(runtime: Runtime, grant: Grant, reader: Reader) -> Repository | None:
    """The reader's repository as git last told of it. Another machine sends it only at a start."""
    return runtime.repositories.get((grant, reader.hook.event.session_id)) if reader.hook else None


async def checkout_of(
    runtime: Runtime, grant: Grant, reader: Reader, projects: tuple[int, ...]
) -> Checkout:
    """What a hint is held against. This runs git, so ask only when there is something to say."""
    scope = await placed(runtime, grant, reader, Scope(projects, None, 0, runtime.clock()))
    scope = replace(scope, repository=last_seen(runtime, grant, reader) or scope.repository)
    recent = await recent_sessions(runtime.store.read, scope) if scope.repository else []
    return Checkout(runtime.store.read, scope, recent)
