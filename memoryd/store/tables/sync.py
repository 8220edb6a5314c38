"""What this store knows of a sync folder, and what it has yet to write there."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from memoryd.store.sql import Table, as_parameters

# `losses` and `secrets` have no item: they say that the folder's files are to be sifted.
NoticeKind = Literal["project", "session", "turn", "memory", "losses", "secrets"]


@dataclass(frozen=True, slots=True)
class Notice:
    """Says that an item has changed. Triggers write these."""

    kind: NoticeKind
    item_id: int
    serial: int


@dataclass(frozen=True, slots=True)
class SeenFile:
    name: str
    size: int
    modified: int
    waiting: bool = False
    replaced: bool = False


@dataclass(frozen=True, slots=True)
class Machine:
    id: str
    name: str
    heard_at: float
    problem: str | None = None


class Sync(Table):
    async def outbox(self) -> list[Notice]:
        return await self._records(Notice, "sync.outbox")

    async def notice(self, kind: Literal["losses", "secrets"]) -> None:
        await self._db.run("sync.notice", kind=kind)

    async def clear(self, notices: Sequence[Notice]) -> None:
        """One whose item has changed again since it was read stays."""
        await self._db.run_many("sync.clear_notice", list(map(as_parameters, notices)))

    async def start_over(self) -> None:
        """Assume nothing of the folder: every file is to be read, and every item offered."""
        await self.drop_files(list(await self.files()))
        await self._db.run("sync.drop_facts")
        await self._db.run("sync.notice_all")

    async def known(self, facts: Collection[int]) -> set[int]:
        return set(await self._column("fact", "sync.known_facts", facts=list(facts)))

    async def add_facts(self, facts: Iterable[int]) -> None:
        await self._db.run_many("sync.add_fact", [{"fact": fact} for fact in facts])

    async def files(self) -> dict[str, SeenFile]:
        return {file.name: file for file in await self._records(SeenFile, "sync.files")}

    async def save_file(self, file: SeenFile) -> None:
        await self._db.run("sync.save_file", **as_parameters(file))

    async def mark_replaced(self, names: Sequence[str]) -> None:
        await self._db.run("sync.mark_replaced", names=names)

    async def drop_files(self, names: Sequence[str]) -> None:
        await self._db.run("sync.drop_files", names=names)

    async def machines(self) -> list[Machine]:
        return await self._records(Machine, "sync.machines")

    async def save_machine(self, machine: Machine) -> None:
        await self._db.run("sync.save_machine", **as_parameters(machine))

    async def drop_machines(self, ids: Sequence[str]) -> None:
        await self._db.run("sync.drop_machines", ids=ids)

    async def loading(self) -> bool:
        """Whether an export is half loaded."""
        return bool(await self._db.run("sync.loading"))
