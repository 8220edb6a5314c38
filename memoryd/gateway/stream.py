"""An upstream's reply as it arrives, and the copy of it that capture reads."""

import re
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.datastructures import Headers

from memoryd.gateway.headers import RawHeaders

COPY_BYTES = 32 * 1024 * 1024
ERROR_BYTES = 64 * 1024
LAST_EVENT = re.compile(
    rb'^data: ?(\[DONE\]|\{ ?"type": ?"(message_stop|response\.(completed|incomplete))")', re.M
)


@dataclass
class Reply:
    status: int
    headers: RawHeaders
    chunks: AsyncIterator[bytes]
    """The upstream's own bytes, still compressed if it compressed them."""

    async def peek(self) -> bytes | None:
        """The decoded body, if it is small. `chunks` still gives all of it afterwards."""
        copy, rest, read = Copy(self, ERROR_BYTES), self.chunks, []
        async for chunk in rest:
            read.append(chunk)
            copy.add(chunk)
            if copy.too_large:
                break
        else:
            copy.ended = True

        async def again() -> AsyncIterator[bytes]:
            for chunk in read:
                yield chunk
            async for chunk in rest:
                yield chunk

        self.chunks = again()
        return copy.whole()


class Copy:
    """Holds at most `limit` bytes, before and after decoding."""

    def __init__(self, reply: Reply, limit: int = COPY_BYTES) -> None:
        self.headers = Headers(raw=[(name.lower(), value) for name, value in reply.headers])
        self.ended = False
        self._limit, self._size, self._data = limit, 0, bytearray()

    @property
    def too_large(self) -> bool:
        return self._size > self._limit

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self.too_large:
            self._data.clear()
        else:
            self._data += chunk

    def whole(self) -> bytes | None:
        """The decoded body. None if it is cut short, too large or unreadable."""
        if self.too_large or (body := self._decoded()) is None:
            return None
        # A client may hang up as soon as it has the last byte or event, before the stream ends.
        ended = self.ended or self.headers.get("content-length") == str(self._size)
        return body if ended or _has_last_event(body) else None

    def _decoded(self) -> bytes | None:
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding == "identity":
            return bytes(self._data)
        if encoding not in ("gzip", "deflate"):
            return None
        try:
            # 32 accepts the header of either.
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(self._data, self._limit + 1)
        except zlib.error:
            return None
        return body if len(body) <= self._limit else None


def _has_last_event(body: bytes) -> bool:
    return body.endswith((b"\n\n", b"\r\n\r\n")) and LAST_EVENT.search(body) is not None
