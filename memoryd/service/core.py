"""What every part of the service shares."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

from memoryd.capture.exclusion import is_excluded
from memoryd.capture.watcher import Watcher
from memoryd.config.home import Home
from memoryd.daemon.bus import Bus
from memoryd.daemon.supervisor import Supervisor
from memoryd.schemas.errors import ForbiddenError, InvalidInputError, LimitError, NotFoundError
from memoryd.schemas.records import (
    GLOBAL_PROJECT,
    Distillation,
    Kind,
    Memory,
    Project,
    Ref,
    Session,
    Turn,
)
from memoryd.schemas.replies import MqttStatus
from memoryd.schemas.requests import ProjectIdentity, ProjectRef
from memoryd.schemas.settings import Settings
from memoryd.service.grants import current_grant
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.redaction import redact
from memoryd.workers.worker import Resources

# `write` and `read` serve one command, with no daemon running.
Mode = Literal["daemon", "write", "read"]

_ID = re.compile(r"([tmd])([0-9]{1,18})")
_KINDS: dict[str, Kind] = {"t": "turn", "m": "memory", "d": "distillation"}


class _RehearsalOverError(Exception):
    pass


class Core:
    def __init__(
        self, home: Home, resources: Resources, supervisor: Supervisor, bus: Bus, mode: Mode
    ) -> None:
        self.bus = bus
        self._home = home
        self.resources = self._with = resources
        self._store = resources.store
        self._supervisor = supervisor
        self._mode = mode
        self._stopping = False
        self.follower: Watcher | None = None
        self.mqtt: Callable[[], MqttStatus | None] = lambda: None
        self.side_requests: Counter[str] = Counter()

    @property
    def settings(self) -> Settings:
        return self._with.settings

    def begin_shutdown(self) -> None:
        """Have the calls that wait on the workers answer now."""
        self._stopping = True
        self._supervisor.note_progress()

    def _excluded(self, project: ProjectRef, folder: str | None = None) -> bool:
        return is_excluded(self._with.settings.capture.exclude, project, folder)

    async def _follow(self, path: str) -> None:
        """Take in what was appended to a transcript, if there is such a file."""
        if self.follower and not current_grant().limited:
            await self.follower.follow(Path(path))

    def _check_size(self, what: str, text: str, setting: str) -> None:
        limit = getattr(self._with.settings.limits, setting)
        if len(text) > limit or len(text.encode()) > limit:
            raise LimitError(what, setting, limit)

    async def _find_project(self, ref: ProjectRef) -> Project | None:
        if current_grant().limited:
            return await self._granted_project(self._store.read, ref)
        return await self._store.read.projects.find(_without_secrets(ref))

    async def _ensure_project(self, tables: Tables, ref: ProjectRef) -> Project:
        # A named token adds no key, even to its own project: that would draw others' turns there.
        if current_grant().limited:
            return await self._granted_project(tables, ref)
        return await tables.projects.ensure(_without_secrets(ref))

    async def _granted_project(self, tables: Tables, ref: ProjectRef) -> Project:
        """The refusal is the same whether or not there is such a project."""
        grant, ref = current_grant(), _without_secrets(ref)
        project = await tables.projects.find(ref)
        if project is None and not isinstance(ref, str) and _has_only_a_name(ref):
            project = await tables.projects.find(ref.name)
        if project is None or not grant.covers(project.id):
            names = ", ".join(await self._project_names(grant.projects or ()))
            raise ForbiddenError(f"this token is only for these projects: {names}")
        return project

    async def _project_names(self, ids: Sequence[int]) -> list[str]:
        return sorted([(await self._store.read.projects.get(each)).name for each in ids])

    async def _visible_from(self, ref: ProjectRef | None) -> tuple[int, ...] | None:
        """The project and `global`, or None for every project, as far as the grant goes."""
        grant = current_grant()
        if ref is None:
            return grant.projects
        project = await self._find_project(ref)
        ids = (project.id, GLOBAL_ID) if project and project.id != GLOBAL_ID else (GLOBAL_ID,)
        return tuple(filter(grant.covers, ids))

    async def _known_sessions(
        self, tables: Tables, project: Project | None, agent: str, name: str
    ) -> list[Session]:
        """An agent's session is the same under any project, so it may lie outside the grant."""
        known = await tables.sessions.known_as(project.id if project else 0, agent, name)
        if not all(current_grant().covers(session.project_id) for session in known):
            raise ForbiddenError("that session id is taken: choose another")
        return known

    async def _item(self, tables: Tables, public_id: str) -> Turn | Memory | Distillation:
        ref = parse_id(public_id)
        found: Sequence[Turn | Memory | Distillation]
        if ref.kind == "turn":
            found = await tables.turns.get([ref.id])
        elif ref.kind == "memory":
            found = await tables.memories.get([ref.id])
        else:
            found = await tables.distillations.get([ref.id])
        if not (found and await _is_granted(tables, found[0])):
            raise NotFoundError(f"there is no {ref.kind} {ref}")
        return found[0]

    async def _memory(self, tables: Tables, public_id: str) -> Memory:
        item = await self._item(tables, public_id)
        if not isinstance(item, Memory):
            raise InvalidInputError(f"{public_id} is not a memory: a memory's id begins with m")
        return item

    async def _review(self, tables: Tables, memory: Memory) -> None:
        await tables.memories.review(memory.id, self._with.settings.decay, self._with.clock())

    @asynccontextmanager
    async def _transaction(self, *, dry_run: bool) -> AsyncIterator[Tables]:
        """A dry run does all the work and rolls it back, so its counts are the real ones."""
        with suppress(_RehearsalOverError):
            async with self._store.write() as tables:
                yield tables
                if dry_run:
                    raise _RehearsalOverError


def parse_id(public_id: str) -> Ref:
    if not (match := _ID.fullmatch(public_id.strip().lower())):
        raise InvalidInputError("an id is t, m or d and a number, such as m12")
    return Ref(_KINDS[match[1]], int(match[2]))


def redact_key(key: str) -> str:
    """Redact what something is known by. Keys that differ only in a secret stay apart."""
    redacted = redact(key)
    return key if redacted == key else f"{redacted} #{digest(key) % 2**48:x}"


def for_grant(number: int) -> int:
    """A digest as it is stored for this grant, so that no other can find or replace it."""
    projects = current_grant().projects
    return number if projects is None else number ^ digest(str(projects))


async def _is_granted(tables: Tables, item: Turn | Memory | Distillation) -> bool:
    if not (grant := current_grant()).limited:
        return True
    if isinstance(item, Memory):
        return grant.covers(item.project_id)
    return any(grant.covers(s.project_id) for s in await tables.sessions.get([item.session_id]))


def _has_only_a_name(folder: ProjectIdentity) -> bool:
    """With no remote to go by, a folder on another machine is the project of its name."""
    return folder.name != GLOBAL_PROJECT and not any(k.startswith("remote:") for k in folder.keys)


def _without_secrets(ref: ProjectRef) -> ProjectRef:
    if isinstance(ref, str):
        return redact(ref)
    return ref.model_copy(update={"name": redact(ref.name), "keys": tuple(map(redact, ref.keys))})
