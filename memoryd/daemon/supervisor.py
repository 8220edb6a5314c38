"""Hosts the workers: wakes them, and restarts one that crashes while the others go on."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

import structlog

from memoryd.daemon.bus import Bus, Subscription
from memoryd.daemon.retention import apply_retention
from memoryd.daemon.runner import Runner, backoff, describe
from memoryd.daemon.schedule import Job, schedule
from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import Item, WorkerName
from memoryd.schemas.replies import NodeStatus, WorkerState, WorkerStatus
from memoryd.text.times import moment
from memoryd.workers.worker import Resources, Worker

SAMPLE_SECONDS = 30
MOST_SAMPLES = 720
# Each adds work only for those after it, so backlogs counted in this order miss none in transit.
FLOW: tuple[WorkerName, ...] = ("distillation", "consolidation", "encoding", "decay")

log = structlog.get_logger()


class Progress:
    """The next time that a worker finishes a batch."""

    def __init__(self) -> None:
        self.made = asyncio.Event()

    async def wait(self, patience: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.made.wait()


class Supervisor:
    def __init__(self, workers: Sequence[Worker], resources: Resources, bus: Bus) -> None:
        self.running = False
        self.samples: deque[tuple[float, int]] = deque(maxlen=MOST_SAMPLES)
        self._with = resources
        self._bus = bus
        self._runners = {w.name: Runner(w, resources, self._worked) for w in workers}
        self._alarms = {worker.name: asyncio.Event() for worker in workers}
        self._crashes: dict[WorkerName, str] = {}
        self._progress = Progress()
        self._tasks: list[asyncio.Task[None]] = []
        self._stack = ExitStack()

    @property
    def busy(self) -> bool:
        return any(runner.busy for runner in self._runners.values())

    async def start(self) -> None:
        if self.running:
            return
        self.running = True
        polls = []
        for name, runner in self._runners.items():
            events = self._stack.enter_context(self._bus.subscribe(*runner.worker.wakes_on))
            self._tasks.append(asyncio.create_task(self._listen(name, events)))
            self._tasks.append(asyncio.create_task(self._supervise(name)))
            polls.append((partial(self._poll, name), runner.worker.poll_seconds))
        retention = self._with.settings.retention.interval_seconds
        chores: list[tuple[Job, float]] = [
            (self.sample_backlog, SAMPLE_SECONDS),
            (partial(apply_retention, self._with), retention),
        ]
        self._stack.enter_context(schedule([*polls, *chores]))
        self.wake()

    async def stop(self) -> None:
        """Cancel the batches in hand, which rolls them back."""
        self.running = False
        self._stack.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def wake(self, name: WorkerName | None = None) -> None:
        """An event and the poll timer both end here, so the two paths cannot drift apart."""
        for alarm in [self._alarms[name]] if name else self._alarms.values():
            alarm.set()

    async def hasten(self, name: WorkerName, item: Item) -> None:
        """Someone is waiting for this item. Alone, the worker is already on its way to it."""

    async def retry(self, name: WorkerName) -> int:
        items = await self._runners[name].retry()
        self.wake(name)
        return items

    def note_progress(self) -> None:
        self._progress.made.set()
        self._progress = Progress()

    def next_progress(self) -> Progress:
        """Ask for this before looking at the store, and no progress can slip by unnoticed."""
        return self._progress

    async def statuses(self) -> dict[WorkerName, WorkerStatus]:
        backlogs = {name: await self._runners[name].worker.backlog() for name in FLOW}
        stored = await self._with.store.read.workers.states()
        return {
            name: WorkerStatus(
                state="paused" if stored[name].paused else state,
                backlog=backlogs[name],
                set_aside=stored[name].set_aside,
                last_run=moment(at) if (at := stored[name].last_run) else None,
                last_error=self._crashes.get(name, stored[name].last_error),
            )
            for name, state in (await self._states()).items()
        }

    async def nodes(self) -> list[NodeStatus]:
        return []

    async def sample_backlog(self) -> None:
        with suppress(StoreError):  # The workers report that.
            backlogs = [await runner.worker.backlog() for runner in self._runners.values()]
            self.samples.append((self._with.clock(), sum(backlogs)))

    async def _states(self) -> dict[WorkerName, WorkerState]:
        states: dict[WorkerName, WorkerState] = {}
        for name, runner in self._runners.items():
            if name in self._crashes:
                states[name] = "restarting"
            elif runner.worker.blocked and not runner.busy:
                states[name] = "blocked"
            else:
                states[name] = "running" if self.running else "stopped"
        return states

    def _worked(self) -> None:
        self.note_progress()

    async def _poll(self, name: WorkerName) -> None:
        self.wake(name)

    async def _listen(self, name: WorkerName, events: Subscription) -> None:
        async for _ in events:
            self.wake(name)

    async def _supervise(self, name: WorkerName) -> None:
        alarm, crashes = self._alarms[name], 0
        while await alarm.wait():
            alarm.clear()
            self._crashes.pop(name, None)
            try:
                await self._runners[name].drain()
                crashes = 0
            except Exception as error:
                crashes += 1
                pause = backoff(self._with.settings.workers.backoff_seconds, crashes)
                self._crashes[name] = describe(error)
                await self._note_crash(name, error, pause)
                await asyncio.sleep(pause)
                alarm.set()

    async def _note_crash(self, name: WorkerName, error: Exception, pause: float) -> None:
        cause = str(error) if isinstance(error, StoreError) else type(error).__name__
        log.error("worker crashed", worker=name, error=cause, restart_in=pause)
        with suppress(StoreError):  # The store may be the very cause.
            async with self._with.store.write() as tables:
                await tables.workers.note_error(name, describe(error))
