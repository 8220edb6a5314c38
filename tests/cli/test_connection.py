import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from threading import Event

import pytest

from memoryd.client.connection import connect
from memoryd.config.home import Home
from memoryd.config.lock import Holder, Lock, find_holder, try_lock
from memoryd.config.token import Address, write_address
from memoryd.schemas import operations, requests
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.settings import Settings


@pytest.fixture
def home():
    home = Home.locate()
    home.create()
    return home


def test_looking_at_the_lock_never_keeps_it_from_a_daemon(home):
    done = Event()

    def look():
        while not done.is_set():
            find_holder(home)

    with ThreadPoolExecutor() as pool:
        looking = pool.submit(look)
        try:
            for _ in range(300):
                lock = try_lock(home, "daemon")
                assert isinstance(lock, Lock)
                with lock:
                    assert find_holder(home) == Holder("daemon", str(os.getpid()))
        finally:
            done.set()
        looking.result()


def test_the_token_is_not_sent_to_whatever_took_a_dead_daemons_port(home, cli):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        stranger.setblocking(False)
        url = f"http://127.0.0.1:{stranger.getsockname()[1]}"
        write_address(home, Address(url, os.getpid(), "secret"))

        assert "No daemon is running" in cli("status").stderr
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_a_named_daemon_has_no_fallback(home, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = cli("remember", "Lost?", check=False, MEMORYD_URL=url, MEMORYD_TOKEN="secret")

    assert done.returncode == 1
    assert f"no answer from the daemon at {url}" in done.stderr
    assert not home.database.exists()


async def test_a_writer_waits_for_another_command_and_a_reader_does_not(home):
    waiting = asyncio.Event()

    async def pause():
        async with connect(home, Settings(), writes=True, on_wait=lambda _: waiting.set()) as own:
            return await own.call(operations.PAUSE, requests.ChooseWorker(worker="decay"))

    with try_lock(home, "command"):
        writer = asyncio.create_task(pause())
        async with connect(home, Settings(), writes=False) as reader:
            assert (await reader.call(operations.STATUS, requests.Nothing())).counts.turns == 0
        await waiting.wait()
        assert not writer.done()

    assert (await writer).state == "paused"


async def test_a_command_waits_for_a_starting_daemon_and_notices_it_stop(home):
    async with AsyncExitStack() as stack:
        with try_lock(home, "daemon"):
            address = Address("http://127.0.0.1:0", os.getpid(), "secret")
            asyncio.get_running_loop().call_soon(write_address, home, address)
            connection = await stack.enter_async_context(connect(home, Settings(), writes=False))

        assert connection.to_daemon
        with pytest.raises(MemorydError, match="the daemon has stopped"):
            await connection.call(operations.STATUS, requests.Nothing())
