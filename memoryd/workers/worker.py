"""The one interface behind which the supervisor hosts every worker."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from memoryd.cpu import Cpu
from memoryd.models.embedder import Embedder
from memoryd.models.loading import Loading
from memoryd.models.reranker import Reranker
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
    embedder: Loading[Embedder]
    cpu: Cpu
    clock: Clock
    publish: Publish
    observer: Observer
    reranker: Loading[Reranker] | None


class Worker(ABC):
    """The store is the queue: a backlog is a query, and results commit with their progress."""

    name: ClassVar[WorkerName]
    wakes_on: ClassVar[tuple[type[Event], ...]] = ()

    def __init__(self, resources: Resources) -> None:
        self._with = resources

    @property
    def poll_seconds(self) -> float:
        return self._with.settings.workers.poll_seconds

    @property
    def blocked(self) -> bool:
        """Whether what remains of the backlog waits on something outside the daemon."""
        return False

    @abstractmethod
    async def backlog(self) -> int:
        """How many items wait, not counting those set aside."""

    @abstractmethod
    async def take(self) -> list[Item]:
        """The next batch, all of one kind. Taking changes nothing."""

    @abstractmethod
    async def work(self, items: list[Item]) -> None:
        """Do the items. Doing one again, after a crash or a failure, must be harmless."""

    async def step_over(self, tables: Tables, item: Item) -> None:  # noqa: B027
        """Let what is behind an item go on, in the transaction that sets the item aside."""

    async def put_back(self, tables: Tables, item: Item) -> None:  # noqa: B027
        """Undo `step_over`, in the transaction that retries the item."""
