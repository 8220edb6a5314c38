"""What a request must pass before any route sees it. Plain ASGI, so that streams stay streams."""

import asyncio
import base64
import hmac
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memoryd.api.errors import ForbiddenError, UnauthorizedError, error_response
from memoryd.dashboard.signin import is_dashboard
from memoryd.gateway.relay_errors import api_error
from memoryd.gateway.relay_headers import TOKEN
from memoryd.gateway.upstream_routes import is_gateway
from memoryd.schemas.errors import LimitError, MemorydError

OPEN_PATHS = frozenset({"/health"})
# A browser cannot be given a bearer token, but it will ask for a password.
BROWSER_PATHS = frozenset({"/docs", "/openapi.json"})
# Any port, so that a tunnel works. A web page that rebinds its name here still sends that name.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
LINGER_SECONDS = 5


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: Callable[[], str]
    request_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        try:
            _check_site(headers)
            self._check_token(headers, scope["path"])
            self._check_size(int(headers.get("content-length", 0)))
        except MemorydError as error:
            await _refuse(error, scope, receive, send)
        else:
            await self.app(scope, self._counting(receive), send)

    def _check_token(self, headers: Headers, path: str) -> None:
        if path in OPEN_PATHS or is_dashboard(path):  # The dashboard asks for its cookie instead.
            return
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        offered = b""
        how = "the password" if path in BROWSER_PATHS else "`Authorization: Bearer TOKEN`"
        if is_gateway(path):
            # Authorization is the provider's there, and goes upstream.
            offered, how = headers.get(TOKEN, "").strip().encode(), f"`{TOKEN}: TOKEN`"
        elif scheme.lower() == "bearer":
            offered = credentials.strip().encode()
        elif scheme.lower() == "basic" and path in BROWSER_PATHS:
            with suppress(ValueError):
                offered = base64.b64decode(credentials).partition(b":")[2]
        if not hmac.compare_digest(offered, self.token().encode()):
            raise UnauthorizedError(
                f"the token is missing or wrong; `memoryd token` prints it, to send as {how}"
            )

    def _check_size(self, size: int) -> None:
        if size > self.request_bytes:
            raise LimitError("the request's size in bytes", "request_bytes", self.request_bytes)

    def _counting(self, receive: Receive) -> Receive:
        """A chunked body does not declare its size."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return counted


def _check_site(headers: Headers) -> None:
    host = headers.get("host", "").lower()
    if not LOOPBACK.fullmatch(host):
        raise ForbiddenError("the Host header must be 127.0.0.1 or localhost")
    if any(origin.lower() != f"http://{host}" for origin in headers.getlist("origin")):
        raise ForbiddenError("a request from another Origin is refused")


async def _refuse(error: MemorydError, scope: Scope, receive: Receive, send: Send) -> None:
    scheme = "Basic" if scope["path"] in BROWSER_PATHS else "Bearer"
    challenge = {"WWW-Authenticate": f'{scheme} realm="memoryd"'} if error.status == 401 else None
    gateway = is_gateway(scope["path"])
    response = api_error(error, scope) if gateway else error_response(error, challenge)
    await send(
        {"type": "http.response.start", "status": error.status, "headers": response.raw_headers}
    )
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    # Hanging up on a client that is still sending would show it a reset, and not the reason.
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
