"""The start of a stream, where a provider may refuse a request that it answered with 200."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

import orjson

from memoryd.capture.formats.values import mapping, mappings, string
from memoryd.gateway.routes import Json, UpstreamError
from memoryd.gateway.upstream import Reply
from memoryd.gateway.wire.replies import read_events

# `response.created` repeats the request's instructions and tools.
PREAMBLE_BYTES = 4 * 1024 * 1024

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ANNOUNCING = ("message_start", "response.created", "response.queued", "response.in_progress")
_IDLE = ("ping", "keepalive", "codex.rate_limits")


class Event(NamedTuple):
    data: bytes
    announces: str
    """Its type, if it is one that a stream may have only once. Else empty."""


class Stream:
    """A reply in two parts: the preamble, which has nothing of the model's, and the rest."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.error: Json | None = None
        """What followed the preamble, if that was an error."""
        self.response_id = ""
        self._preamble: asyncio.Queue[Event | None] = asyncio.Queue()
        self._unread = bytearray()
        self._broke: UpstreamError | None = None
        self._past_preamble = asyncio.Event()

    async def wait(self, seconds: float) -> bool:
        """Whether the preamble ends within this time."""
        try:
            await asyncio.wait_for(self._past_preamble.wait(), seconds)
        except TimeoutError:
            return False
        return True

    async def preamble(self) -> AsyncIterator[Event]:
        """The events that have not been taken yet, as they arrive."""
        while not (self._past_preamble.is_set() and self._preamble.empty()):
            if event := await self._preamble.get():
                yield event

    async def rest(self) -> AsyncIterator[bytes]:
        if self._unread:
            yield bytes(self._unread)
        if self._broke:
            raise self._broke
        async for chunk in self.reply.chunks:
            yield chunk

    def as_part_of(self, first: "Stream", data: bytes) -> bytes:
        """With the first stream's response id, since clients refuse one that changes."""
        if not (self.response_id and first.response_id):
            return data
        return data.replace(orjson.dumps(self.response_id), orjson.dumps(first.response_id))

    async def rest_as_part_of(self, first: "Stream") -> AsyncIterator[bytes]:
        """In whole lines, so that no id is split."""
        line = bytearray()
        async for chunk in self.rest():
            whole, end, part = chunk.rpartition(b"\n")
            if end:
                yield self.as_part_of(first, bytes(line) + whole + end)
                line.clear()
            line += part
        if line:
            yield self.as_part_of(first, bytes(line))

    async def read_preamble(self) -> None:
        try:
            size = 0
            async for chunk in self.reply.chunks:
                searched = max(len(self._unread) - len(b"\r\n\r"), 0)
                self._unread += chunk
                size += len(chunk)
                if not self._take_events(searched) or size > PREAMBLE_BYTES:
                    return
        except UpstreamError as error:
            self._broke = error
        finally:
            self._past_preamble.set()
            self._preamble.put_nowait(None)

    def _take_events(self, searched: int) -> bool:
        """Whether the preamble may go on."""
        while end := _EVENT_END.search(self._unread, searched):
            data = bytes(self._unread[: end.end()])
            # A comment has no data, and is sent to keep the connection alive.
            event = next(read_events(data.decode("utf-8-sig", "replace")), {"type": "ping"})
            self.error = _error_in(event)
            if self.error or not _is_empty(event):
                return False
            self.response_id = self.response_id or string(mapping(event.get("response")).get("id"))
            kind = string(event.get("type"))
            self._preamble.put_nowait(Event(data, kind if kind in _ANNOUNCING else ""))
            del self._unread[: len(data)]
            searched = 0
        return True


@asynccontextmanager
async def watching(reply: Reply) -> AsyncIterator[Stream]:
    """The reply, decompressed and of no stated length, so that another can continue it."""
    headers = [
        (name, value)
        for name, value in reply.headers
        if name.lower() not in (b"content-length", b"content-encoding")
    ]
    stream = Stream(replace(reply, headers=headers, chunks=reply.decoded()))
    reading = asyncio.create_task(stream.read_preamble())
    try:
        yield stream
    finally:
        reading.cancel()
        await asyncio.wait([reading])


def _error_in(event: Json) -> Json | None:
    """Only the error itself: a failed response also repeats the request's instructions."""
    if error := mapping(event.get("response")).get("error") or event.get("error"):
        return mapping(error) or {"message": error}
    return event if "error" in (event.get("type"), event.get("object")) else None


def _is_empty(event: Json) -> bool:
    if "choices" not in event:
        return event.get("type") in (*_ANNOUNCING, *_IDLE)
    return not any(
        choice.get("finish_reason")
        or any(value for key, value in mapping(choice.get("delta")).items() if key != "role")
        for choice in mappings(event["choices"])
    )
