"""Listing, renaming and merging projects."""

import math

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import GLOBAL_PROJECT, Project
from memoryd.schemas.replies import Projects, ProjectView
from memoryd.schemas.requests import MergeProjects, Nothing, ProjectIdentity, RenameProject
from memoryd.service.grants import Grant
from memoryd.service.lookup import ensure_project
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.tables import Tables
from memoryd.text.redaction import frozen

BATCH_PASSAGES = 1000


async def list_projects(runtime: Runtime, grant: Grant, request: Nothing) -> Projects:
    every = await Views(runtime.store.read).projects()
    views = [view for number, view in every.items() if grant.covers(number)]
    return Projects(projects=[p for p in views if p.name != GLOBAL_PROJECT or p.last_at])


async def rename_project(runtime: Runtime, grant: Grant, request: RenameProject) -> ProjectView:
    name = frozen.redact(request.name)
    async with runtime.store.write() as tables:
        project = _changeable(await _named(tables, request.project))
        if await tables.projects.named(name) not in (None, project):
            raise InvalidInputError(
                f"the name {name} is taken: to join the two, use `projects merge`"
            )
        await tables.projects.rename(project, name)
    return (await Views(runtime.store.read).projects())[project.id]


async def merge_projects(runtime: Runtime, grant: Grant, request: MergeProjects) -> ProjectView:
    """Passages are the bulk, and move first, in steps. So a killed merge can be repeated."""
    if isinstance(name := request.project, ProjectIdentity):  # It need not have a project yet.
        async with runtime.store.write() as tables:
            await _named(tables, request.into)
            name = (await ensure_project(runtime, grant, tables, name)).name
    last: int | None = 0
    while last is not None:
        async with runtime.store.write() as tables:
            project, into = await _pair(tables, name, request.into)
            last = await tables.projects.move_passages(project, into, last, BATCH_PASSAGES)
    async with runtime.store.write() as tables:
        project, into = await _pair(tables, name, request.into)
        moved = await tables.memories.standing([project.id], math.inf)
        await tables.projects.merge(project, into)
        await tables.memories.reopen([memory.id for memory in moved])
    runtime.supervisor.wake("encoding")
    return (await Views(runtime.store.read).projects())[into.id]


async def _pair(tables: Tables, name: str, into_name: str) -> tuple[Project, Project]:
    project = _changeable(await _named(tables, name))
    into = await _named(tables, into_name)
    if project == into:
        raise InvalidInputError("a project cannot be merged into itself")
    return project, into


async def _named(tables: Tables, name: str) -> Project:
    name = frozen.redact(name)
    if (project := await tables.projects.find(name)) is None:
        raise NotFoundError(f"there is no project {name}: see `memoryd projects`")
    return project


def _changeable(project: Project) -> Project:
    if project.name == GLOBAL_PROJECT:
        raise InvalidInputError(f"the project {GLOBAL_PROJECT} cannot be renamed or merged away")
    return project
