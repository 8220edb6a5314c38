"""The gateway's door: a plain ASGI app that passes a request up and its reply back."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from memoryd.gateway.capture import Capture
from memoryd.gateway.headers import RawHeaders, for_capture, for_client, for_upstream
from memoryd.gateway.manage.manager import Manager
from memoryd.gateway.recording import Recording, finish_recordings
from memoryd.gateway.routes import UpstreamError, api_error, find_route
from memoryd.gateway.streams import Stream, watching
from memoryd.gateway.upstream import Reply, Target, Upstreams
from memoryd.schemas.errors import MemorydError
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

# How long a stream's empty first events are held. If it fails by then, the client sees none of it.
HOLD_SECONDS = 0.25
# A client may go on from a stored response's id, so once it has that, no other can take its place.
STORED_HOLD_SECONDS = 30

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
        await self._manager.close()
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
    _started: bool = False
    _announced: set[str] = field(default_factory=set)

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
            if self.recording.watches(reply):
                await self._watch(reply)
                return
            if (mended := await self.recording.second_try(reply)) is None:
                await self._pass_on(reply, reply.chunks)
                return
        await self._call_again(mended)

    async def _call_again(self, body: bytes) -> None:
        async with self.upstreams.send(self.target, self.headers, body) as reply:
            await self._pass_on(reply, reply.chunks)

    async def _watch(self, reply: Reply) -> None:
        """Pass a stream on, or another in its place if it is refused before the model speaks."""
        async with watching(reply) as stream:
            stored = self.recording.is_stored_upstream
            if not await stream.wait(STORED_HOLD_SECONDS if stored else HOLD_SECONDS):
                await self._pass_preamble(stream)
            mended = await self.recording.second_stream(stream.error) if stream.error else None
            if mended and not self._started:
                await self._call_again(mended)
            elif stored or not (mended and await self._continue(stream, mended)):
                await self._pass_preamble(stream)
                await self._pass_on(stream.reply, stream.rest())

    async def _continue(self, first: Stream, body: bytes) -> bool:
        """Go on with a second call's stream. If it has none, the first one's error must stand."""
        async with AsyncExitStack() as stack:
            reply = None
            with suppress(UpstreamError):
                call = self.upstreams.send(self.target, self.headers, body)
                reply = await stack.enter_async_context(call)
            if reply is None or not reply.is_readable_stream:
                return False
            stream = await stack.enter_async_context(watching(reply))
            async for event in stream.preamble():
                if event.announces not in self._announced:
                    await self._send_chunk(stream.as_part_of(first, event.data))
                self.recording.saw(stream.reply, event.data)
            await self._pass_on(stream.reply, stream.rest_as_part_of(first))
        return True

    async def _pass_preamble(self, stream: Stream) -> None:
        await self._start(stream.reply)
        async for event in stream.preamble():
            await self._send_chunk(event.data)
            self.recording.saw(stream.reply, event.data)
            if event.announces:
                self._announced.add(event.announces)

    async def _start(self, reply: Reply) -> None:
        if not self._started:
            self._started, headers = True, for_client(reply.headers)
            await self.send(
                {"type": "http.response.start", "status": reply.status, "headers": headers}
            )

    async def _send_chunk(self, chunk: bytes) -> None:
        await self.send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _pass_on(self, reply: Reply, chunks: AsyncIterator[bytes]) -> None:
        await self._start(reply)
        try:
            async for chunk in chunks:
                await self._send_chunk(chunk)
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
