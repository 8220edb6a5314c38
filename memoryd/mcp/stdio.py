"""MCP over stdio. It connects anew for each call, so between calls it holds no lock."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from memoryd.client.connection import Connection
from memoryd.config.log import configure_command_logging
from memoryd.mcp.tools import build_server
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.requests import ProjectRef

Connect = Callable[..., AbstractAsyncContextManager[Connection]]


async def serve(connect: Connect, project: Callable[[], ProjectRef]) -> None:
    running: set[asyncio.Task[Any]] = set()

    async def call(operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        async def once() -> ReplyT:
            async with connect(writes=operation.writes) as connection:
                return await connection.call(operation, request)

        # The SDK cancels every await of an abandoned call, even those that close the store.
        task = asyncio.create_task(once())
        running.add(task)
        task.add_done_callback(running.discard)
        return await asyncio.shield(task)

    configure_command_logging()
    await build_server(call, lambda _: project()).run_stdio_async()
