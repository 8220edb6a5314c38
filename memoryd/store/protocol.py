"""What a store must provide. Workers, recall and the service know no more of it than this."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from memoryd.store.search import Pool, Probe
from memoryd.store.tables import Tables


class Store(Protocol):
    @property
    def description(self) -> str:
        """What and where it is, for `status`. It holds no password."""

    @property
    def read(self) -> Tables:
        """The tables as last committed."""

    def write(self) -> AbstractAsyncContextManager[Tables]:
        """One transaction. It is on disk when the block ends, or undone if the block raises."""

    def anticipate(self, probe: Probe) -> None:
        """A hint that this probe will follow, once it has its vector. It returns at once."""

    async def search(self, probe: Probe) -> Pool:
        """The passages nearest to the probe, and their neighbours."""

    async def scrub(self) -> None:
        """Clear deleted text out of indexes and free space."""
