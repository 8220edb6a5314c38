"""MCP over stdio: one JSON-RPC message on each line.

Agents do not wait long for a server, and the SDK takes many times longer to import than all the
rest. So this speaks the little of the protocol that a server of tools needs.
It connects anew for each call, so between calls it holds no lock.
"""

from __future__ import annotations

import asyncio
import json
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from memoryd.mcp.tools import INSTRUCTIONS, Tools, describe_tools

if TYPE_CHECKING:
    from memoryd.client.connection import Connection
    from memoryd.schemas.operations import Operation, ReplyT, RequestT
    from memoryd.schemas.requests import ProjectRef

    Connect = Callable[..., AbstractAsyncContextManager[Connection]]

Json = dict[str, Any]

# These begin with `initialize`. In later versions each request names its version.
HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
META = "io.modelcontextprotocol/"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNSUPPORTED_VERSION = -32022

# Some clients ask for these even though the server does not announce them.
_EMPTY_LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


class ProtocolError(Exception):
    def __init__(self, code: int, message: str, **data: object) -> None:
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


async def serve(connect: Connect, project: Callable[[], ProjectRef]) -> None:
    """Answer until the client closes standard input."""

    async def call(operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        async with connect(writes=operation.writes) as connection:
            return await connection.call(operation, request)

    server, lines = _Server(Tools(call, project)), _read_lines()
    async with asyncio.TaskGroup() as running:
        while line := await lines.get():
            if line.strip():
                running.create_task(server.receive(line))
        # A call under way may finish, but one that waits for a lock must not keep this alive.
        await server.finish()


class _Server:
    GRACE_SECONDS = 10

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._info = {"name": "memoryd", "version": version("memoryd")}
        self._calls: dict[object, asyncio.Task[Any]] = {}
        self._abandoned: set[object] = set()

    async def receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return _send(None, error=ProtocolError(PARSE_ERROR, "the line is not JSON").body)
        match message:
            case {"id": str() | int() as number, "method": str(method)}:
                await self._answer(number, method, message.get("params") or {})
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as n}}:
                # The call runs on, so that it closes the store in good order.
                self._abandoned |= {n} & self._calls.keys()
            case {"method": str()} | {"result": _} | {"error": _}:
                pass
            case _:
                _send(None, error=ProtocolError(INVALID_REQUEST, "this is not a request").body)
        return None

    async def finish(self) -> None:
        await asyncio.sleep(0)  # The last lines' tasks have yet to start.
        if calls := list(self._calls.values()):
            await asyncio.wait(calls, timeout=self.GRACE_SECONDS)
        for call in calls:
            call.cancel()

    async def _answer(self, number: str | int, method: str, params: object) -> None:
        if task := asyncio.current_task():
            self._calls[number] = task
        try:
            reply = {"result": await self._result(method, params)}
        except ProtocolError as error:
            reply = {"error": error.body}
        except Exception as error:  # One call's fault must not end the agent's connection.
            reply = {"error": ProtocolError(INTERNAL_ERROR, type(error).__name__).body}
        self._calls.pop(number, None)
        if number not in self._abandoned:
            _send(number, **reply)
        self._abandoned.discard(number)

    async def _result(self, method: str, params: object) -> Json:
        if not isinstance(params, dict) or not isinstance(meta := params.get("_meta") or {}, dict):
            raise ProtocolError(INVALID_PARAMS, "params and its _meta must be objects")
        asked = meta.get(f"{META}protocolVersion")
        if asked is None or method == "initialize":
            return await self._run(method, params)
        if asked not in STATELESS_VERSIONS:
            message = "Unsupported protocol version"
            raise ProtocolError(
                UNSUPPORTED_VERSION, message, supported=STATELESS_VERSIONS, requested=asked
            )
        envelope: Json = {"resultType": "complete", "_meta": {f"{META}serverInfo": self._info}}
        if method != "tools/call":
            envelope |= {"cacheScope": "private", "ttlMs": 0}
        return await self._run(method, params) | envelope

    async def _run(self, method: str, params: Json) -> Json:
        about = {"capabilities": {"tools": {"listChanged": False}}, "instructions": INSTRUCTIONS}
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                agreed = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
                return about | {"protocolVersion": agreed, "serverInfo": self._info}
            case "server/discover":
                return about | {"supportedVersions": STATELESS_VERSIONS}
            case "ping":
                return {}
            case "tools/list":
                return {"tools": describe_tools()}
            case "tools/call":
                return await self._tools.run(str(params.get("name")), params.get("arguments"))
        if method in _EMPTY_LISTS:
            return {_EMPTY_LISTS[method]: []}
        raise ProtocolError(METHOD_NOT_FOUND, "Method not found")


def _send(number: str | int | None, **reply: object) -> None:
    with suppress(BrokenPipeError):  # The client has gone, so the input is about to end.
        print(json.dumps({"jsonrpc": "2.0", "id": number, **reply}), flush=True)


def _read_lines() -> asyncio.Queue[bytes]:
    """Queue the lines of standard input, then an empty one. It may be a file, so a thread reads."""
    lines, loop = asyncio.Queue[bytes](), asyncio.get_running_loop()

    def read() -> None:
        # Not through `sys.stdin`, whose lock this thread would still hold as Python exits.
        with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    return lines
