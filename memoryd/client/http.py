"""Finding a daemon and calling its HTTP API, with the replies and errors of the service itself.

This uses `http.client`, since importing a fuller library would cost more than most commands do.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, urlsplit

from memoryd import remote
from memoryd.config.home import Home
from memoryd.config.lock import find_holder
from memoryd.config.token import read_address
from memoryd.schemas.errors import InvalidInputError, MemorydError

if TYPE_CHECKING:
    from memoryd.schemas.operations import Operation, ReplyT, RequestT

CONNECT_SECONDS = 10
REPLY_SECONDS = 300


class Endpoint(NamedTuple):
    url: str
    token: str

    def __str__(self) -> str:
        return f"the daemon at {self.url.rpartition('@')[2]}"


def named_daemon(env: Mapping[str, str]) -> Endpoint | None:
    """The daemon that MEMORYD_URL names, or that `connect` saved for this MCP server."""
    file = env.get(remote.FILE_VARIABLE)
    try:
        url, token = remote.address(env, file)
    except (OSError, ValueError, LookupError, TypeError):
        raise InvalidInputError(
            f"{file} is missing or damaged; run `memoryd connect` again"
        ) from None
    if not url:
        return None
    if not url.startswith(("http://", "https://")):
        raise InvalidInputError("MEMORYD_URL must start with http:// or https://")
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidInputError("MEMORYD_URL is set, so MEMORYD_TOKEN must be that daemon's token")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and (parts.port or 0) >= 0 and url.isprintable():
            return Endpoint(url.rstrip("/"), token)
    raise InvalidInputError(
        "MEMORYD_URL is not a valid URL: it needs a host, and a port up to 65535"
    )


def own_daemon(home: Home) -> Endpoint | None:
    """The daemon that serves this home, if one does."""
    # Taking the lock removes an old daemon.json, so one read after this look is the holder's.
    holder = find_holder(home)
    if holder and holder.role == "daemon" and (address := read_address(home)):
        return Endpoint(address.url, address.token)
    return None


def send(endpoint: Endpoint, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
    """Make one call, and block until it is answered."""
    asked = request.model_dump_json().encode() if operation.method == "POST" else None
    longer = getattr(request, "timeout", 0)
    status, body = exchange(endpoint, operation.method, operation.path, asked, longer)
    try:
        if 200 <= status < 300:
            return operation.reply.model_validate_json(body)
        failure = json.loads(body)["error"]
        raise _rebuild(failure["code"], failure["message"], status)
    except (ValueError, KeyError, TypeError) as error:
        raise MemorydError(
            f"{endpoint} gave a reply that this version cannot read (HTTP {status})"
        ) from error


def exchange(
    endpoint: Endpoint, method: str, path: str, body: bytes | None, longer: float = 0
) -> tuple[int, bytes]:
    """Return the reply's status and body, waiting `longer` seconds more than is usual."""
    url = urlsplit(endpoint.url)
    headers = {"Authorization": f"Bearer {endpoint.token}", "Content-Type": "application/json"}
    try:
        with closing(_connection(url)) as connection:
            connection.connect()
            connection.sock.settimeout(REPLY_SECONDS + longer)
            # A daemon may refuse a body before it has all of it, and its reply says why.
            with suppress(ConnectionError):
                connection.request(method, url.path + path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
    except (OSError, HTTPException, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise MemorydError(
            f"no answer from {endpoint}: {reason}. Try again: nothing it acknowledged is lost."
        ) from error


def _connection(url: SplitResult) -> HTTPConnection:
    host = url.netloc.rpartition("@")[2]
    # A proxy named in the environment would see the token, unless it is encrypted.
    if url.scheme == "http":
        return HTTPConnection(host, timeout=CONNECT_SECONDS)
    return remote.https_connection(host, CONNECT_SECONDS)


def _rebuild(code: str, message: str, status: int) -> MemorydError:
    kinds = (kind for kind in MemorydError.__subclasses__() if kind.code == code)
    kind = next(kinds, MemorydError)
    # Not through __init__, which for some kinds composes the message.
    error = kind.__new__(kind, message)
    error.code, error.status = code, status
    return error
