"""Which upstream a request goes to. Only the settings name a host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from memoryd.gateway.request import Api
from memoryd.schemas.errors import NotFoundError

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
RELAYED = re.compile(
    r"/v1/(messages|chat/completions|responses|models)(/[\w~@:+=,-][\w.~@:+=,-]*)*", re.ASCII
)


@dataclass(frozen=True)
class Route:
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
        raise NotFoundError(
            "the gateway relays only /v1/messages, /v1/chat/completions, /v1/responses, "
            "/v1/models and plain paths under them"
        )
    api = CONVERSATIONS.get(path) if method == "POST" else None
    return Route(provider_of(path, headers), api, counting=path == COUNTING)
