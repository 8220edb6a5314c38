"""What a briefing needs to know of the place where it is read."""

import asyncio
from dataclasses import replace

from memoryd.briefing.scope import Scope
from memoryd.capture.projects import identify, identify_elsewhere
from memoryd.git.state import read_state
from memoryd.schemas.errors import ForbiddenError
from memoryd.schemas.repository import Repository
from memoryd.schemas.requests import ProjectRef
from memoryd.service.documents import no_longer_said
from memoryd.service.filing import doubts
from memoryd.service.grants import Grant
from memoryd.service.lookup import excluded, find_project
from memoryd.service.runtime import Runtime
from memoryd.store.project_keys import of_kind
from memoryd.store.tables.projects import GLOBAL_ID

_SESSIONS_SEARCHED = 5


async def in_its_place(runtime: Runtime, scope: Scope, repository: Repository | None) -> Scope:
    """Add to a scope what is true only now: the repository, and what edited files have lost."""
    unsaid = await no_longer_said(runtime.store.read, scope.projects)
    return replace(scope, repository=repository, unsaid=unsaid)


async def with_neighbours(runtime: Runtime, grant: Grant, scope: Scope, ref: ProjectRef) -> Scope:
    """Add what only a briefing reads: the project that holds this one, and its likely twins."""
    return replace(
        scope,
        holder=await _holder(runtime, grant, scope.repository),
        doubts=tuple(await doubts(grant, runtime.store.read, ref)),
    )


async def read_repository(
    runtime: Runtime, scope: Scope, folder: str, seconds: float
) -> Repository | None:
    """The state of the repository that holds a folder of this machine."""
    if not scope.projects:
        return None
    if scope.projects[0] == GLOBAL_ID:  # With nothing to hold against it, git need not run.
        seconds = 0
    wanted = await runtime.store.read.briefing.branches(scope.projects[0])
    state = await asyncio.to_thread(read_state, folder, seconds, wanted)
    return Repository.model_validate(state) if state else None


async def find_checkout(runtime: Runtime, grant: Grant, ref: ProjectRef) -> str | None:
    """The folder that was asked about or, for a name, the one in which it was last worked on."""
    if grant.limited or not (project := await find_project(runtime, grant, ref)):
        return None
    if isinstance(ref, str):
        newest = await runtime.store.read.sessions.newest([project.id], _SESSIONS_SEARCHED)
        folders = [session.folder for session in newest if session.folder]
    else:
        folders = sorted(of_kind(ref.keys, "path"))
    for folder in dict.fromkeys(folders):  # It may be gone, or hold another repository by now.
        found = await asyncio.to_thread(identify, folder)
        if of_kind(found.keys, "git") and await find_project(runtime, grant, found) == project:
            return folder
    return None


async def _holder(runtime: Runtime, grant: Grant, repository: Repository | None) -> int | None:
    if not (repository and (holder := repository.holder)):
        return None
    ref = identify_elsewhere(holder.root, holder.origin)
    try:
        project = None if excluded(runtime, ref) else await find_project(runtime, grant, ref)
    except ForbiddenError:
        return None
    return project.id if project and project.id != GLOBAL_ID else None
