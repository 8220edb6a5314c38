"""What a store must provide. Workers, recall and the service know no more of it than this."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from memoryd.store.search import Pool, Probe
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion


class Damage(NamedTuple):
    detail: str
    derived: bool
    """Whether it is only in what can be rebuilt from the rest."""


Reason = Literal["manual", "scheduled", "upgrade", "replaced"]


class Store(Protocol):
    @property
    def description(self) -> str:
        """What and where it is, for `status`. It holds no password."""

    @property
    def read(self) -> Tables:
        """The tables as last committed."""

    def write(self, *, derived: bool = False) -> AbstractAsyncContextManager[Tables]:
        """One transaction. It is on disk when the block ends, or undone if the block raises.

        Transactions take turns, but a `derived` one decides nothing and may run beside others.
        """

    def anticipate(self, probe: Probe) -> None:
        """A hint that this probe will follow, once it has its vector. It returns at once."""

    async def search(self, probe: Probe) -> Pool:
        """The passages nearest to the probe, and their neighbours."""

    async def backup(self, reason: Reason, now: float) -> Path:
        """Write a checked copy. A store that has tools of its own for this raises, naming them."""

    async def backups_holding(self, deletion: Deletion) -> list[Path]:
        """The backups that still contain something of what is deleted, oldest first."""

    def reindexing(self) -> AbstractAsyncContextManager[bool]:
        """Surrounds a rebuild of what is derived. Gives whether it first had to mend an index."""

    async def scrub(self) -> str | None:
        """Clear deleted text out of indexes and free space, or say what that would take."""

    async def check(self) -> list[Damage]:
        """Read the whole store for damage, changing nothing."""
