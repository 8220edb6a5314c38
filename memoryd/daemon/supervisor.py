"""Hosts the workers: wakes them on events and timers, and reports on them.

A dispatcher decides where a woken worker runs: in this process, or on any node of a fleet.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Protocol, get_args

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.interval import IntervalTrigger

from memoryd.daemon.bus import Bus
from memoryd.daemon.pace import Pace
from memoryd.daemon.runner import Runner
from memoryd.daemon.tasks import Job, Tasks
from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import Item, WorkerName
from memoryd.schemas.replies import NodeStatus, WorkerState, WorkerStatus
from memoryd.text.times import moment
from memoryd.workers.worker import Resources, Worker

# By name, each job and the seconds between its runs.
Timers = Mapping[str, tuple[Job, float]]

CLOCK_CHECK_SECONDS = 30.0
SLOWEST_POLL_SECONDS = 120.0

SAMPLE_SECONDS = 30
MOST_SAMPLES = 720

Runners = Mapping[WorkerName, Runner]


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """The plain trigger lists every run that it missed: millions, if the clock jumps forward."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        due: datetime = now + self.interval
        return due


def schedule(tasks: Tasks, timers: Timers) -> None:
    """Run each job at its interval, until the tasks are cancelled."""
    tasks.keep("schedule", partial(_run_scheduler, tasks, timers))


async def _run_scheduler(tasks: Tasks, timers: Timers) -> None:
    async def run(name: str) -> None:
        job, _ = timers[name]
        await asyncio.wait([tasks.spawn(name, job())])  # Waiting keeps runs from overlapping.

    # By default a job that is a second late, as after a suspend, would be skipped.
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for name, (_, seconds) in timers.items():
        scheduler.add_job(run, _FromNow(seconds=seconds, timezone=UTC), args=[name])
    scheduler.start()
    try:
        while True:  # If the clock is set back, jobs are left far in the future: run them now.
            await asyncio.sleep(CLOCK_CHECK_SECONDS)
            now = datetime.now(UTC)
            for job in scheduler.get_jobs():
                if job.next_run_time > now + job.trigger.interval:
                    job.modify(next_run_time=now)
    finally:
        scheduler.shutdown(wait=False)


class Dispatcher(Protocol):
    def attach(self, runners: Runners, timers: Timers, on_progress: Callable[[], None]) -> None:
        """Take what there is to run. `on_progress` is for batches that other nodes finish."""

    async def start(self) -> None:
        """Start the timers, and begin to take work. It may be called again."""

    async def dispatch(self, runner: Runner) -> None:
        """Have the worker's backlog drained."""

    async def hasten(self, runner: Runner, item: Item) -> None:
        """Do an item that a caller waits for, if it might otherwise be held up."""

    def announce_progress(self) -> None:
        """Tell any other nodes that a batch was finished here."""

    async def states(self) -> dict[WorkerName, WorkerState]: ...

    async def nodes(self) -> list[NodeStatus]: ...


class LocalDispatcher:
    """Runs every worker in this process, and restarts one that crashes while the others go on."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._started = False

    def attach(self, runners: Runners, timers: Timers, on_progress: Callable[[], None]) -> None:
        self._runners, self._timers = runners, timers

    async def start(self) -> None:
        if not self._started:
            self._started = True
            schedule(self._tasks, self._timers)

    async def dispatch(self, runner: Runner) -> None:
        for crashes in count(1):
            try:
                await runner.drain()
                return
            except Exception as error:
                await runner.back_off(error, crashes)

    async def hasten(self, runner: Runner, item: Item) -> None:
        """Nothing to do: the event that stored the item has woken the worker."""

    def announce_progress(self) -> None:
        """There are no other nodes."""

    async def states(self) -> dict[WorkerName, WorkerState]:
        usual: WorkerState = "running" if self._started else "stopped"
        return {
            name: "restarting" if runner.crash else "blocked" if runner.blocked else usual
            for name, runner in self._runners.items()
        }

    async def nodes(self) -> list[NodeStatus]:
        return []


class Progress:
    """The next time that a worker finishes a batch."""

    def __init__(self) -> None:
        self.made = asyncio.Event()

    async def wait(self, timeout: float) -> None:  # noqa: ASYNC109
        with suppress(TimeoutError):
            await asyncio.wait_for(self.made.wait(), timeout)


class Supervisor:
    def __init__(
        self,
        workers: Sequence[Worker],
        resources: Resources,
        bus: Bus,
        tasks: Tasks,
        dispatcher: Dispatcher,
        chores: Timers,
    ) -> None:
        self.tasks = tasks
        self.samples: deque[tuple[float, int]] = deque(maxlen=MOST_SAMPLES)
        self._resources, self._bus, self._dispatcher = resources, bus, dispatcher
        self._runners = {w.name: Runner(w, resources, self._batch_done) for w in workers}
        self._alarms = {worker.name: asyncio.Event() for worker in workers}
        self._paces = {worker.name: Pace() for worker in workers}
        self._polled_at = dict.fromkeys(self._runners, time.monotonic())
        self._progress = Progress()
        self._started = False
        polls = {f"poll {w.name}": (partial(self._poll, w.name), w.poll_seconds) for w in workers}
        dispatcher.attach(self._runners, {**polls, **chores}, self.note_progress)

    @property
    def busy(self) -> bool:
        return any(runner.busy for runner in self._runners.values())

    async def start(self) -> None:
        """Run the workers until the tasks are cancelled, which rolls back the batches in hand."""
        await self._dispatcher.start()
        if self._started:
            return
        self._started = True
        for name in self._runners:
            self.tasks.keep(f"{name} events", partial(self._listen, name))
            self.tasks.keep(name, partial(self._dispatch, name))
        schedule(self.tasks, {"backlog samples": (self._sample_on_timer, SAMPLE_SECONDS)})

    def wake(self, name: WorkerName | None = None) -> None:
        """Wake one worker, or all. Events and the poll timer both come through here."""
        for alarm in [self._alarms[name]] if name else self._alarms.values():
            alarm.set()

    async def hasten(self, name: WorkerName, item: Item) -> None:
        """Say that a caller is waiting for this item."""
        await self._dispatcher.hasten(self._runners[name], item)

    async def retry(self, name: WorkerName) -> int:
        items = await self._runners[name].retry()
        self.wake(name)
        return items

    def note_progress(self) -> None:
        self._progress.made.set()
        self._progress = Progress()

    def next_progress(self) -> Progress:
        """Call this before reading the store, so that no batch can finish unnoticed in between."""
        return self._progress

    async def statuses(self) -> dict[WorkerName, WorkerStatus]:
        backlogs = {name: await runner.worker.backlog() for name, runner in self._runners.items()}
        stored = await self._resources.store.read.workers.states()
        states = await self._dispatcher.states()
        now = time.monotonic()
        left = {
            name: pace.seconds_left(0 if stored[name].paused else backlogs[name], now)
            for name, pace in self._paces.items()
        }
        return {
            name: WorkerStatus(
                state="paused" if stored[name].paused else states[name],
                backlog=backlogs[name],
                set_aside=stored[name].set_aside,
                last_run=moment(at) if (at := stored[name].last_run) else None,
                last_error=self._runners[name].crash or stored[name].last_error,
                seconds_left=left[name] if states[name] == "running" else None,
            )
            for name in get_args(WorkerName)
            if self._runners[name].worker.enabled
        }

    async def nodes(self) -> list[NodeStatus]:
        return await self._dispatcher.nodes()

    async def sample_backlog(self) -> None:
        """Also wakes whoever has work. Or what an import leaves to decay would wait an hour."""
        with suppress(StoreError):  # The workers meet the same error, and report it.
            statuses = await self.statuses()
            backlog = sum(worker.backlog for worker in statuses.values())
            self.samples.append((self._resources.clock(), backlog))
            for name, worker in statuses.items():
                if worker.backlog and worker.state == "running":
                    self.wake(name)

    def _batch_done(self) -> None:
        self.note_progress()
        self._dispatcher.announce_progress()

    async def _sample_on_timer(self) -> None:
        if self.samples and self._resources.store.quiet_seconds > SAMPLE_SECONDS:
            self.samples.append((self._resources.clock(), self.samples[-1][1]))
        else:
            await self.sample_backlog()

    async def _poll(self, name: WorkerName) -> None:
        """Wake the worker, but ever less often while nothing is written, to spare a battery."""
        pause = min(self._resources.store.quiet_seconds * 2 / 3, SLOWEST_POLL_SECONDS)
        if (now := time.monotonic()) - self._polled_at[name] >= pause:
            self._polled_at[name] = now
            self.wake(name)

    async def _listen(self, name: WorkerName) -> None:
        with self._bus.subscribe(*self._runners[name].worker.wakes_on) as events:
            self.wake(name)  # For what was stored before this subscription.
            async for _ in events:
                self.wake(name)

    async def _dispatch(self, name: WorkerName) -> None:
        while await self._alarms[name].wait():
            self._alarms[name].clear()
            await self._dispatcher.dispatch(self._runners[name])
