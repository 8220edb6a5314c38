"""The gateway's door: a plain ASGI app that passes a request up and its reply back."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from memoryd.gateway.capture import Capture
from memoryd.gateway.headers import RawHeaders, for_capture, for_client, for_upstream
from memoryd.gateway.manage.manager import Manager
from memoryd.gateway.recording import Recording, finish_recordings
from memoryd.gateway.routes import UpstreamError, api_error, find_route
from memoryd.gateway.upstream import Reply, Target, Upstreams
from memoryd.schemas.errors import MemorydError
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

log = structlog.get_logger()


class Relay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._capture = Capture(runtime)
        self._manager = Manager(self._capture)
        self._upstreams = Upstreams()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, settings = Request(scope, receive), self._runtime.settings.gateway
        try:
            # First, since a client that is still sending would not hear a refusal.
            body = await request.body()
            request.auth.require("write", "the gateway")
            route = find_route(request.method, scope["path"], request.headers)
            recording = Recording(
                self._capture,
                self._manager if settings.mode == "manage" else None,
                Caller(self._runtime, request.auth),
                route,
                for_capture(request.headers.items()),
                body,
            )
            exchange = _Exchange(
                self._upstreams,
                self._upstreams.target(settings, route.provider, scope),
                for_upstream(request.headers.raw, captured=route.api is not None),
                recording,
                send,
            )
            await exchange.run(receive)
        except ClientDisconnect:
            pass
        except MemorydError as error:
            log.warning("gateway request failed", reason=str(error))
            await api_error(error, scope)(scope, receive, send)

    async def close(self) -> None:
        await finish_recordings(self._runtime)
        await self._capture.close()
        await self._upstreams.close()


@dataclass
class _Exchange:
    upstreams: Upstreams
    target: Target
    headers: RawHeaders
    recording: Recording
    send: Send
    complete: bool = False

    async def run(self, receive: Receive) -> None:
        # Not cancelled by a disconnect, so that manage never stores half of an edit.
        body = await self.recording.outgoing()
        try:
            await _while_connected(self._call(body), receive)
        finally:
            self.recording.end(complete=self.complete)
        if self.complete:
            await self.send({"type": "http.response.body"})

    async def _call(self, body: bytes) -> None:
        async with self.upstreams.send(self.target, self.headers, body) as reply:
            if (mended := await self.recording.second_try(reply)) is None:
                await self._pass_on(reply)
                return
        async with self.upstreams.send(self.target, self.headers, mended) as reply:
            await self._pass_on(reply)

    async def _pass_on(self, reply: Reply) -> None:
        headers = for_client(reply.headers)
        await self.send({"type": "http.response.start", "status": reply.status, "headers": headers})
        try:
            async for chunk in reply.chunks:
                await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
                self.recording.saw(reply, chunk)
        except UpstreamError as error:
            # The reply is left unfinished, so the client sees the break as it would without us.
            log.warning("gateway reply broke off", reason=str(error))
        else:
            self.complete = True


async def _while_connected(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Do `work`, and cancel it if the client hangs up."""
    working = asyncio.create_task(work)
    # The body has been read, so the only message left is the disconnect.
    leaving = asyncio.ensure_future(receive())
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
        await asyncio.wait((working, leaving))
    if not working.cancelled():
        working.result()
