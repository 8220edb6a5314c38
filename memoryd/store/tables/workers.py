"""The workers' state that outlives a restart: pauses, last runs, failures and tokens spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from memoryd.schemas.records import DAY, Item, WorkerName
from memoryd.schemas.replies import SetAside
from memoryd.store.sql import Table


@dataclass(frozen=True)
class WorkerState:
    name: WorkerName
    paused: bool = False
    last_run: float | None = None
    last_error: str | None = None
    set_aside: int = 0


class Workers(Table):
    async def states(self) -> dict[WorkerName, WorkerState]:
        """Every worker's state. A worker has no row until there is something to record."""
        rows = {state.name: state for state in await self._records(WorkerState, "workers.states")}
        return {name: rows.get(name, WorkerState(name)) for name in get_args(WorkerName)}

    async def set_paused(self, worker: WorkerName, paused: bool) -> None:
        await self._db.run("workers.set_paused", name=worker, paused=paused)

    async def succeed(self, worker: WorkerName, items: Sequence[Item], at: float) -> None:
        """Record a finished batch. Its items are all of one kind."""
        ids = [item.id for item in items]
        await self._db.run("workers.succeed", worker=worker, kind=items[0].kind, ids=ids)
        await self._db.run("workers.ran", name=worker, at=at)

    async def note_error(self, worker: WorkerName, error: str) -> None:
        await self._db.run("workers.erred", name=worker, error=error)

    async def fail(self, worker: WorkerName, item: Item, error: str, max_attempts: int) -> int:
        """Count a failure of the item, setting it aside at `max_attempts`. Returns the count."""
        await self.note_error(worker, error)
        failure = {"worker": worker, "kind": item.kind, "item_id": item.id, "error": error}
        [row] = await self._db.run("workers.fail", max_attempts=max_attempts, **failure)
        return int(row["attempts"])

    async def set_aside(self, limit: int) -> list[SetAside]:
        return [
            SetAside(
                worker=row["worker"],
                item=str(Item(row["kind"], row["item_id"])),
                attempts=row["attempts"],
                error=row["error"],
            )
            for row in await self._db.run("workers.set_aside", limit=limit)
        ]

    async def retry(self, worker: WorkerName) -> list[Item]:
        await self._db.run("workers.erred", name=worker, error=None)
        rows = await self._db.run("workers.retry", worker=worker)
        return [Item(row["kind"], row["item_id"]) for row in rows]


class Spend(Table):
    """The chat model's tokens, by UTC day."""

    async def on_day(self, at: float) -> int:
        return await self._count("spend.on_day", day=int(at // DAY))

    async def reserve(self, at: float, tokens: int, cap: int) -> bool:
        """Count the tokens as spent, unless that would pass the day's cap."""
        day = int(at // DAY)
        await self._db.run("spend.open_day", day=day)
        return bool(await self._db.run("spend.reserve", day=day, tokens=tokens, cap=cap))

    async def correct(self, at: float, tokens: int) -> None:
        """Add the difference between what a call cost and what was reserved for it."""
        await self._db.run("spend.correct", day=int(at // DAY), tokens=tokens)
