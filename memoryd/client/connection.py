"""The way to the service: over HTTP when a daemon runs, and otherwise in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Protocol

from memoryd.config.home import Home
from memoryd.config.lock import RETRY_SECONDS, Holder, find_holder, try_lock
from memoryd.config.token import read_address
from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.settings import Settings

QUIET_WAIT_SECONDS = 2


class Connection(Protocol):
    @property
    def to_daemon(self) -> bool: ...

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT: ...


@asynccontextmanager
async def connect(
    home: Home,
    settings: Settings,
    *,
    writes: bool,
    on_wait: Callable[[Holder], None] = lambda _: None,
    env: Mapping[str, str] = os.environ,
    as_library: bool = False,
) -> AsyncIterator[Connection]:
    """`on_wait` is called once if another process keeps this one waiting."""
    named = _named_daemon(env)
    lock = None if named else await _local_access(home, writes, on_wait)
    # Each way is imported only when it is taken, to keep commands quick to start.
    if lock is None:
        from memoryd.client.http import open_client

        async with open_client(lambda: named or _own_daemon(home)) as client:
            yield client
    else:
        with lock:
            from memoryd.config.log import configure_command_logging, configure_library_logging
            from memoryd.daemon.assembly import open_service
            from memoryd.service.grants import OWNER
            from memoryd.service.table import Caller

            if as_library:
                configure_library_logging()
            else:
                configure_command_logging()
            async with open_service(home, settings, mode="write" if writes else "read") as runtime:
                yield Caller(runtime, OWNER)


def _named_daemon(env: Mapping[str, str]) -> tuple[str, str] | None:
    url, token = env.get("MEMORYD_URL", "").strip(), env.get("MEMORYD_TOKEN", "").strip()
    if not url:
        return None
    if not url.startswith(("http://", "https://")):
        raise InvalidInputError("MEMORYD_URL must start with http:// or https://")
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInputError("MEMORYD_URL is set, so MEMORYD_TOKEN must be that daemon's token")
    return url.rstrip("/"), token


def _own_daemon(home: Home) -> tuple[str, str]:
    # Taking the lock removes an old daemon.json, so one read after this look is the holder's.
    holder = find_holder(home)
    if holder and holder.role == "daemon" and (address := read_address(home)):
        return address.url, address.token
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
