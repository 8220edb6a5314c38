"""What capture and manage see of one exchange. No fault of theirs can fail it."""

import asyncio
import re
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import orjson
import structlog

from memoryd.gateway.capture import Capture
from memoryd.gateway.manage.manager import Manager
from memoryd.gateway.routes import Json, ModelRequest, Route
from memoryd.gateway.upstream import Copy, Reply
from memoryd.gateway.wire import requests
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

# Each job holds a body. One that is skipped comes again, in the history of the next request.
MAX_JOBS = 256
RECORDING = "gateway recording"
FINISH_SECONDS = 2
RECOVERABLE = (400, 413)
_THROTTLED = re.compile(r"rate.?limit|throttl|too.?many.?requests|\b429\b", re.IGNORECASE)

log = structlog.get_logger()


async def finish_recordings(runtime: Runtime) -> None:
    if running := runtime.tasks.running(RECORDING):
        await asyncio.wait(running, timeout=FINISH_SECONDS)


@dataclass
class Recording:
    capture: Capture
    manager: Manager | None
    """None in observe mode."""
    caller: Caller
    route: Route
    headers: Mapping[str, str]
    body: bytes
    _call: ModelRequest | None = None
    _identified: bool = False
    _identifying: asyncio.Lock = field(default_factory=asyncio.Lock)
    _copied: Reply | None = None
    _copy: Copy | None = None

    async def outgoing(self) -> bytes:
        """The body to send upstream. Only a call that its token may not store is refused."""
        if self.caller.grant.limited and (call := await self._identify()):
            await self.capture.check(call)
        with _contained("rewrite"):
            if self.manager and (call := await self._identify()):
                return await self.manager.rewrite(call) or self.body
        return self.body

    async def second_try(self, reply: Reply) -> bytes | None:
        """Another body to send, if manage can mend what the upstream refused."""
        if not (self.manager and self._call and reply.status in RECOVERABLE):
            return None
        if (error := await reply.peek()) is not None:
            with _contained("recover"):
                return await self.manager.recover(self._call, reply.status, error)
        return None

    def watches(self, reply: Reply) -> bool:
        """Whether this is a stream that may yet turn into a refusal that manage can mend."""
        streams = self.manager and self._call and self._call.body.get("stream")
        return bool(streams) and reply.is_readable_stream

    async def second_stream(self, error: Json) -> bytes | None:
        """As `second_try`, for an error that came as an event."""
        # A rate limit may also say "too many tokens", and has no status here to tell it by.
        if (
            self.manager
            and self._call
            and not _THROTTLED.search(f"{error.get('type')} {error.get('code')}")
        ):
            with _contained("recover"):
                return await self.manager.recover(self._call, 400, orjson.dumps(error))
        return None

    @property
    def is_stored_upstream(self) -> bool:
        return self._call is not None and requests.is_stored(self._call.api, self._call.body)

    def saw(self, reply: Reply, chunk: bytes) -> None:
        """Called once a chunk has gone to the client, so that capture never delays the first."""
        if not self._captured:
            return
        if reply is not self._copied and 200 <= reply.status < 300:
            if self._copy is None:
                self._start(self._store_request)
            self._copied, self._copy = reply, Copy(reply)
        if self._copy:
            self._copy.add(chunk)

    def end(self, *, complete: bool) -> None:
        if self._copy:
            self._copy.ended = complete
            self._start(self._store_reply)
        elif self._captured:
            # The user said it, even though no answer came.
            self._start(self._store_request)

    def _start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        tasks = self.caller.runtime.tasks
        if len(tasks.running(RECORDING)) < MAX_JOBS:
            tasks.spawn(RECORDING, job())
        else:
            log.warning("gateway capture is behind, and skipped an exchange")

    @property
    def _captured(self) -> bool:
        return self.route.api is not None and not self.route.counting

    async def _identify(self) -> ModelRequest | None:
        async with self._identifying:
            if not self._identified:
                self._identified = True
                if self.route.api and (body := self._parsed()) is not None:
                    self._call = await self.capture.identify(
                        self.caller,
                        self.route.api,
                        self.headers,
                        body,
                        counting=self.route.counting,
                    )
        return self._call

    def _parsed(self) -> dict[str, Any] | None:
        try:
            body = orjson.loads(self.body)
        except orjson.JSONDecodeError:
            log.info("gateway request is compressed or not JSON, and is only relayed")
            return None
        return body if isinstance(body, dict) else None

    async def _store_request(self) -> None:
        with _contained("request"):
            if call := await self._identify():
                await self.capture.request(call)

    async def _store_reply(self) -> None:
        with _contained("reply"):
            call, copy = await self._identify(), self._copy
            if call and copy and (body := copy.whole()) is not None:
                usage = await self.capture.reply(call, body, copy.headers.get("content-type", ""))
                if self.manager and usage:
                    await self.manager.note_usage(call, usage)


@contextmanager
def _contained(step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the type, since the text may quote the conversation.
        log.error("gateway step failed", step=step, error=type(error).__name__)
