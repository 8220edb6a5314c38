"""Finding the projects, sessions and items that a request names, as far as its grant goes."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from memoryd.capture.projects import is_excluded
from memoryd.schemas import records
from memoryd.schemas.errors import ForbiddenError, InvalidInputError, LimitError, NotFoundError
from memoryd.schemas.requests import ProjectIdentity, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.project_keys import plain_folder
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.redaction import frozen

_ID = re.compile(r"([tmd])([0-9]{1,18})")
_KINDS: dict[str, records.Kind] = {"t": "turn", "m": "memory", "d": "distillation"}


class _RollbackError(Exception):
    pass


def excluded(runtime: Runtime, project: ProjectRef, folder: str | None = None) -> bool:
    return is_excluded(runtime.settings.capture.exclude, project, folder)


def check_size(runtime: Runtime, what: str, text: str, setting: str) -> None:
    limit = getattr(runtime.settings.limits, setting)
    if len(text) > limit or len(text.encode()) > limit:
        raise LimitError(what, setting, limit)


async def find_project(runtime: Runtime, grant: Grant, ref: ProjectRef) -> records.Project | None:
    if grant.limited:
        return await _granted_project(runtime, grant, runtime.store.read, ref)
    return await runtime.store.read.projects.find(without_secrets(ref))


async def ensure_project(
    runtime: Runtime, grant: Grant, tables: Tables, ref: ProjectRef
) -> records.Project:
    # A named token adds no key, even to its own project: that would draw others' turns there.
    if grant.limited:
        return await _granted_project(runtime, grant, tables, ref)
    return await tables.projects.ensure(without_secrets(ref))


async def _granted_project(
    runtime: Runtime, grant: Grant, tables: Tables, ref: ProjectRef
) -> records.Project:
    """The refusal is the same whether or not there is such a project."""
    ref = without_secrets(ref)
    project = await tables.projects.find(ref)
    if project is None and not isinstance(ref, str):
        by_name = tables.projects.find if _has_only_a_name(ref) else tables.projects.without_folder
        project = await by_name(ref.name)
    if project is None or not grant.covers(project.id):
        names = ", ".join(await project_names(runtime, grant.projects or ()))
        raise ForbiddenError(f"this token is only for these projects: {names}")
    return project


async def project_names(runtime: Runtime, ids: Sequence[int]) -> list[str]:
    return sorted([(await runtime.store.read.projects.get(each)).name for each in ids])


async def visible_from(
    runtime: Runtime, grant: Grant, ref: ProjectRef | None
) -> tuple[int, ...] | None:
    """The project and `global`, or None for every project, as far as the grant goes.

    A folder of repositories also sees those that its sessions went on to change.
    """
    if ref is None:
        return grant.projects
    project = await find_project(runtime, grant, ref)
    ids = [project.id] if project else []
    if project and not isinstance(ref, str) and (folder := plain_folder(ref.keys)):
        ids += await runtime.store.read.projects.worked_on_from(folder)
    return tuple(filter(grant.covers, dict.fromkeys([*ids, GLOBAL_ID])))


async def known_sessions(
    grant: Grant, tables: Tables, project: records.Project | None, agent: str, name: str
) -> list[records.Session]:
    """An agent's session is the same under any project, so it may lie outside the grant.

    One that a named token began counts for others only within its project. Otherwise that token
    could draw their turns to itself by filing an id first.
    """
    project_id = project.id if project else 0
    known = [
        session
        for session in await tables.sessions.known_as(project_id, agent, name)
        if session.project_id == project_id or session.filed_by in (0, filer(grant))
    ]
    if not all(grant.covers(session.project_id) for session in known):
        raise ForbiddenError("that session id is taken: choose another")
    return known


async def get_item(
    grant: Grant, tables: Tables, public_id: str
) -> records.Turn | records.Memory | records.Distillation:
    ref = parse_id(public_id)
    found: Sequence[records.Turn | records.Memory | records.Distillation]
    if ref.kind == "turn":
        found = await tables.turns.get([ref.id])
    elif ref.kind == "memory":
        found = await tables.memories.get([ref.id])
    else:
        found = await tables.distillations.get([ref.id])
    if not (found and await _is_granted(grant, tables, found[0])):
        raise NotFoundError(f"there is no {ref.kind} {ref}")
    return found[0]


async def get_memory(grant: Grant, tables: Tables, public_id: str) -> records.Memory:
    item = await get_item(grant, tables, public_id)
    if not isinstance(item, records.Memory):
        raise InvalidInputError(f"{public_id} is not a memory: a memory's id begins with m")
    return item


async def review_state(runtime: Runtime, tables: Tables, memory: records.Memory) -> None:
    await tables.memories.review(memory.id, runtime.settings.decay, runtime.clock())


@asynccontextmanager
async def transaction(runtime: Runtime, *, dry_run: bool) -> AsyncIterator[Tables]:
    """A dry run does all the work and rolls it back, so its counts are the real ones."""
    with suppress(_RollbackError):
        async with runtime.store.write() as tables:
            yield tables
            if dry_run:
                raise _RollbackError


def parse_id(public_id: str) -> records.Ref:
    if not (match := _ID.fullmatch(public_id.strip().lower())):
        raise InvalidInputError("an id is t, m or d and a number, such as m12")
    return records.Ref(_KINDS[match[1]], int(match[2]))


def redact_key(key: str) -> str:
    """Redact what something is known by. Keys that differ only in a secret stay apart."""
    redacted = frozen.redact(key)
    return key if redacted == key else f"{redacted} #{digest(key) % 2**48:x}"


def filer(grant: Grant) -> int:
    """What marks the sessions that this grant begins. It is 0 for the home's own token."""
    return for_grant(grant, 0)


def for_grant(grant: Grant, number: int) -> int:
    """A digest as it is stored for this grant, so that no other can find or replace it."""
    projects = grant.projects
    return number if projects is None else number ^ digest(str(projects))


async def _is_granted(
    grant: Grant, tables: Tables, item: records.Turn | records.Memory | records.Distillation
) -> bool:
    if not grant.limited:
        return True
    if isinstance(item, records.Memory):
        return grant.covers(item.project_id)
    return any(grant.covers(s.project_id) for s in await tables.sessions.get([item.session_id]))


def _has_only_a_name(folder: ProjectIdentity) -> bool:
    """With no remote to go by, a folder on another machine is the project of its name."""
    return folder.name != records.GLOBAL_PROJECT and not any(
        k.startswith("remote:") for k in folder.keys
    )


def without_secrets(ref: ProjectRef) -> ProjectRef:
    if isinstance(ref, str):
        return frozen.redact(ref)
    keys = tuple(map(frozen.redact, ref.keys))
    return ref.model_copy(update={"name": frozen.redact(ref.name), "keys": keys})
