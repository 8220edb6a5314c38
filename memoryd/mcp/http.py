"""MCP over streamable HTTP, with no state between requests."""

import asyncio
from contextvars import ContextVar
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from memoryd.mcp.tools import INSTRUCTIONS, Tools, describe_tools
from memoryd.schemas.errors import InvalidInputError
from memoryd.service.runtime import Runtime
from memoryd.service.table import Caller

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

PROJECT_HEADER = "x-memoryd-project"

_tools: ContextVar[Tools] = ContextVar("tools")


class McpEndpoint:
    """An ASGI app, to put behind the guard that checks the token, Host and Origin."""

    def __init__(self, runtime: Runtime, request_bytes: int) -> None:
        self._runtime = runtime
        self._request_bytes = request_bytes
        self._server: Server[Any] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            # Read here, so that the guard's refusal of a long body is not lost in a task group.
            body = await request.body()
        except ClientDisconnect:
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        self._server = self._server or await asyncio.to_thread(_build_server)
        from mcp.server.transport_security import TransportSecuritySettings

        # Each request has its own manager, so that its tool sees this caller.
        _tools.set(Tools(Caller(self._runtime, scope["auth"]).call, lambda: _project_in(request)))
        self._server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=self._request_bytes,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        manager = self._server.session_manager
        async with manager.run():
            await manager.handle_request(scope, replay, send)


def _build_server() -> "Server[Any]":
    # The SDK is slow to import, so a daemon does that only once it is asked for MCP.
    from mcp import types
    from mcp.server.lowlevel import Server

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": describe_tools()})

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await _tools.get().run(params.name, params.arguments)
        return types.CallToolResult.model_validate(result)

    return Server(
        "memoryd",
        version=version("memoryd"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _project_in(request: Request) -> str:
    if name := request.headers.get(PROJECT_HEADER):
        return name.encode("latin-1").decode(errors="replace")
    raise InvalidInputError(f"name a project, as `project` or in the header {PROJECT_HEADER}")
