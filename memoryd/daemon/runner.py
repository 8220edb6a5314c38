"""Draining one worker's backlog, and dealing with items that fail."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from memoryd.cpu import background
from memoryd.daemon.tasks import backoff
from memoryd.schemas.errors import MemorydError, StoreError
from memoryd.schemas.records import Item
from memoryd.text.redaction import redact
from memoryd.workers.worker import WHOLE, Lane, Resources, Worker


def describe(error: Exception) -> str:
    if isinstance(error, MemorydError):
        return str(error)
    return redact(f"{type(error).__name__}: {error}"[:2000])[:300]


class Runner:
    def __init__(
        self, worker: Worker, resources: Resources, progressed: Callable[[], None]
    ) -> None:
        self.worker = worker
        self.crash: str | None = None  # The error, while the worker waits to restart.
        self._drains = 0
        self._resources = resources
        self._progressed = progressed
        self._log = structlog.get_logger().bind(worker=worker.name)

    @property
    def busy(self) -> bool:
        return self._drains > 0

    @property
    def blocked(self) -> bool:
        return self.worker.blocked and not self.busy

    async def drain(self, lane: Lane = WHOLE, until: float = math.inf) -> bool:
        """Work until the lane is empty or the worker is paused. False if time ran out first."""
        done, started, in_time = 0, time.monotonic(), True
        self._drains += 1
        try:
            while in_time and (items := await self.worker.take(lane)) and not await self.paused():
                with background():
                    await self._run(items)
                done += len(items)
                self._progressed()
                in_time = time.monotonic() < until
        finally:
            self._drains -= 1
            self._progressed()
        if done:
            self._log.info("worked", items=done, seconds=round(time.monotonic() - started, 3))
        return in_time

    async def retry(self) -> int:
        """Put the items that were set aside back in the backlog."""
        async with self._resources.store.write() as tables:
            items = await tables.workers.retry(self.worker.name)
            for item in items:
                await self.worker.put_back(tables, item)
        return len(items)

    async def note_crash(self, error: Exception, crashes: int) -> float:
        """Log and store an error that `drain` raised. Returns the seconds to wait."""
        pause = backoff(self._resources.settings.workers.backoff_seconds, crashes)
        cause = str(error) if isinstance(error, StoreError) else type(error).__name__
        self._log.error("worker crashed", error=cause, restart_in=pause)
        with suppress(StoreError):  # The store may be the cause of the crash.
            async with self._resources.store.write() as tables:
                await tables.workers.note_error(self.worker.name, describe(error))
        return pause

    async def back_off(self, error: Exception, crashes: int) -> None:
        self.crash = describe(error)
        await asyncio.sleep(await self.note_crash(error, crashes))
        self.crash = None

    async def paused(self) -> bool:
        return (await self._resources.store.read.workers.states())[self.worker.name].paused

    async def _run(self, items: list[Item]) -> None:
        try:
            await self.worker.work(items)
        except StoreError:  # No fault of the items: the dispatcher backs off and starts over.
            raise
        except Exception as error:
            if len(items) == 1:
                await self._fail(items[0], error)
                return
            for item in items:  # One at a time, to find the one at fault.
                await self._run([item])
        else:
            async with self._resources.store.write() as tables:
                await tables.workers.succeed(self.worker.name, items, self._resources.clock())

    async def _fail(self, item: Item, error: Exception) -> None:
        settings = self._resources.settings.workers
        async with self._resources.store.write() as tables:
            attempts = await tables.workers.fail(
                self.worker.name, item, describe(error), settings.max_attempts
            )
            if attempts >= settings.max_attempts:
                await self.worker.step_over(tables, item)
        # The message may quote the item, so it goes to the store and only its type to the log.
        facts = {"item": str(item), "error": type(error).__name__, "attempts": attempts}
        if attempts >= settings.max_attempts:
            self._log.error("item set aside", **facts)
        else:
            self._log.warning("item failed", **facts)
            await asyncio.sleep(backoff(settings.backoff_seconds, attempts))
