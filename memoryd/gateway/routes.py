"""A request to the gateway: where it goes, what it holds, and how its API words an error."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Scope

from memoryd.schemas.errors import MemorydError, NotFoundError
from memoryd.schemas.requests import ProjectRef
from memoryd.service.table import Caller

Api = Literal["messages", "chat", "responses"]
Json = dict[str, Any]

Provider = Literal["anthropic", "openai"]

PREFIX = "/v1"
COUNTING = "/v1/messages/count_tokens"
CONVERSATIONS: dict[str, Api] = {
    "/v1/messages": "messages",
    COUNTING: "messages",
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
}
# No segment may be empty, start with a dot or hold an escape: a server could read it as a way out.
RELAYED = re.compile(r"/v1(/[\w~@:+=,-][\w.~@:+=,-]*)+", re.ASCII)

ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


@dataclass(frozen=True)
class ModelRequest:
    caller: Caller
    api: Api
    body: Json
    """As the client sent it. Nothing may change it."""
    project: ProjectRef
    agent: str
    session: str
    parent: str | None = None
    counting: bool = False
    """It only asks how many tokens the request has."""
    aside: bool = False
    """Its last prompt is the client's own, as when it compacts. That and the reply are not kept."""


@dataclass(frozen=True)
class Route:
    """Which upstream a request goes to. Only the settings name a host."""

    provider: Provider
    api: Api | None
    """None unless the body is a conversation."""
    counting: bool


def is_gateway(path: str) -> bool:
    return path.startswith(f"{PREFIX}/")


def provider_of(path: str, headers: Mapping[str, str]) -> Provider:
    if path.startswith("/v1/messages"):
        return "anthropic"
    if path.startswith(("/v1/chat/", "/v1/responses")):
        return "openai"
    return "anthropic" if "anthropic-version" in headers or "x-api-key" in headers else "openai"


def find_route(method: str, path: str, headers: Mapping[str, str]) -> Route:
    if not RELAYED.fullmatch(path):
        raise NotFoundError("the gateway relays only plain paths under /v1")
    api = CONVERSATIONS.get(path) if method == "POST" else None
    return Route(provider_of(path, headers), api, counting=path == COUNTING)


class UpstreamError(MemorydError):
    code = "upstream_failed"
    status = 502


def api_error(error: MemorydError, scope: Scope) -> JSONResponse:
    # The prefix tells the user whose error this is, since the client will blame the provider.
    message = f"memoryd: {error}"
    if provider_of(scope["path"], Headers(scope=scope)) == "anthropic":
        kind = ANTHROPIC_TYPES.get(error.status, "api_error")
        body = {"type": "error", "error": {"type": kind, "message": message}}
        return JSONResponse(body, error.status)
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    fields = {"message": message, "type": kind, "param": None, "code": error.code}
    return JSONResponse({"error": fields}, error.status)
