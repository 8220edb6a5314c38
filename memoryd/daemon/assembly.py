"""Putting the service together, for the daemon or for one command."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache, partial

from memoryd.capture.watcher import Follower
from memoryd.config.home import Home
from memoryd.config.token import own_gateway_headers
from memoryd.cpu import Cpu
from memoryd.daemon.bus import Bus
from memoryd.daemon.supervisor import Supervisor
from memoryd.models.embedder import Embedder, load_embedder, model_tag
from memoryd.models.loading import Loading
from memoryd.models.reranker import load_reranker
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Clock
from memoryd.schemas.settings import Settings
from memoryd.service import Service
from memoryd.service.core import Mode
from memoryd.store.opening import database_file, open_store
from memoryd.store.search import Probe
from memoryd.workers.consolidation import Consolidation
from memoryd.workers.decay import Decay
from memoryd.workers.distillation import Distilling
from memoryd.workers.encoding import Encoding
from memoryd.workers.observer import Observer
from memoryd.workers.worker import Resources

WORKERS = (Encoding, Distilling, Consolidation, Decay)
# A query takes the interpreter's lock many times, and by default could wait 5 ms for each.
SWITCH_SECONDS = 0.0005


@asynccontextmanager
async def open_service(
    home: Home, settings: Settings, *, mode: Mode, clock: Clock = time.time
) -> AsyncIterator[Service]:
    """The caller holds the home's lock, unless the mode is `read`."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(
            open_store(home, settings, clock, writes=mode != "read")
        )
        bus = Bus(settings.bus)
        model = settings.embedding
        load = load_embedder if mode == "daemon" else _kept_embedder
        embedder = Loading(model.model, load, model.retry_seconds, bus.publish, model_tag)
        reranker = None
        if name := settings.reranker.model:
            reranker = Loading(name, load_reranker, model.retry_seconds, bus.publish)
        cpu = Cpu()
        headers = partial(own_gateway_headers, home, settings.llm.url)
        observer = Observer(settings.llm, store, cpu, clock, headers)
        resources = Resources(
            settings, store, embedder, cpu, clock, bus.publish, observer, reranker
        )
        supervisor = await stack.enter_async_context(_supervising(home, resources, bus, mode))
        service = Service(home, resources, supervisor, bus, mode)
        service.follower = Follower(home, resources, service.add_turns)
        if mode == "daemon":
            sys.setswitchinterval(SWITCH_SECONDS)
            if settings.mqtt.url:
                from memoryd.daemon.mqtt import Bridge  # Slow to import, and seldom wanted.

                bridge = Bridge(settings, home, bus, service.add_turns, service.add_memories)
                service.mqtt = lambda: bridge.status
                await stack.enter_async_context(in_background(bridge.run()))
            embedder.start()
            await supervisor.start()
            store.anticipate(Probe(model=embedder.tag))  # The first query finds the index loaded.
            if settings.server.only != "workers":
                await stack.enter_async_context(in_background(service.follower.run()))
            await stack.enter_async_context(in_background(service.keep_backed_up()))
        await stack.enter_async_context(service.serving_hooks(home.spool))
        yield service


@asynccontextmanager
async def _supervising(
    home: Home, resources: Resources, bus: Bus, mode: Mode
) -> AsyncIterator[Supervisor]:
    """One process has a file to itself. On a server, it is one node among any number."""
    settings, workers = resources.settings, [worker(resources) for worker in WORKERS]
    if settings.store.url and not database_file(home, settings):
        from memoryd.daemon.fleet.supervisor import join_fleet

        async with join_fleet(settings.store.url, workers, resources, bus, mode) as supervisor:
            yield supervisor
    elif settings.server.only and mode == "daemon":
        raise InvalidInputError("--only needs a PostgreSQL store, where other nodes do the rest")
    else:
        supervisor = Supervisor(workers, resources, bus)
        try:
            yield supervisor
        finally:
            await supervisor.stop()


@asynccontextmanager
async def in_background(job: Coroutine[None, None, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(job)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _kept_embedder(name: str) -> Embedder:
    """An MCP server opens the service anew for each call, and should load the model only once."""
    return _embedder_of(name, model_tag(name))


@lru_cache(maxsize=1)
def _embedder_of(name: str, _tag: str) -> Embedder:
    return load_embedder(name)
