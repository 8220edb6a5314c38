"""The way to the service: over HTTP when a daemon runs, and otherwise in this process."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from memoryd.client.http import Endpoint, named_daemon, own_daemon, send
from memoryd.config.home import Home
from memoryd.config.lock import RETRY_SECONDS, Holder, find_holder, try_lock
from memoryd.config.token import read_address
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.operations import Operation, ReplyT, RequestT

if TYPE_CHECKING:
    from memoryd.schemas.settings import Settings

QUIET_WAIT_SECONDS = 2


class Connection(Protocol):
    @property
    def to_daemon(self) -> bool: ...

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT: ...


@dataclass(frozen=True)
class HttpConnection:
    locate: Callable[[], Endpoint]
    """Asked before each call, as the URL and the token can change."""
    to_daemon: bool = True

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        endpoint, reply = self.locate(), Future[ReplyT]()

        def run() -> None:
            if reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(send(endpoint, operation, request))
                except Exception as error:
                    reply.set_exception(error)

        # Not `to_thread`: the exit after Ctrl-C would wait for the answer.
        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(reply)


@asynccontextmanager
async def connect(
    home: Home,
    settings: "Settings",
    *,
    writes: bool,
    on_wait: Callable[[Holder], None] = lambda _: None,
    on_loss: Callable[[str], None] = lambda _: None,
    env: Mapping[str, str] = os.environ,
    as_library: bool = False,
) -> AsyncIterator[Connection]:
    """`on_wait` is called once if another process keeps this one waiting.

    `on_loss` is told if the store has lost its data, where no daemon runs to say so.
    """
    named = named_daemon(env)
    if not (named or writes or own_daemon(home)):
        await upgrade_store(home, settings, on_wait)
    lock = None if named else await _local_access(home, writes, on_wait)
    if lock is None:
        yield HttpConnection(lambda: named or _own_daemon(home))
    else:
        with lock:
            # Imported only now, to keep commands quick to start when a daemon runs.
            from memoryd.config.log import configure_command_logging, configure_library_logging
            from memoryd.daemon.assembly import open_service
            from memoryd.service.grants import OWNER
            from memoryd.service.loss import find_loss
            from memoryd.service.table import Caller

            if as_library:
                configure_library_logging()
            else:
                configure_command_logging()
            if loss := find_loss(home, settings):
                on_loss(loss)
            async with open_service(home, settings, mode="write" if writes else "read") as runtime:
                yield Caller(runtime, OWNER)


async def upgrade_store(
    home: Home, settings: "Settings", on_wait: Callable[[Holder], None] = lambda _: None
) -> None:
    """Upgrade a store that an earlier release wrote, as a reader cannot. A daemon does its own."""
    from memoryd.store.opening import is_outdated, open_store

    if await is_outdated(home, settings) and (lock := await _local_access(home, True, on_wait)):
        with lock:
            async with open_store(home, settings, time.time, writes=True):
                pass


def _own_daemon(home: Home) -> Endpoint:
    if endpoint := own_daemon(home):
        return endpoint
    raise MemorydError("the daemon has stopped; run the command again")


async def _local_access(
    home: Home, writes: bool, on_wait: Callable[[Holder], None]
) -> AbstractContextManager[object] | None:
    """What to hold while using the store directly, or None if a daemon serves it."""
    tell_at = asyncio.get_running_loop().time() + QUIET_WAIT_SECONDS
    while True:
        found = try_lock(home, "command") if writes else find_holder(home)
        if not isinstance(found, Holder):
            return found or nullcontext()
        if found.role == "daemon" and read_address(home):
            return None
        if found.role == "command" and not writes:
            return nullcontext()
        if asyncio.get_running_loop().time() > tell_at:
            tell_at = float("inf")
            on_wait(found)
        await asyncio.sleep(RETRY_SECONDS)
