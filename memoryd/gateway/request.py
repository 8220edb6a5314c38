"""One request of a conversation, as the parts of the gateway see it."""

from dataclasses import dataclass
from typing import Any, Literal

from memoryd.schemas.requests import ProjectRef
from memoryd.service.table import Caller

Api = Literal["messages", "chat", "responses"]
Json = dict[str, Any]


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
