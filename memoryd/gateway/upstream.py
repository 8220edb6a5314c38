"""Connections to the providers. No redirect is followed, and no cookie is kept."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from starlette.types import Scope

from memoryd.gateway.headers import RawHeaders
from memoryd.gateway.routes import Provider, UpstreamError
from memoryd.gateway.stream import Reply
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.settings import GatewaySettings

CONNECT_SECONDS = 15
LOOPBACK = frozenset({"127.0.0.1", "localhost", "::1", "0.0.0.0"})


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
