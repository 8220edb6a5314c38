"""Seeing and steering the workers."""

import asyncio
import time
from importlib.metadata import version
from typing import get_args

import structlog

from memoryd.schemas.records import WorkerName
from memoryd.schemas.replies import Retried, Status, Waited, WorkerStatus
from memoryd.schemas.requests import ChooseWorker, Nothing, Retry, Wait
from memoryd.service.core import Core
from memoryd.store.protocol import Damage

SET_ASIDE_SHOWN = 100
# Counting a backlog costs something, so `wait` does it at most and at least this often.
WAIT_STEP_SECONDS = (0.05, 1.0)

log = structlog.get_logger()


class Operating(Core):
    async def status(self, request: Nothing) -> Status:
        tables = self._store.read
        return Status(
            version=version("memoryd"),
            store=self._store.description,
            workers=await self._supervisor.statuses(),
            failed_tasks=self._supervisor.tasks.failures(),
            nodes=await self._supervisor.nodes(),
            counts=await tables.projects.counts(),
            model=self._with.embedder.status,
            llm=await self._with.observer.status(),
            mqtt=self.mqtt(),
            set_aside=await tables.workers.set_aside(SET_ASIDE_SHOWN),
            side_requests=dict(self.side_requests),
        )

    async def check_store(self) -> list[Damage]:
        """Not an operation: `doctor` must be able to ask when no daemon can start."""
        return await self._store.check()

    async def pause(self, request: ChooseWorker) -> WorkerStatus:
        return await self._set_paused(request.worker, True)

    async def resume(self, request: ChooseWorker) -> WorkerStatus:
        return await self._set_paused(request.worker, False)

    async def retry(self, request: Retry) -> Retried:
        workers = [request.worker] if request.worker else get_args(WorkerName)
        return Retried(items=sum([await self._supervisor.retry(worker) for worker in workers]))

    async def wait(self, request: Wait) -> Waited:
        """Treat every session as idle, and answer when no running worker has a backlog."""
        deadline = time.monotonic() + request.timeout
        if self.follower:
            await self.follower.catch_up()
        shortest, longest = WAIT_STEP_SECONDS
        while True:
            await self._supervisor.start()  # With no daemon, the command does the work itself.
            async with self._store.write() as tables:
                await tables.sessions.make_idle()
            progress = self._supervisor.next_progress()
            status = await self.status(Nothing())
            working = [w for w in status.workers.values() if w.state not in ("paused", "blocked")]
            # A worker that finished meanwhile may have added to a backlog already counted.
            steady = not progress.made.is_set() and not self._supervisor.busy
            done = steady and not any(worker.backlog for worker in working)
            if done or self._stopping or time.monotonic() >= deadline:
                return Waited(done=done, status=status)
            for name, worker in status.workers.items():
                if worker.backlog and worker.state == "running":
                    self._supervisor.wake(name)
            await asyncio.sleep(shortest)
            await progress.wait(min(longest, deadline - time.monotonic()))

    async def _set_paused(self, worker: WorkerName, paused: bool) -> WorkerStatus:
        async with self._store.write() as tables:
            await tables.workers.set_paused(worker, paused)
        log.info("paused" if paused else "resumed", worker=worker)
        self._supervisor.wake(worker)
        return (await self._supervisor.statuses())[worker]
