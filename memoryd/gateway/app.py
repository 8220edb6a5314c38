"""Opens the relay at its first request: it is slow to import, and many daemons never use it."""

from asyncio import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

from memoryd.service.runtime import Runtime

if TYPE_CHECKING:
    from memoryd.gateway.relay import Relay


class Gateway:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._relay: Relay | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._relay is None:
            from memoryd.gateway import relay

            self._relay = relay.Relay(self._runtime)
        # A stopping server cancels the replies under way, and would log a traceback for each.
        with suppress(CancelledError):
            await self._relay(scope, receive, send)

    async def close(self) -> None:
        if self._relay is not None:
            await self._relay.close()
