"""Reads memoryd's public surface, and compares it with a release's.

A surface maps each name, such as `command recall --limit`, to facts about it: its types, its
choices, its position, and whether it is required. To record a release, run in its checkout:

    python -m tests.release.surface > tests/release/VERSION.txt
"""

import asyncio
import dataclasses
import hashlib
import inspect
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import aiomqtt
import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from typer.core import TyperArgument, TyperGroup
from typer.main import get_group

import memoryd
from memoryd.cli.app import app
from memoryd.schemas.events import Event
from memoryd.schemas.settings import Settings
from tests.support import Daemon, wait_until
from tests.support.broker import Broker

REQUIRED = "required"

# /openapi.json leaves these out, so each is asked for.
UNLISTED_ROUTES = ("GET /docs", "GET /metrics", "GET /ui", "POST /api/ui/code")

INBOUND = {
    "remember": {"project": "shop", "text": "Prices are in euros."},
    "turns": {
        "turns": [
            {"project": "shop", "session": "a", "source_id": "1", "role": "user", "text": "Hello."}
        ]
    },
}


def read(folder):
    """The surface of the memoryd that this Python imports. Its daemon lives in `folder`."""
    facts = [*_commands("command memoryd", get_group(app)), *_settings(), *_python()]
    facts += _migrations()
    with Broker(folder) as broker:
        settings = {
            "MEMORYD_MQTT__URL": broker.url,
            "MEMORYD_MQTT__INBOUND": "true",
            # A chat model has a metric of its own. Nothing here gives it any work.
            "MEMORYD_LLM__URL": f"http://127.0.0.1:{broker.port}/v1",
            "MEMORYD_LLM__MODEL": "unused",
        }
        with Daemon(folder, **settings) as daemon:
            facts += asyncio.run(_topics(daemon, broker))
            facts += asyncio.run(_tools(daemon))
            facts += [*_routes(daemon), *_metrics(daemon)]
    surface = defaultdict(set)
    for name, *about in facts:
        surface[name].update(about)
    return dict(surface)


def breaks(released, current):
    """What in `current` would stop a program that was written against `released`."""
    found = [f"{name} is gone" for name in released.keys() - current.keys()]
    for name, facts in current.items():
        before = released.get(name, set())
        found += [f"{name} has lost: {fact}" for fact in before - facts - {REQUIRED}]
        # A new route, command or optional object is free to require what it likes.
        if REQUIRED in facts - before and name.rpartition(" ")[0] in released:
            found.append(f"{name} is now required")
    return sorted(found)


def to_text(surface):
    lines = (f"{name}: {', '.join(sorted(facts))}" for name, facts in sorted(surface.items()))
    return "".join(line.removesuffix(": ") + "\n" for line in lines)


def from_text(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {name: set(facts.split(", ")) - {""} for name, _, facts in lines}


def _fields(name, schema, document, *, is_input, within=()):
    """The facts in a JSON schema. A list's items are named `[]`, and a mapping's values `*`."""

    def inner(name, schema, within=within):
        return _fields(name, schema, document, is_input=is_input, within=within)

    yield name, *_values(schema, is_input=is_input)
    if (reference := schema.get("$ref")) and reference not in within:
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        yield from inner(name, target, (*within, reference))
    for alternative in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from inner(name, alternative)
    for key, field in schema.get("properties", {}).items():
        yield from inner(f"{name} {key}", field)
    if is_input:
        yield from ((f"{name} {key}", REQUIRED) for key in schema.get("required", ()))
    for keyword, mark in (("items", "[]"), ("additionalProperties", "*")):
        if isinstance(schema.get(keyword), dict):
            yield from inner(f"{name} {mark}", schema[keyword])


def _values(schema, *, is_input):
    """A schema's type and choices. A reply that stops being null breaks no one."""
    if "type" in schema and (is_input or schema["type"] != "null"):
        yield schema["type"]
    yield from map(json.dumps, [schema["const"]] if "const" in schema else schema.get("enum", ()))


def _routes(daemon):
    document = daemon.request("GET", "/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            name = f"route {method.upper()} {path}"
            yield (name,)
            yield (f"{name} request",)
            bodies = {
                "request": operation.get("requestBody"),
                "reply": operation["responses"]["200"],
            }
            for side, body in bodies.items():
                for content in (body or {}).get("content", {}).values():
                    yield from _fields(
                        f"{name} {side}", content["schema"], document, is_input=side == "request"
                    )
    for route in UNLISTED_ROUTES:
        if daemon.request(*route.split()).status not in (404, 405):
            yield (f"route {route}",)


def _metrics(daemon):
    daemon.request("POST", "/api/recall", b"{}")  # A failure's labels show only after one.
    for family in text_string_to_metric_families(daemon.request("GET", "/metrics").body.decode()):
        for sample in family.samples:
            # The rest are prometheus_client's own, and vary with it and with the system.
            if sample.name.startswith("memoryd_") and not sample.name.endswith("_created"):
                yield f"metric {sample.name}", family.type, *(f"by {key}" for key in sample.labels)


async def _tools(daemon):
    headers = {"Authorization": f"Bearer {daemon.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        mcp.Client(streamable_http_client(f"{daemon.url}/mcp", http_client=http)) as client,
    ):
        tools = (await client.list_tools()).tools
    return [
        fact
        for tool in tools
        for fact in _fields(
            f"tool {tool.name}", tool.input_schema, tool.input_schema, is_input=True
        )
    ]


async def _topics(daemon, broker):
    """Uses each inbound topic, and listens until the event that it causes comes back.

    Some events take a long session or days of decay, so their list comes from the schemas.
    """
    events = {f"memoryd/events/{event.name()}": event for event in Event.__subclasses__()}
    facts = [
        (f"topic {topic}", *(field.name for field in dataclasses.fields(event)))
        for topic, event in events.items()
    ]
    wait_until(lambda: daemon.api("status")["mqtt"]["connected"])
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("memoryd/#", 1)
        for inbox, body in INBOUND.items():
            await client.publish(f"memoryd/in/{inbox}", json.dumps(body), 1)
        awaited = {"memoryd/status", "memoryd/events/memory_stored", "memoryd/events/turns_stored"}
        while awaited:
            try:
                message = await asyncio.wait_for(anext(client.messages), 60)
            except TimeoutError:
                raise AssertionError(f"nothing was published to {sorted(awaited)}") from None
            awaited.discard(message.topic.value)
            facts.append((f"topic {message.topic.value}",))
    return facts


def _commands(name, command):
    yield (name,)
    arguments = [each for each in command.params if isinstance(each, TyperArgument)]
    for parameter in command.params:
        facts = [json.dumps(choice) for choice in parameter.type_descriptor.choices or ()]
        facts += [REQUIRED] if parameter.required else []
        if parameter in arguments:
            facts += ["many"] if parameter.nargs == -1 else []
            yield f"{name} argument-{arguments.index(parameter) + 1}", *facts
        else:
            facts += ["flag" if parameter.is_flag else "value"]
            facts += ["many"] if parameter.multiple else []
            for spelling in parameter.opts + parameter.secondary_opts:
                yield f"{name} {spelling}", *facts
    if isinstance(command, TyperGroup):
        if command.invoke_without_command:
            yield name, "runs alone"
        for word, subcommand in command.commands.items():
            yield from _commands(f"{name} {word}", subcommand)
    else:
        yield name, "runs alone"


def _settings():
    schema = Settings.model_json_schema()
    return _fields("setting", schema, schema, is_input=True)


def _python():
    for export in memoryd.__all__:
        name, value = f"python memoryd.{export}", getattr(memoryd, export)
        yield (name,)
        if inspect.isclass(value) and issubclass(value, BaseModel):
            schema = value.model_json_schema(mode="serialization")
            yield from _fields(name, schema, schema, is_input=False)
    yield from _parameters("python memoryd.Client", memoryd.Client)
    for method, function in inspect.getmembers(memoryd.Client, inspect.isfunction):
        if not method.startswith("_"):
            yield from _parameters(f"python memoryd.Client.{method}", function)


def _parameters(name, function):
    yield (name,)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters, 1):
        kind, subject = parameter.kind, f"{name} {parameter.name}"
        if kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield subject, f"position {position}"
        if kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield subject, "keyword"
        is_variadic = kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_variadic:
            yield subject, REQUIRED


def _migrations():
    for file in Path(memoryd.__file__).parent.glob("store/*/migrations/*.sql"):
        digest = hashlib.sha256(file.read_text(encoding="utf-8").encode()).hexdigest()
        yield f"migration {file.parents[1].name} {file.name}", f"sha256 {digest}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(to_text(read(Path(scratch))), end="")
