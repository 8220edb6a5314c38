"""What the service's functions work with: the workers' resources, and the daemon around them."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from cachetools import TTLCache

from memoryd.briefing.page import Briefing
from memoryd.capture.watcher import Watcher
from memoryd.config.home import Home
from memoryd.schemas.records import DAY, Item, WorkerName
from memoryd.schemas.replies import MqttStatus, NodeStatus, TaskFailure, WorkerStatus
from memoryd.schemas.repository import Repository
from memoryd.schemas.requests import ProjectRef
from memoryd.workers.worker import Resources

# `write` and `read` serve one command, with no daemon running.
Mode = Literal["daemon", "write", "read"]
Result = TypeVar("Result")


class NextBatch(Protocol):
    made: asyncio.Event

    async def wait(self, seconds: float, /) -> None: ...


class Supervision(Protocol):
    """What the service needs of `daemon.supervisor.Supervisor`."""

    @property
    def busy(self) -> bool: ...
    @property
    def samples(self) -> Sequence[tuple[float, int]]: ...
    async def start(self) -> None: ...
    def wake(self, name: WorkerName) -> None: ...
    async def hasten(self, name: WorkerName, item: Item) -> None: ...
    async def retry(self, name: WorkerName) -> int: ...
    def note_progress(self) -> None: ...
    def next_progress(self) -> NextBatch: ...
    async def statuses(self) -> dict[WorkerName, WorkerStatus]: ...
    async def nodes(self) -> list[NodeStatus]: ...
    async def sample_backlog(self) -> None: ...


class Background(Protocol):
    """What the service needs of `daemon.tasks.Tasks`."""

    def spawn(self, name: str, job: Coroutine[object, None, Result], /) -> asyncio.Task[Result]: ...
    def running(self, name: str) -> list[asyncio.Task[object]]: ...
    def failures(self) -> list[TaskFailure]: ...


class EventCounts(Protocol):
    """What the metrics need of `daemon.bus.Bus`."""

    published: Counter[str]
    dropped: int


@dataclass(kw_only=True)
class Runtime(Resources):
    home: Home
    mode: Mode
    tasks: Background
    bus: EventCounts
    # These two are built from the runtime, so they are set just after it.
    supervisor: Supervision = field(init=False)
    watcher: Watcher = field(init=False)
    mqtt: Callable[[], MqttStatus | None] = lambda: None
    side_requests: Counter[str] = field(default_factory=Counter)
    spool_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    scrub_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sync_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sync_due: asyncio.Event = field(default_factory=asyncio.Event)
    prepared: TTLCache[object, asyncio.Task[Briefing]] = field(
        default_factory=lambda: TTLCache(64, 900)
    )
    """Histories that were written while their sessions were being compacted."""
    repositories: TTLCache[object, Repository] = field(default_factory=lambda: TTLCache(32, DAY))
    """Each session's repository, as git last told of it."""
    transcripts: TTLCache[Path, ProjectRef] = field(default_factory=lambda: TTLCache(64, DAY))
    """Those that hooks have lately named, each with its project."""
    unwritten: dict[asyncio.Task[None], object] = field(default_factory=dict)
    """What hooks have said, oldest first, by the write that has yet to record it."""
    stopping: bool = False

    def begin_shutdown(self) -> None:
        """Make the calls that wait on the workers answer now."""
        self.stopping = True
        self.supervisor.note_progress()
