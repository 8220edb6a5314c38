"""Calling a daemon's HTTP API, with the replies and errors of the service itself."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2

from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.operations import Operation, ReplyT, RequestT

# Gives the URL and the token. It is asked before each call, as either can change.
Locate = Callable[[], tuple[str, str]]

CONNECT_SECONDS = 10
REPLY_SECONDS = 300


@dataclass(frozen=True)
class HttpConnection:
    http: httpx2.AsyncClient
    locate: Locate
    to_daemon: bool = True

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        url, token = self.locate()
        daemon = f"the daemon at {url.rpartition('@')[2]}"
        seconds = REPLY_SECONDS + getattr(request, "timeout", 0)
        try:
            response = await self.http.request(
                operation.method,
                url + operation.path,
                content=request.model_dump_json() if operation.method == "POST" else None,
                headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                timeout=httpx2.Timeout(seconds, connect=CONNECT_SECONDS),
            )
        except httpx2.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise MemorydError(
                f"no answer from {daemon}: {reason}. Try again: nothing it acknowledged is lost."
            ) from error
        try:
            if response.is_success:
                return operation.reply.model_validate_json(response.content)
            failure = response.json()["error"]
            raise _rebuild(failure["code"], failure["message"], response.status_code)
        except (ValueError, KeyError, TypeError) as error:
            raise MemorydError(
                f"{daemon} gave a reply that this version cannot read (HTTP {response.status_code})"
            ) from error


@asynccontextmanager
async def open_client(locate: Locate) -> AsyncIterator[HttpConnection]:
    try:
        url = httpx2.URL(locate()[0])
        if not url.host or not 0 <= (url.port or 0) <= 65535:
            raise httpx2.InvalidURL("it needs a host, and a port up to 65535")
    except httpx2.InvalidURL as error:
        raise InvalidInputError(f"MEMORYD_URL is not a valid URL: {error}") from error
    # A proxy named in the environment would see the token, unless it is encrypted.
    async with httpx2.AsyncClient(trust_env=url.scheme == "https") as http:
        yield HttpConnection(http, locate)


def _rebuild(code: str, message: str, status: int) -> MemorydError:
    kinds = (kind for kind in MemorydError.__subclasses__() if kind.code == code)
    kind = next(kinds, MemorydError)
    # Not through __init__, which for some kinds composes the message.
    error = kind.__new__(kind, message)
    error.code, error.status = code, status
    return error
