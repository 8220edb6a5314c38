"""The HTTP API: one route for each operation of the service, and its OpenAPI schema and page."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from functools import cache
from html import escape
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Route

from memoryd.api.guard import ErrorReply, Guard, handle_error
from memoryd.api.metrics import Metrics
from memoryd.dashboard.signin import same_secret
from memoryd.dashboard.site import Dashboard
from memoryd.gateway.app import Gateway
from memoryd.gateway.routes import PREFIX
from memoryd.mcp.http import McpEndpoint
from memoryd.schemas import operations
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

Schema = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"
POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>memoryd API</title>
<style>
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
  body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
  table { border-collapse: collapse; width: 100% }
  th, td { border-bottom: 1px solid #8884; padding: .3rem .6rem; text-align: left }
  :target { background: #fc04 }
</style>
<h1>memoryd API</h1>
<p>Send JSON, with <code>Authorization: Bearer TOKEN</code>. A failure is an
<a href="#ErrorReply">ErrorReply</a>. For tools, there is
<a href="openapi.json">openapi.json</a>.</p>
"""


def create_app(
    runtime: Runtime, token: Callable[[], str], connected: Callable[[], list[str]] = list
) -> FastAPI:
    """`connected` names the agents that are set up to use this home, for the dashboard."""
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
        token=token,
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
        app.router.routes.extend(Dashboard(runtime, admit, connected).routes())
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


def request_body(operation: Operation[Any, Any]) -> Schema:
    """Routes read their own bodies, within the limits, so FastAPI has to be told of them."""
    if operation.method == "GET":
        return {}
    schema = {"$ref": REFERENCE.format(model=operation.request.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def add_openapi_routes(app: FastAPI) -> None:
    @cache
    def schema() -> Schema:
        _, requests = models_json_schema(
            [(each.request, "validation") for each in operations.ALL if each.method == "POST"],
            ref_template=REFERENCE,
        )
        document = app.openapi()
        document["components"]["schemas"] |= requests["$defs"]
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"token": []}]}

    @app.get("/openapi.json", include_in_schema=False)
    def openapi() -> JSONResponse:
        return JSONResponse(schema())

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse("\n".join(_page(schema())), headers={"Content-Security-Policy": POLICY})


def _page(document: Schema) -> Iterator[str]:
    yield HEAD
    yield "<h2>Routes</h2><table><tr><th>Route<th>Body<th>Reply<th>Notes"
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            body, reply = _content(route.get("requestBody")), _content(route["responses"]["200"])
            yield f"<tr><td><code>{method.upper()}&nbsp;{escape(path)}</code><td>{body}<td>{reply}"
            yield f"<td>{escape(route.get('description', ''))}"
    yield "</table><h2>Shapes</h2>"
    for name, shape in sorted(document["components"]["schemas"].items()):
        yield f'<h3 id="{escape(name)}">{escape(name)}</h3>'
        yield f"<p>{escape(shape.get('description', ''))}</p>"
        yield "<table><tr><th>Field<th>Type<th>Default<th>Notes"
        for key, field in shape.get("properties", {}).items():
            required = key in shape.get("required", ())
            default = "required" if required else escape(json.dumps(field.get("default")))
            yield f"<tr><td><code>{escape(key)}</code><td>{_type(field)}<td>{default}"
            yield f"<td>{escape(field.get('description', ''))}"
        yield "</table>"


def _content(message: Schema | None) -> str:
    return _type(message["content"]["application/json"]["schema"]) if message else ""


def _type(schema: Schema) -> str:
    match schema:
        case {"$ref": reference}:
            name = escape(reference.rpartition("/")[2])
            return f'<a href="#{name}">{name}</a>'
        case {"anyOf": choices}:
            return " or ".join(map(_type, choices))
        case {"enum": values}:
            return ", ".join(f"<code>{escape(str(value))}</code>" for value in values)
        case {"items": items}:
            return f"list of {_type(items)}"
        case {"additionalProperties": dict(values)}:
            return f"map of {_type(values)}"
    return escape(schema.get("const") or schema.get("format") or schema.get("type", "any"))
