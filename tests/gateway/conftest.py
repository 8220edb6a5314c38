import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
import uvicorn

from memoryd.gateway.relay import Relay
from memoryd.service.grants import OWNER
from tests.support.service import serve
from tests.support.upstream import upstream_server


class Managed:
    """The gateway in manage mode on a loopback port, with its service in the test's reach."""

    def __init__(self, url, memory, upstream):
        self.url, self.memory, self.upstream = url, memory, upstream
        self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    @contextmanager
    def writer_held(self):
        held, released = threading.Event(), asyncio.Event()

        async def hold():
            async with self.memory.runtime.store.write():
                held.set()
                await released.wait()

        holding = asyncio.run_coroutine_threadsafe(hold(), self.loop)
        assert held.wait(60)
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(released.set)
            holding.result(60)


async def _serve(folder, upstream, ready):
    urls = {"anthropic_url": upstream.url, "openai_url": upstream.url}
    async with serve(folder, gateway={"mode": "manage", "window_tokens": 16_000, **urls}) as memory:
        await memory.call("pause", worker="encoding")
        relay = Relay(memory.runtime)

        async def app(scope, *io):
            await relay(scope | {"auth": OWNER}, *io)

        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.serve([listener]))
            managed = Managed(f"http://127.0.0.1:{listener.getsockname()[1]}", memory, upstream)
            ready.set_result(managed)
            await managed.stopping.wait()
            server.should_exit = True
            await serving
        await relay.close()


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    with upstream_server(strict=True) as upstream:
        ready = Future()
        serving = _serve(tmp_path_factory.mktemp("managed"), upstream, ready)
        thread = threading.Thread(target=asyncio.run, args=(serving,))
        thread.start()
        managed = ready.result(60)
        yield managed
        managed.loop.call_soon_threadsafe(managed.stopping.set)
        thread.join()
