"""MCP over stdio: one JSON-RPC message on each line.

Agents do not wait long for a server, and the SDK takes many times longer to import than all the
rest. So this speaks the little of the protocol that a server of tools needs.
It connects anew for each call, so between calls it holds no lock.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, redirect_stdout, suppress
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TextIO

from memoryd.mcp.tools import INSTRUCTIONS, Tools, describe_tools
from memoryd.mcp.workspace import Workspace
from memoryd.schemas.errors import MemorydError

if TYPE_CHECKING:
    from pathlib import Path

    from memoryd.client.connection import Connection
    from memoryd.schemas.operations import Operation, ReplyT, RequestT
    from memoryd.schemas.requests import ProjectRef

    Connect = Callable[..., AbstractAsyncContextManager[Connection]]
    ProjectOf = Callable[[Path | None], ProjectRef]

Json = dict[str, Any]
RequestId = str | float

GRACE_SECONDS = 10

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
        self._body = {"code": code, "message": message} | ({"data": data} if data else {})

    def reply(self, request_id: RequestId | None) -> Json:
        return {"jsonrpc": "2.0", "id": request_id, "error": self._body}


async def serve(connect: Connect, project: ProjectOf) -> None:
    """Answer until the client closes standard input. `project` names a folder's project."""
    lines, wire = _read_lines(), sys.stdout
    server = _Server(connect, project, Workspace(partial(_send, wire=wire)))
    answering: set[asyncio.Task[None]] = set()

    async def answer(line: bytes) -> None:
        if reply := await server.receive(line):
            _send(reply, wire)

    with redirect_stdout(sys.stderr):  # What a library prints must not pass for a message.
        async with asyncio.TaskGroup() as tasks:
            while line := await lines.get():
                if line.strip():
                    answering.add(task := tasks.create_task(answer(line)))
                    task.add_done_callback(answering.discard)
            # A call under way may finish, but one that waits for a lock must not keep this alive.
            if answering:
                await asyncio.wait(answering, timeout=GRACE_SECONDS)
            for task in answering:
                task.cancel()


class _Server:
    def __init__(self, connect: Connect, project: ProjectOf, workspace: Workspace) -> None:
        self._connect = connect
        self._workspace = workspace
        self._project = project
        self._info = {"name": "memoryd", "version": version("memoryd")}
        # The ids of the requests under way, less those that the client has cancelled.
        self._awaited: set[RequestId] = set()

    async def receive(self, line: bytes) -> Json | list[Json] | None:
        """Return the reply to a line, if it has one."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return ProtocolError(PARSE_ERROR, "the line is not JSON").reply(None)
        if isinstance(message, list) and message:  # A batch, which 2025-03-26 requires.
            return [reply for each in message if (reply := await self._handle(each))]
        return await self._handle(message)

    async def _handle(self, message: object) -> Json | None:
        invalid = ProtocolError(INVALID_REQUEST, "a request needs an id and a method")
        match message:
            case {"id": str() | int() | float() as request_id, "method": str(method), **rest}:
                return await self._answer(request_id, method, rest.get("params") or {})
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as n}}:
                self._awaited.discard(n)
                return None
            case {"result": result, **rest} | {"error": result, **rest}:
                self._workspace.answer(str(rest.get("id")), result)
                return None
            case {"method": str()}:
                return None
            case {"id": str() | int() | float() as request_id}:
                return invalid.reply(request_id)
        return invalid.reply(None)

    async def _answer(self, request_id: RequestId, method: str, params: object) -> Json | None:
        self._awaited.add(request_id)
        folder = await self._workspace.folder() if method == "tools/call" else None
        tools = Tools(partial(self._call, request_id), partial(self._project, folder))
        try:
            result = await self._result(method, params, tools)
            reply = {"jsonrpc": "2.0", "id": request_id, "result": result}
        except ProtocolError as error:
            reply = error.reply(request_id)
        except Exception as error:  # One call's fault must not end the agent's connection.
            cause = f"unexpected {type(error).__name__}: {error}"
            reply = ProtocolError(INTERNAL_ERROR, cause).reply(request_id)
        if request_id not in self._awaited:
            return None
        self._awaited.remove(request_id)
        return reply

    async def _call(
        self, request_id: RequestId, operation: Operation[RequestT, ReplyT], request: RequestT
    ) -> ReplyT:
        """A cancelled call stops only here, so that it always closes the store in good order."""
        async with self._connect(writes=operation.writes) as connection:
            if request_id in self._awaited:
                return await connection.call(operation, request)
        raise MemorydError("the client cancelled the call")

    async def _result(self, method: str, params: object, tools: Tools) -> Json:
        if not isinstance(params, dict) or not isinstance(meta := params.get("_meta") or {}, dict):
            raise ProtocolError(INVALID_PARAMS, "params and its _meta must be objects")
        asked = meta.get(f"{META}protocolVersion")
        if asked is None or method == "initialize":
            return await self._run(method, params, tools)
        if asked not in STATELESS_VERSIONS:
            message = "Unsupported protocol version"
            raise ProtocolError(
                UNSUPPORTED_VERSION, message, supported=STATELESS_VERSIONS, requested=asked
            )
        envelope: Json = {"resultType": "complete", "_meta": {f"{META}serverInfo": self._info}}
        if method != "tools/call":
            envelope |= {"cacheScope": "private", "ttlMs": 0}
        return await self._run(method, params, tools) | envelope

    async def _run(self, method: str, params: Json, tools: Tools) -> Json:
        about = {"capabilities": {"tools": {"listChanged": False}}, "instructions": INSTRUCTIONS}
        match method:
            case "initialize":
                self._workspace.greet(params.get("capabilities"))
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
                return await tools.run(str(params.get("name")), params.get("arguments"))
        if method in _EMPTY_LISTS:
            return {_EMPTY_LISTS[method]: []}
        raise ProtocolError(METHOD_NOT_FOUND, "Method not found")


def _send(reply: Json | list[Json], wire: TextIO) -> None:
    try:
        print(json.dumps(reply), file=wire, flush=True)
    except BrokenPipeError:
        # The client has gone. What is still buffered would fail again, noisily, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), wire.fileno())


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
