"""The OpenAPI schema, and a page made from it that loads nothing from anywhere."""

import json
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic.json_schema import models_json_schema

from memoryd.schemas import operations
from memoryd.schemas.operations import Operation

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
