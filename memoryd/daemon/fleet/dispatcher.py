"""The dispatcher of one node: a wake-up becomes a job, which any node's workers may take."""

import asyncio
import os
import socket
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog
from psycopg_pool import AsyncConnectionPool

from memoryd.daemon.bus import Bus
from memoryd.daemon.fleet.database import HEARTBEAT_SECONDS, RETRY_SECONDS, create_tables, open_pool
from memoryd.daemon.fleet.jobs import CHORES, Jobs
from memoryd.daemon.fleet.nodes import Node, Nodes, OtherModelError, Relay
from memoryd.daemon.runner import Runner
from memoryd.daemon.supervisor import Runners, Timers
from memoryd.daemon.tasks import Tasks
from memoryd.schemas.errors import StoreError
from memoryd.schemas.events import Event
from memoryd.schemas.records import Item, WorkerName
from memoryd.schemas.replies import NodeStatus, WorkerState
from memoryd.workers.worker import Lane, Resources, Worker

# A job gives way after this long, so that no lane waits on another's whole backlog.
TURN_SECONDS = 3.0
# Memories tend to come in bursts, so their job waits this long for another before it ends.
LINGER_SECONDS = 0.25
STOP_SECONDS = 1.5

log = structlog.get_logger()


@asynccontextmanager
async def join_fleet(
    url: str, resources: Resources, bus: Bus, tasks: Tasks, *, daemon: bool, writes: bool
) -> AsyncIterator["FleetDispatcher"]:
    """Leaving cancels all of `tasks`, since some of them use the connections that then close."""
    async with open_pool(url) as pool:
        dispatcher = FleetDispatcher(url, pool, resources, bus, tasks, daemon=daemon)
        try:
            await dispatcher.open(writes=writes)
            yield dispatcher
        finally:
            await dispatcher.close()


class FleetDispatcher:
    def __init__(
        self,
        url: str,
        pool: AsyncConnectionPool,
        resources: Resources,
        bus: Bus,
        tasks: Tasks,
        *,
        daemon: bool,
    ) -> None:
        self._url, self._pool, self._daemon = url, pool, daemon
        self._resources, self._bus, self._tasks = resources, bus, tasks
        self._id = uuid.uuid4().hex
        self._nodes = Nodes(pool)
        self._live: list[Node] = []
        self._relay = Relay(pool, self._id, resources.settings.bus.capacity)
        self._runners: Runners = {}
        self._queues: dict[str, str] = {}  # Each job's queue, by the job's name.
        self._jobs = Jobs(pool, self._queues, self._run)
        self._started = self._works = False
        self._working: list[asyncio.Task[None]] = []

    async def open(self, *, writes: bool) -> None:
        await self._jobs.open()
        if writes:
            await create_tables(self._pool)
            self._node().check_model(await self._nodes.live())
            self._bus.relay = self._relay.tell
            self._tasks.keep("fleet sender", self._relay.keep_sending)
            return
        try:
            self._node().check_model(await self._nodes.live())
        except OtherModelError as error:
            self._resources.embedder.barred = str(error)

    async def close(self) -> None:
        """Leave the fleet. The database may be down, so nothing here is waited for long."""
        await self._tasks.cancel(STOP_SECONDS)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                if self._live:
                    await self._nodes.leave(self._id)
                await self._relay.send()

    def attach(self, runners: Runners, timers: Timers, on_progress: Callable[[], None]) -> None:
        self._runners, self._timers, self._on_progress = runners, timers, on_progress
        self._lanes = {
            _job_name(runner.worker, lane): (runner, lane)
            for runner in runners.values()
            for lane in runner.worker.lanes
        }
        self._queues |= {name: lane.queue or CHORES for name, (_, lane) in self._lanes.items()}
        self._queues |= dict.fromkeys(timers, CHORES)

    async def start(self) -> None:
        """A daemon joins the fleet. A command joins only if no node runs the workers."""
        if not (self._daemon or self._works or any(n.workers for n in await self._nodes.live())):
            await self._join(works=True)
        if self._started:
            return
        if self._daemon:
            await self._join(works=self._resources.settings.server.only != "api")
        self._started = True
        self._tasks.keep("fleet listener", partial(self._relay.listen, self._url, self._hear))

    async def dispatch(self, runner: Runner) -> None:
        try:
            if (lanes := await runner.worker.waiting_lanes()) and not await runner.paused():
                await self._jobs.add(_job_name(runner.worker, lane) for lane in lanes)
        except Exception as error:  # The next poll tries again.
            log.warning("jobs put off", worker=runner.worker.name, error=type(error).__name__)
            await asyncio.sleep(RETRY_SECONDS)

    async def hasten(self, runner: Runner, item: Item) -> None:
        """Do the item here, as a dead node may hold its lane. Doing it twice is harmless."""
        if self._works and not self._resources.embedder.barred:
            with suppress(Exception):  # The lane's job will meet the same failure, and record it.
                await runner.worker.work([item])

    def announce_progress(self) -> None:
        self._relay.tell()

    async def nodes(self) -> list[NodeStatus]:
        return [
            NodeStatus(host=node.host, pid=node.pid, api=node.api, workers=node.workers)
            for node in await self._nodes.live()
        ]

    async def states(self) -> dict[WorkerName, WorkerState]:
        working = [node for node in await self._nodes.live() if node.workers]
        if not working:
            return dict.fromkeys(self._runners, "stopped")
        waiting = await self._jobs.waiting()
        crashed = {run.worker.name for job, (run, _) in self._lanes.items() if waiting.get(job)}
        states: dict[WorkerName, WorkerState] = {}
        for name, runner in self._runners.items():
            blocked = all(
                runner.blocked if n.id == self._id else name in n.blocked for n in working
            )
            states[name] = "restarting" if name in crashed else "blocked" if blocked else "running"
        return states

    def _hear(self, sender: str, events: list[Event]) -> None:
        # A node with an MQTT bridge publishes its own events, and the first one those of the rest.
        bridges = [node.id for node in self._live if node.mqtt]
        adopted = bridges[:1] == [self._id] and sender not in bridges
        for event in events:
            self._bus.receive(event, adopted=adopted)
        self._on_progress()

    def _node(self) -> Node:
        embedder, settings = self._resources.embedder, self._resources.settings
        # A local model's tag is known at once. A hub model's is not final until it has loaded.
        known = embedder.model is not None or not embedder.tag.startswith(embedder.name)
        return Node(
            id=self._id,
            host=socket.gethostname(),
            pid=os.getpid(),
            api=self._daemon and settings.server.only != "workers",
            workers=self._works,
            mqtt=self._daemon and settings.mqtt.url is not None,
            model=embedder.name,
            tag=embedder.tag if known else None,
            blocked=[name for name, runner in self._runners.items() if runner.worker.blocked],
        )

    async def _join(self, *, works: bool) -> None:
        self._works = works
        await self._beat()
        self._tasks.keep("fleet heartbeat", self._keep_beating)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(
                min(HEARTBEAT_SECONDS, self._resources.settings.workers.poll_seconds)
            )
            try:
                await self._beat()
            except StoreError:
                continue  # `Jobs.work` reports that.
            except OtherModelError as error:  # The other node joined while this node was cut off.
                # The stored vectors are another model's, so recall goes by keyword and says so.
                self._resources.embedder.barred = str(error)
                if self._working:
                    log.error("workers stopped", error=str(error))
                    for task in self._working:
                        task.cancel()
                    await asyncio.wait(self._working, timeout=STOP_SECONDS)
                    self._working = []

    async def _beat(self) -> None:
        self._live = await self._nodes.announce(self._node())
        self._resources.embedder.barred = None
        if not self._works:
            return
        if not self._working:
            queues = set(self._queues.values())
            self._working = [self._tasks.keep(f"{q} jobs", partial(self._work, q)) for q in queues]
        await self._jobs.release_ended()
        if self._daemon:
            await self._jobs.add_due({name: every for name, (_, every) in self._timers.items()})

    async def _work(self, queue: str) -> None:
        if queue == "passages":  # A node without the model leaves them to those that have it.
            while not await self._resources.embedder.get(timeout=None):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS)
        await self._jobs.work(queue)

    async def _run(self, job: str, crashes: int) -> None:
        if job in self._timers:
            try:
                await self._timers[job][0]()
            except Exception as error:
                self._tasks.report(job, error)
            return
        runner, lane = self._lanes[job]
        try:
            if not await self._drain(runner, lane):
                await self._jobs.add([job])
        except Exception as error:
            pause = await runner.note_crash(error, crashes + 1)
            await self._jobs.add([job], crashes=crashes + 1, pause=pause)

    async def _drain(self, runner: Runner, lane: Lane) -> bool:
        """Drain a lane for up to TURN_SECONDS. Returns whether it is now empty."""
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
