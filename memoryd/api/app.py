"""The HTTP API: one route for each operation of the service."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Route

from memoryd.api.guard import ErrorReply, Guard, handle_error
from memoryd.api.metrics import Metrics
from memoryd.api.openapi import add_openapi_routes, request_body
from memoryd.dashboard.signin import same_secret
from memoryd.dashboard.site import Dashboard
from memoryd.gateway.app import Gateway
from memoryd.gateway.routes import PREFIX
from memoryd.mcp.http import McpEndpoint
from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.operations import Operation, RequestT
from memoryd.schemas.settings import Limits
from memoryd.service.grants import OWNER, Grant
from memoryd.service.runtime import Runtime
from memoryd.service.table import FUNCTIONS, Caller
from memoryd.service.tokens import grant_for
from memoryd.service.validation import parse_body

# A larger body is parsed in a thread, so that other requests are answered meanwhile.
INLINE_BYTES = 64 * 1024
# All that a node answers when it runs only workers.
ABOUT_WORKERS = {"status", "pause", "resume", "retry", "wait"}


def create_app(runtime: Runtime, token: Callable[[], str]) -> FastAPI:
    gateway, limits = Gateway(runtime), runtime.settings.limits

    async def admit(secret: str) -> Grant | None:
        return OWNER if same_secret(secret, token()) else await grant_for(runtime, secret)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await gateway.close()

    app = FastAPI(
        lifespan=lifespan,
        title="memoryd",
        version=version("memoryd"),
        openapi_url=None,  # FastAPI's own pages load scripts from a CDN.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((MemorydError, HTTPException, Exception), handle_error),
    )
    app.add_middleware(
        Guard,
        admit=admit,
        request_bytes=limits.request_bytes,
        public_url=runtime.settings.server.public_url,
    )
    app.add_api_route("/health", health, operation_id="health", openapi_extra={"security": []})
    metrics = Metrics(runtime)
    app.router.routes.append(Route("/metrics", metrics.scrape))
    for operation in FUNCTIONS:
        _add_operation(app, runtime, operation, limits, metrics)
    if runtime.settings.server.only != "workers":
        mcp = McpEndpoint(runtime, limits.request_bytes)
        app.router.routes.append(Route("/mcp", mcp))
        app.router.routes.append(Mount(PREFIX, gateway))
        app.router.routes.extend(Dashboard(runtime, admit).routes())
    add_openapi_routes(app)
    return app


async def health() -> dict[str, str]:
    """Answers while the daemon serves. The only route that needs no token."""
    return {"status": "ok"}


def _add_operation(
    app: FastAPI, runtime: Runtime, operation: Operation[Any, Any], limits: Limits, metrics: Metrics
) -> None:
    async def endpoint(http: Request) -> Response:
        if runtime.settings.server.only == "workers" and operation.name not in ABOUT_WORKERS:
            raise InvalidInputError("this node runs only workers: ask one that serves the API")
        with metrics.measuring(operation.name):
            reply = await Caller(runtime, http.auth).call(
                operation, await _read(http, operation.request, limits)
            )
        return Response(reply.model_dump_json(), media_type="application/json")

    app.add_api_route(
        operation.path,
        endpoint,
        methods=[operation.method],
        name=operation.name,
        operation_id=operation.name,
        description=getdoc(FUNCTIONS[operation]),
        response_model=operation.reply,
        responses={"default": {"model": ErrorReply, "description": "A failure"}},
        openapi_extra=request_body(operation),
    )


async def _read(http: Request, kind: type[RequestT], limits: Limits) -> RequestT:
    try:
        body = await http.body()
    except ClientDisconnect as error:
        raise InvalidInputError("the client left before sending the whole body") from error
    if len(body) <= INLINE_BYTES:
        return parse_body(body, kind, limits)
    return await asyncio.to_thread(parse_body, body, kind, limits)
