"""The supervisor of one node: a wake-up becomes a job, which any node's workers may take."""

import asyncio
import os
import socket
import time
import uuid
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog
from psycopg_pool import AsyncConnectionPool

from memoryd.daemon.bus import Bus
from memoryd.daemon.fleet.database import HEARTBEAT_SECONDS, RETRY_SECONDS, create_tables, open_pool
from memoryd.daemon.fleet.jobs import CHORES, Jobs
from memoryd.daemon.fleet.nodes import Node, Nodes, OtherModelError
from memoryd.daemon.fleet.relay import Relay
from memoryd.daemon.retention import apply_retention
from memoryd.daemon.runner import Runner, backoff
from memoryd.daemon.schedule import Job, schedule
from memoryd.daemon.supervisor import SAMPLE_SECONDS, Supervisor
from memoryd.schemas.errors import StoreError
from memoryd.schemas.events import Event
from memoryd.schemas.records import Item, WorkerName
from memoryd.schemas.replies import NodeStatus, WorkerState
from memoryd.service.core import Mode
from memoryd.workers.worker import Lane, Resources, Worker

# A job gives way after this long, so that no lane waits on another's whole backlog.
TURN_SECONDS = 3.0
# Memories tend to come in runs, and a job that is still there settles the next one sooner.
LINGER_SECONDS = 0.25
STOP_SECONDS = 1.5

log = structlog.get_logger()


@asynccontextmanager
async def join_fleet(
    url: str, workers: Sequence[Worker], resources: Resources, bus: Bus, mode: Mode
) -> AsyncIterator[Supervisor]:
    async with open_pool(url) as pool:
        supervisor = NodeSupervisor(workers, resources, bus, mode, url, pool)
        try:
            await supervisor.open()
            yield supervisor
        finally:
            await supervisor.stop()


class NodeSupervisor(Supervisor):
    def __init__(
        self,
        workers: Sequence[Worker],
        resources: Resources,
        bus: Bus,
        mode: Mode,
        url: str,
        pool: AsyncConnectionPool,
    ) -> None:
        super().__init__(workers, resources, bus)
        self._mode, self._url, self._pool = mode, url, pool
        self._id = uuid.uuid4().hex
        self._nodes = Nodes(pool)
        self._live: list[Node] = []
        self._relay = Relay(pool, self._id, resources.settings.bus.capacity)
        self._lanes = {
            _job_name(runner.worker, lane): (runner, lane)
            for runner in self._runners.values()
            for lane in runner.worker.lanes
        }
        self._chores: dict[str, tuple[Job, float]] = {
            f"poll {w.name}": (partial(self._add_jobs, w.name), w.poll_seconds) for w in workers
        }
        retention = partial(apply_retention, resources)
        self._chores["retention"] = (retention, resources.settings.retention.interval_seconds)
        queues = {name: lane.queue or CHORES for name, (_, lane) in self._lanes.items()}
        self._queues = queues | dict.fromkeys(self._chores, CHORES)
        self._jobs = Jobs(pool, self._queues, self._run)
        self._works = False
        self._working: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        await self._jobs.open()
        if self._mode != "read":
            await create_tables(self._pool)
            self._node().check_model(await self._nodes.live())
            self._bus.relay = self._relay.tell
            self._spawn(self._relay.keep_sending())

    async def start(self) -> None:
        """A command does the work itself only if no node does."""
        daemon = self._mode == "daemon"
        if not (daemon or self._works or any(node.workers for node in await self._nodes.live())):
            await self._join(works=True)
        if self.running:
            return
        if daemon:
            await self._join(works=self._with.settings.server.only != "api")
        self.running = True
        self._spawn(self._relay.listen(self._url, self._hear))
        for name, runner in self._runners.items():
            events = self._stack.enter_context(self._bus.subscribe(*runner.worker.wakes_on))
            self._spawn(self._listen(name, events))
            self._spawn(self._dispatch(name))
        self._stack.enter_context(schedule([(self.sample_backlog, SAMPLE_SECONDS)]))
        self.wake()

    async def stop(self) -> None:
        """The database may be down, so nothing here is waited for long."""
        self.running = False
        self._stack.close()
        await _cancel([*self._tasks, *self._working])
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                if self._live:
                    await self._nodes.leave(self._id)
                await self._relay.send()

    async def hasten(self, name: WorkerName, item: Item) -> None:
        """Its lane may be locked by a node that has died. Doing an item twice is harmless."""
        if self._works:
            with suppress(Exception):  # The lane's job will meet the same failure, and record it.
                await self._runners[name].worker.work([item])

    async def nodes(self) -> list[NodeStatus]:
        return [
            NodeStatus(host=node.host, pid=node.pid, api=node.api, workers=node.workers)
            for node in await self._nodes.live()
        ]

    async def _states(self) -> dict[WorkerName, WorkerState]:
        working = [node for node in await self._nodes.live() if node.workers]
        if not working:
            return dict.fromkeys(self._runners, "stopped")
        waiting = await self._jobs.waiting()
        crashed = {run.worker.name for job, (run, _) in self._lanes.items() if waiting.get(job)}
        states: dict[WorkerName, WorkerState] = {}
        for name, runner in self._runners.items():
            here = runner.worker.blocked and not runner.busy
            blocked = all(here if n.id == self._id else name in n.blocked for n in working)
            states[name] = "restarting" if name in crashed else "blocked" if blocked else "running"
        return states

    def _worked(self) -> None:
        super()._worked()
        self._relay.tell()

    def _hear(self, sender: str, events: list[Event]) -> None:
        # A node with an MQTT bridge publishes its own events, and the first one those of the rest.
        bridges = [node.id for node in self._live if node.mqtt]
        adopted = bridges[:1] == [self._id] and sender not in bridges
        for event in events:
            self._bus.receive(event, adopted=adopted)
        self.note_progress()

    def _node(self) -> Node:
        embedder, settings = self._with.embedder, self._with.settings
        daemon = self._mode == "daemon"
        # A folder's tag is of its files. That of a model on the hub changes as it is downloaded.
        known = embedder.model is not None or not embedder.tag.startswith(embedder.name)
        return Node(
            id=self._id,
            host=socket.gethostname(),
            pid=os.getpid(),
            api=daemon and settings.server.only != "workers",
            workers=self._works,
            mqtt=daemon and settings.mqtt.url is not None,
            model=embedder.name,
            tag=embedder.tag if known else None,
            blocked=[name for name, runner in self._runners.items() if runner.worker.blocked],
        )

    def _spawn(self, job: Coroutine[None, None, None]) -> None:
        self._tasks.append(asyncio.create_task(job))

    async def _join(self, *, works: bool) -> None:
        self._works = works
        await self._beat()
        self._spawn(self._keep_beating())

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(min(HEARTBEAT_SECONDS, self._with.settings.workers.poll_seconds))
            try:
                await self._beat()
            except StoreError:
                continue  # `Jobs.work` reports that.
            except OtherModelError as error:  # It joined while this node was cut off.
                if self._working:
                    log.error("workers stopped", error=str(error))
                    await _cancel(self._working)
                    self._working = []

    async def _beat(self) -> None:
        self._live = await self._nodes.announce(self._node())
        if not self._works:
            return
        if not self._working:
            queues = set(self._queues.values())
            self._working = [asyncio.create_task(self._work(queue)) for queue in queues]
        await self._jobs.release_ended()
        if self._mode == "daemon":
            await self._jobs.add_due({name: every for name, (_, every) in self._chores.items()})

    async def _work(self, queue: str) -> None:
        if queue == "passages":  # A node without the model leaves them to those that have it.
            while not await self._with.embedder.get(timeout=None):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS)
        await self._jobs.work(queue)

    async def _dispatch(self, name: WorkerName) -> None:
        alarm = self._alarms[name]
        while await alarm.wait():
            alarm.clear()
            try:
                await self._add_jobs(name)
            except Exception as error:  # The next poll makes up for it.
                log.warning("jobs put off", worker=name, error=type(error).__name__)
                await asyncio.sleep(RETRY_SECONDS)

    async def _add_jobs(self, name: WorkerName) -> None:
        runner = self._runners[name]
        if (lanes := await runner.worker.waiting_lanes()) and not await runner.paused():
            await self._jobs.add(_job_name(runner.worker, lane) for lane in lanes)

    async def _run(self, job: str, crashes: int) -> None:
        if job in self._chores:
            try:
                await self._chores[job][0]()
            except Exception as error:
                log.warning("job failed", job=job, error=type(error).__name__)
            return
        runner, lane = self._lanes[job]
        try:
            if not await self._drain(runner, lane):
                await self._jobs.add([job])
        except Exception as error:
            pause = backoff(self._with.settings.workers.backoff_seconds, crashes + 1)
            await self._note_crash(runner.worker.name, error, pause)
            await self._jobs.add([job], crashes=crashes + 1, pause=pause)

    async def _drain(self, runner: Runner, lane: Lane) -> bool:
        """Whether the lane was cleared within the job's turn."""
        until = time.monotonic() + TURN_SECONDS
        if lane.queue != "memories":
            return await runner.drain(lane, until)
        with self._bus.subscribe(*runner.worker.wakes_on, everywhere=True) as events:
            while await runner.drain(lane, until):
                try:
                    async with asyncio.timeout(min(LINGER_SECONDS, until - time.monotonic())):
                        await anext(events)
                except TimeoutError:
                    return True
                if time.monotonic() >= until:
                    break
        return False


def _job_name(worker: Worker, lane: Lane) -> str:
    return f"{worker.name} {lane.queue} {lane.number}" if lane.queue else worker.name


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=STOP_SECONDS)
