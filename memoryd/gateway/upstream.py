"""Connections to the providers, and their replies. No redirect is followed, and no cookie kept."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from starlette.datastructures import Headers
from starlette.types import Scope

from memoryd.gateway.headers import RawHeaders
from memoryd.gateway.routes import Provider, UpstreamError
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.settings import GatewaySettings

CONNECT_SECONDS = 15
LOOPBACK = frozenset({"127.0.0.1", "localhost", "::1", "0.0.0.0"})

COPY_BYTES = 32 * 1024 * 1024
ERROR_BYTES = DECODED_BYTES = 64 * 1024
COMPRESSED = ("gzip", "deflate")
ANY_HEADER = zlib.MAX_WBITS | 32  # That of gzip, or of deflate.
LAST_EVENT = re.compile(
    rb'^data: ?(\[DONE\]|\{ ?"type": ?"(message_stop|response\.(completed|incomplete))")', re.M
)


@dataclass
class Reply:
    status: int
    headers: RawHeaders
    chunks: AsyncIterator[bytes]
    """The upstream's own bytes, still compressed if it compressed them."""

    @property
    def is_readable_stream(self) -> bool:
        # Some servers leave a stream's type out.
        is_json = "json" in self._header(b"content-type")
        readable = self._header(b"content-encoding") in ("", "identity", *COMPRESSED)
        return self.status == 200 and readable and not is_json

    async def decoded(self) -> AsyncIterator[bytes]:
        """The chunks, decompressed."""
        compressed = self._header(b"content-encoding") in COMPRESSED
        decoder = zlib.decompressobj(ANY_HEADER)
        async for chunk in self.chunks:
            if not compressed:
                yield chunk
                continue
            try:
                piece = decoder.decompress(chunk, DECODED_BYTES)
                while piece:
                    yield piece
                    piece = decoder.decompress(decoder.unconsumed_tail, DECODED_BYTES)
            except zlib.error:
                raise UpstreamError("the provider's reply cannot be decompressed") from None

    def _header(self, name: bytes) -> str:
        found = (value for key, value in self.headers if key.lower() == name)
        return next(found, b"").decode("latin-1").lower()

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


@dataclass(frozen=True)
class Target:
    setting: str
    method: str
    url: httpx2.URL


class Upstreams:
    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}
        self._opening = asyncio.Lock()

    def target(self, settings: GatewaySettings, provider: Provider, scope: Scope) -> Target:
        setting = f"gateway.{provider}_url"
        with _blaming(setting):
            base = httpx2.URL(getattr(settings, f"{provider}_url"))
        if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
            raise UpstreamError(f"{setting} is not an http or https URL")
        if base.userinfo or base.query:
            raise UpstreamError(f"{setting} must hold no user, password or query")
        if base.host in LOOPBACK and (server := scope.get("server")) and base.port == server[1]:
            raise UpstreamError(f"{setting} is this daemon's own address, not a provider's")
        path = base.raw_path.rstrip(b"/") + scope["raw_path"]
        if query := scope["query_string"]:
            path += b"?" + query
        try:
            return Target(setting, scope["method"], base.copy_with(raw_path=path))
        except (httpx2.InvalidURL, ValueError):
            raise InvalidInputError("the request's query is not valid in a URL") from None

    @asynccontextmanager
    async def send(self, target: Target, headers: RawHeaders, body: bytes) -> AsyncIterator[Reply]:
        """Leaving the block before the reply's end hangs up on the provider."""
        with _blaming(target.setting):
            client = await self._client(remote=target.url.host not in LOOPBACK)
            # Not `build_request`, which would add the library's own headers.
            request = httpx2.Request(target.method, target.url, headers=headers, content=body)
            response = await client.send(request, stream=True)

        async def chunks() -> AsyncIterator[bytes]:
            with _blaming(target.setting):
                async for chunk in response.aiter_raw():
                    yield chunk

        try:
            yield Reply(response.status_code, response.headers.raw, chunks())
        finally:
            await response.aclose()

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _client(self, *, remote: bool) -> httpx2.AsyncClient:
        async with self._opening:
            if remote not in self._clients:
                # In a thread, since it reads the system's certificates.
                self._clients[remote] = await asyncio.to_thread(
                    httpx2.AsyncClient,
                    # A model may think for long. The client decides when to give up.
                    timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                    limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                    cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                    trust_env=remote,
                )
        return self._clients[remote]


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    # Only an error's type is told: its text may quote a header, and so a credential.
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise UpstreamError(f"cannot connect to {setting} ({type(error).__name__})") from None
    except httpx2.HTTPError as error:
        raise UpstreamError(f"the call to {setting} failed ({type(error).__name__})") from None
    except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
        raise UpstreamError(f"check {setting} and any proxy ({type(error).__name__})") from None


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
        if encoding not in COMPRESSED:
            return None
        try:
            body = zlib.decompressobj(ANY_HEADER).decompress(self._data, self._limit + 1)
        except zlib.error:
            return None
        return body if len(body) <= self._limit else None


def _has_last_event(body: bytes) -> bool:
    return body.endswith((b"\n\n", b"\r\n\r\n")) and LAST_EVENT.search(body) is not None
