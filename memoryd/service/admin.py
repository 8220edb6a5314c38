"""Status, and steering the workers: pause, resume, retry and wait."""

import asyncio
import time
from importlib.metadata import version
from typing import get_args

import structlog

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import WorkerName
from memoryd.schemas.replies import Retried, Status, Waited, WorkerStatus
from memoryd.schemas.requests import ChooseWorker, Nothing, Retry, Wait
from memoryd.service.grants import Grant
from memoryd.service.hooks.spooled import finish_captures
from memoryd.service.loss import find_loss
from memoryd.service.notes_cost import week
from memoryd.service.runtime import Runtime
from memoryd.service.sync import machines

SET_ASIDE_SHOWN = 100
# Counting a backlog costs something, so `wait` does it at most and at least this often.
WAIT_STEP_SECONDS = (0.05, 1.0)
# While a worker runs here, the backlog is known not to be empty.
BUSY_STEP_SECONDS = 5.0
# No worker is faster, so a long backlog, which is the dearest to count, is counted seldom.
MOST_ITEMS_A_SECOND = 500

log = structlog.get_logger()


async def status(runtime: Runtime, grant: Grant, request: Nothing) -> Status:
    """A named token gets its own projects' counts, and nothing of the workers."""
    tables = runtime.store.read
    if grant.projects is not None:
        return Status(
            version=version("memoryd"),
            store="not shown to a named token",
            counts=await tables.projects.counts_in(grant.projects),
            workers={},
            model=runtime.embedder.status,
            set_aside=[],
        )
    return Status(
        version=version("memoryd"),
        store=runtime.store.description,
        loss=await asyncio.to_thread(find_loss, runtime.home, runtime.settings),
        demoted_rules=len(await tables.rules.demoted(None, told_too=True)),
        workers=await runtime.supervisor.statuses(),
        failed_tasks=runtime.tasks.failures(),
        nodes=await runtime.supervisor.nodes(),
        machines=await machines(tables),
        counts=await tables.projects.counts(),
        model=runtime.embedder.status,
        llm=await runtime.observer.status(),
        week=await week(runtime),
        mqtt=runtime.mqtt(),
        set_aside=await tables.workers.set_aside(SET_ASIDE_SHOWN),
        side_requests=dict(runtime.side_requests),
    )


async def pause(runtime: Runtime, grant: Grant, request: ChooseWorker) -> WorkerStatus:
    return await _set_paused(runtime, request.worker, True)


async def resume(runtime: Runtime, grant: Grant, request: ChooseWorker) -> WorkerStatus:
    return await _set_paused(runtime, request.worker, False)


async def retry(runtime: Runtime, grant: Grant, request: Retry) -> Retried:
    workers = [request.worker] if request.worker else get_args(WorkerName)
    return Retried(items=sum([await runtime.supervisor.retry(worker) for worker in workers]))


async def wait(runtime: Runtime, grant: Grant, request: Wait) -> Waited:
    """Treat every session as idle, and answer when no running worker has a backlog."""
    deadline = time.monotonic() + request.timeout
    await finish_captures(runtime)
    await runtime.watcher.catch_up()
    shortest, longest = WAIT_STEP_SECONDS
    while True:
        await runtime.supervisor.start()  # With no daemon, the command does the work itself.
        async with runtime.store.write() as tables:
            await tables.sessions.make_idle()
            await tables.handoffs.end_all()
        progress = runtime.supervisor.next_progress()
        workers = await runtime.supervisor.statuses()
        working = [w for w in workers.values() if w.state not in ("paused", "blocked")]
        # A worker that finished meanwhile may have added to a backlog already counted.
        steady = not progress.made.is_set() and not runtime.supervisor.busy
        done = steady and not any(worker.backlog for worker in working)
        if done or runtime.stopping or time.monotonic() >= deadline:
            return Waited(done=done, status=await status(runtime, grant, Nothing()))
        for name, worker in workers.items():
            if worker.backlog and worker.state == "running":
                runtime.supervisor.wake(name)
        soonest_end = sum(worker.backlog for worker in working) / MOST_ITEMS_A_SECOND
        await asyncio.sleep(max(shortest, min(soonest_end, longest, deadline - time.monotonic())))
        await progress.wait(min(longest, deadline - time.monotonic()))
        await _while_busy(runtime, min(deadline, time.monotonic() + BUSY_STEP_SECONDS))


async def _while_busy(runtime: Runtime, until: float) -> None:
    while (
        runtime.supervisor.busy and not runtime.stopping and (left := until - time.monotonic()) > 0
    ):
        await runtime.supervisor.next_progress().wait(min(left, WAIT_STEP_SECONDS[1]))


async def _set_paused(runtime: Runtime, worker: WorkerName, paused: bool) -> WorkerStatus:
    if worker == "judging" and not runtime.observer.enabled:
        raise InvalidInputError("judging runs only with a chat model: set llm.url or llm.agent")
    async with runtime.store.write() as tables:
        await tables.workers.set_paused(worker, paused)
    log.info("paused" if paused else "resumed", worker=worker)
    runtime.supervisor.wake(worker)
    return (await runtime.supervisor.statuses())[worker]
