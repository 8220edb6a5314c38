"""MCP over streamable HTTP, with no state between requests."""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

if TYPE_CHECKING:
    from mcp.server import MCPServer

PROJECT_HEADER = "x-memoryd-project"

_caller: ContextVar[Caller] = ContextVar("caller")


class McpEndpoint:
    """An ASGI app, to put behind the guard that checks the token, Host and Origin."""

    def __init__(self, runtime: Runtime, request_bytes: int) -> None:
        self._runtime = runtime
        self._request_bytes = request_bytes
        self._server: MCPServer | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            # Read here, so that the guard's refusal of a long body is not lost in a task group.
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        self._server = self._server or await asyncio.to_thread(self._build)
        from mcp.server.transport_security import TransportSecuritySettings

        # Each request has its own manager, so that its tool sees this caller.
        _caller.set(Caller(self._runtime, scope["auth"]))
        self._server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=self._request_bytes,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        manager = self._server.session_manager
        async with manager.run():
            await manager.handle_request(scope, replay, send)

    def _build(self) -> "MCPServer":
        # The SDK is slow to import, so a daemon does that only once it is asked for MCP.
        from memoryd.mcp.tools import build_server

        return build_server(_call, _project_in)


async def _call(operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
    return await _caller.get().call(operation, request)


def _project_in(headers: Mapping[str, str]) -> str:
    if name := headers.get(PROJECT_HEADER):
        return name.encode("latin-1").decode(errors="replace")
    raise InvalidInputError(f"name a project, as `project` or in the header {PROJECT_HEADER}")
