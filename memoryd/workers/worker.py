"""The one interface behind which the supervisor hosts every worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from memoryd.cpu import Cpu
from memoryd.models.embedder import Embedder, Reranker
from memoryd.models.loading import LazyModel
from memoryd.schemas.events import Event, Publish
from memoryd.schemas.records import Clock, Item, WorkerName
from memoryd.schemas.settings import Settings
from memoryd.store.protocol import Store
from memoryd.store.tables import Tables
from memoryd.workers.observer import Observer


@dataclass
class Resources:
    """What the workers and the service share."""

    settings: Settings
    store: Store
    embedder: LazyModel[Embedder]
    cpu: Cpu
    clock: Clock
    publish: Publish
    observer: Observer
    reranker: LazyModel[Reranker] | None


# The most nodes that can embed, or distil, at the same time.
LANES = 16


@dataclass(frozen=True)
class Lane:
    """A part of a backlog that one node at a time drains. By default, all of it."""

    queue: Literal["memories", "passages", "sessions"] | None = None
    """A node drains one lane of each queue at a time."""
    number: int = 0
    of: int = 1

    def holds(self, key: int) -> bool:
        return key % self.of == self.number


WHOLE = Lane()
SESSION_LANES = tuple(Lane("sessions", number, LANES) for number in range(LANES))


def lanes_holding(lanes: Iterable[Lane], keys: Iterable[int]) -> list[Lane]:
    numbers = {key % LANES for key in keys}
    return [lane for lane in lanes if lane.number in numbers]


class Worker(ABC):
    """A worker's backlog is a query on the store, and its results commit with its progress."""

    name: ClassVar[WorkerName]
    wakes_on: ClassVar[tuple[type[Event], ...]] = ()
    lanes: ClassVar[tuple[Lane, ...]] = (WHOLE,)

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @property
    def poll_seconds(self) -> float:
        return self._resources.settings.workers.poll_seconds

    @property
    def enabled(self) -> bool:
        """One that the settings give no use for has no backlog, and is left out of the status."""
        return True

    @property
    def blocked(self) -> bool:
        """Whether what remains of the backlog waits on something outside the daemon."""
        return False

    @abstractmethod
    async def backlog(self) -> int:
        """How many items wait, not counting those set aside."""

    async def waiting_lanes(self) -> list[Lane]:
        """The lanes that have work at the head of the backlog."""
        return list(self.lanes) if await self.backlog() else []

    @abstractmethod
    async def take(self, lane: Lane) -> list[Item]:
        """The next batch, all of one kind. Taking changes nothing."""

    @abstractmethod
    async def work(self, items: list[Item]) -> None:
        """Do the items. Doing one again, after a crash or a failure, must be harmless."""

    async def step_over(self, tables: Tables, item: Item) -> None:  # noqa: B027
        """Skip a failed item so that later ones can run, in the transaction that sets it aside."""

    async def put_back(self, tables: Tables, item: Item) -> None:  # noqa: B027
        """Undo `step_over`, in the transaction that retries the item."""
