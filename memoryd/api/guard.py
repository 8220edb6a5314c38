"""What a request must pass before any route sees it. Plain ASGI, so that streams stay streams.

Every failure leaves as `{"error": {"code", "message"}}`.
"""

import asyncio
import base64
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memoryd.config.token import gateway_key
from memoryd.dashboard.signin import PREFIX, is_dashboard, same_secret
from memoryd.gateway.headers import TOKEN
from memoryd.gateway.routes import api_error, is_gateway
from memoryd.schemas.errors import ForbiddenError, LimitError, MemorydError
from memoryd.service.grants import NOBODY, OWNER, Admit, Grant

OPEN_PATHS = frozenset({"/health"})
# A browser cannot be given a bearer token, but it will ask for a password.
BROWSER_PATHS = frozenset({"/docs", "/openapi.json"})
# Any port, so that a tunnel works. A web page that rebinds its name here still sends that name.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
# For a client that can be given a base URL and no header, such as Codex's built-in provider.
KEYED_PATH = re.compile(r"/v1(/key/(\w+))/", re.ASCII)
LINGER_SECONDS = 5


class UnauthorizedError(MemorydError):
    code = "unauthorized"
    status = 401


class NoWebSocketError(MemorydError):
    """Codex tries a WebSocket first. At this status it uses HTTP, and at any other it retries."""

    code = "upgrade_required"
    status = 426


class Failure(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Failure


def error_response(error: Exception, headers: Mapping[str, str] | None = None) -> JSONResponse:
    if isinstance(error, MemorydError):
        status, code, message = error.status, error.code, str(error)
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        code = HTTPStatus(status).name.lower()
    else:
        status, code = 500, "failed"
        message = f"unexpected {type(error).__name__} in the daemon; `memoryd logs` has the details"
    reply = ErrorReply(error=Failure(code=code, message=message.encode(errors="replace").decode()))
    return JSONResponse(reply.model_dump(), status, headers)


async def handle_error(_: Request, error: Exception) -> JSONResponse:
    return error_response(error)


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    admit: Admit
    token: Callable[[], str]
    request_bytes: int
    public_url: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        if scope["path"] == "/" and "text/html" in headers.get("accept", ""):
            scope["path"] = PREFIX  # A person in a browser, who is told how to sign in.
        try:
            scope["scheme"] = self._check_site(headers, scope)
            grant = self._take_key(scope)
            scope["auth"] = grant or await self._check_token(headers, scope["path"])
            if is_gateway(scope["path"]) and headers.get("upgrade", "").lower() == "websocket":
                raise NoWebSocketError("the gateway does not relay WebSockets")
            self._check_size(int(headers.get("content-length", 0)))
        except MemorydError as error:
            await _refuse(error, scope, receive, send)
        else:
            await self.app(scope, self._counting(receive), send)

    def _check_site(self, headers: Headers, scope: Scope) -> str:
        """Gives the scheme that the client used."""
        host, scheme = headers.get("host", "").lower(), str(scope["scheme"])
        public_scheme, _, public_host = (self.public_url or "").partition("://")
        if host and host == public_host:
            scheme = public_scheme
        # Under TLS a browser has checked the name against the certificate.
        elif not (scheme == "https" or LOOPBACK.fullmatch(host) or _is_own_address(host, scope)):
            raise ForbiddenError(
                "the Host header must be 127.0.0.1, localhost or the host of server.public_url"
            )
        own = (f"{scheme}://{host}", self.public_url)
        if any(origin.lower() not in own for origin in headers.getlist("origin")):
            raise ForbiddenError("a request from another Origin is refused")
        return scheme

    def _take_key(self, scope: Scope) -> Grant | None:
        """Check the key in a gateway path, if there is one, and take it out of the path."""
        if not (found := KEYED_PATH.match(scope["raw_path"].decode("latin-1"))):
            return None
        scope["path"] = scope["path"].replace(found[1], "", 1)
        scope["raw_path"] = scope["raw_path"].replace(found[1].encode(), b"", 1)
        if not same_secret(found[2], gateway_key(self.token())):
            raise UnauthorizedError(
                "the key in the base URL is wrong; `memoryd connect AGENT --gateway` renews it"
            )
        return OWNER

    async def _check_token(self, headers: Headers, path: str) -> Grant:
        if path in OPEN_PATHS or is_dashboard(path):  # The dashboard asks for its cookie instead.
            return NOBODY
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        offered = ""
        how = "the password" if path in BROWSER_PATHS else "`Authorization: Bearer TOKEN`"
        if is_gateway(path):
            # Authorization is the provider's there, and goes upstream.
            offered, how = headers.get(TOKEN, "").strip(), f"`{TOKEN}: TOKEN`"
        elif scheme.lower() == "bearer":
            offered = credentials.strip()
        elif scheme.lower() == "basic" and path in BROWSER_PATHS:
            with suppress(ValueError):
                offered = base64.b64decode(credentials).partition(b":")[2].decode()
        if (grant := await self.admit(offered)) is None:
            raise UnauthorizedError(
                f"the token is missing or wrong; `memoryd token` prints it, to send as {how}"
            )
        return grant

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


def _is_own_address(host: str, scope: Scope) -> bool:
    """As a proxy's health check names a node. Unlike a name, an address cannot be rebound."""
    address, port = scope.get("server") or (None, None)
    return port is not None and host in (f"{address}:{port}", f"[{address}]:{port}")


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
