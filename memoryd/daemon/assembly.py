"""Putting the service together, for the daemon or for one command."""

import sys
import time
from collections.abc import AsyncIterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    nullcontext,
)
from functools import partial

from memoryd.capture.watcher import Watcher
from memoryd.config.home import Home
from memoryd.config.token import own_gateway_headers
from memoryd.cpu import Cpu
from memoryd.daemon import notify
from memoryd.daemon.bus import Bus
from memoryd.daemon.supervisor import Dispatcher, LocalDispatcher, Supervisor
from memoryd.daemon.tasks import Tasks
from memoryd.models.embedder import lazy_embedder, load_reranker
from memoryd.models.loading import LazyModel
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Clock
from memoryd.schemas.settings import Settings
from memoryd.service.backups import keep_backed_up
from memoryd.service.forget import finish_forgetting
from memoryd.service.grants import OWNER
from memoryd.service.hooks.spooled import poll_spool
from memoryd.service.retention import apply_retention
from memoryd.service.runtime import Mode, Runtime
from memoryd.service.sync import keep_in_sync
from memoryd.service.table import Caller
from memoryd.store.opening import database_file, open_store
from memoryd.store.search import Probe
from memoryd.workers.observer import Observer
from memoryd.workers.table import WORKERS
from memoryd.workers.worker import Resources

# A query takes the interpreter's lock many times, and by default could wait 5 ms for each.
SWITCH_SECONDS = 0.0005


@asynccontextmanager
async def open_service(
    home: Home, settings: Settings, *, mode: Mode, clock: Clock = time.time
) -> AsyncIterator[Runtime]:
    """The caller holds the home's lock, unless the mode is `read`."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(
            open_store(home, settings, clock, writes=mode != "read")
        )
        bus = Bus(settings.bus)
        model = settings.embedding
        embedder = lazy_embedder(model, bus.publish)
        reranker = None
        if name := settings.reranker.model:
            reranker = LazyModel(name, load_reranker, model.retry_seconds, bus.publish)
        cpu = stack.enter_context(closing(Cpu()))
        headers = partial(own_gateway_headers, home, settings.llm.url)
        observer = Observer(settings.llm, store, cpu, clock, headers)
        tasks = await stack.enter_async_context(Tasks(settings.workers.backoff_seconds))
        runtime = Runtime(
            settings,
            store,
            embedder,
            cpu,
            clock,
            bus.publish,
            observer,
            reranker,
            home=home,
            mode=mode,
            tasks=tasks,
            bus=bus,
        )
        dispatcher = await stack.enter_async_context(_dispatcher(home, runtime, bus, tasks, mode))
        workers = [worker(runtime) for worker in WORKERS]
        retention = partial(apply_retention, runtime), settings.retention.interval_seconds
        supervisor = Supervisor(workers, runtime, bus, tasks, dispatcher, {"retention": retention})
        runtime.supervisor = supervisor
        owner = Caller(runtime, OWNER)
        add_turns = partial(owner.call, operations.ADD_TURNS)
        runtime.watcher = Watcher(home, runtime, owner.call, tasks.report)
        if mode == "daemon":
            sys.setswitchinterval(SWITCH_SECONDS)
            if settings.mqtt.url:
                from memoryd.daemon.mqtt import Bridge  # Slow to import, and seldom wanted.

                bridge = Bridge(
                    settings, home, bus, add_turns, partial(owner.call, operations.ADD_MEMORIES)
                )
                runtime.mqtt = lambda: bridge.status
                tasks.keep("mqtt", bridge.run)
            embedder.start()
            await supervisor.start()
            store.anticipate(Probe(model=embedder.tag))  # The first query finds the index loaded.
            if settings.server.only != "workers":
                tasks.keep("live capture", runtime.watcher.run)
            tasks.keep("forget", partial(finish_forgetting, runtime))
            tasks.keep("backups", partial(keep_backed_up, runtime))
            if settings.sync.folder:
                tasks.keep("sync", partial(keep_in_sync, runtime))
            tasks.keep("spool", partial(poll_spool, runtime))
            tasks.keep("watchdog", notify.feed_watchdog)
        yield runtime


def _dispatcher(
    home: Home, resources: Resources, bus: Bus, tasks: Tasks, mode: Mode
) -> AbstractAsyncContextManager[Dispatcher]:
    """On SQLite one process runs the workers. On PostgreSQL it is one node of a fleet."""
    settings, daemon = resources.settings, mode == "daemon"
    if (url := settings.store.url) and not database_file(home, settings):
        from memoryd.daemon.fleet.dispatcher import join_fleet

        return join_fleet(url, resources, bus, tasks, daemon=daemon, writes=mode != "read")
    if settings.server.only and daemon:
        raise InvalidInputError("--only needs a PostgreSQL store, where other nodes do the rest")
    return nullcontext(LocalDispatcher(tasks))
