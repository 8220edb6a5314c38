"""The interface of a store, which is all that the code above this package may rely on."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from memoryd.store.search import Pool, Probe
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion, Losses, Sought


class Damage(NamedTuple):
    detail: str
    derived: bool
    """Whether `memoryd reindex` can repair it."""


Reason = Literal["manual", "scheduled", "upgrade", "replaced"]


class Store(Protocol):
    @property
    def description(self) -> str:
        """What and where it is, for `status`. It holds no password."""

    @property
    def quiet_seconds(self) -> float:
        """For how long nothing has been written, as far as this process can be sure."""

    @property
    def read(self) -> Tables:
        """The tables as last committed."""

    def write(self, *, derived: bool = False) -> AbstractAsyncContextManager[Tables]:
        """One transaction. It is on disk when the block ends, or undone if the block raises.

        Transactions run one at a time. A `derived` one writes only what can be recomputed, such as
        vectors, and may run concurrently.
        """

    def anticipate(self, probe: Probe) -> None:
        """Start on a search in the background, while the caller embeds the query."""

    async def search(self, probe: Probe) -> Pool:
        """The passages nearest to the probe, and their neighbours."""

    async def backup(self, reason: Reason, now: float) -> Path:
        """Write a checked copy. A store that has tools of its own for this raises, naming them."""

    def forgetting(
        self, sought: Sought, *, dry_run: bool
    ) -> AbstractAsyncContextManager[list[Path]]:
        """A context to delete in, while no backup is made. Yields the backups that hold it."""

    async def journal(self, losses: Losses) -> None:
        """Note these beside the backups, where they outlive the store."""

    async def backups_to_scrub(self) -> list[Path]:
        """The backups that hold something that was forgotten, oldest first."""

    def rewriting(self, backup: Path) -> AbstractAsyncContextManager[tuple["Store", Deletion]]:
        """A backup opened as a store, and what is to go from it. It is replaced in one step."""

    def reindexing(self) -> AbstractAsyncContextManager[bool]:
        """A context for rebuilding derived data. Yields whether an index had to be repaired."""

    async def scrub(self) -> str | None:
        """Clear deleted text out of the files and give its room back, or say what that takes."""

    async def check(self) -> list[Damage]:
        """Read the whole store for damage, changing nothing."""
