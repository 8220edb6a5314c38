"""What a release's user docs show keeps working. Each release's file here lists it."""

import asyncio
import dataclasses
import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import aiomqtt
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.core import TyperArgument, TyperGroup
from typer.main import get_group

import memoryd
from memoryd.cli.app import app
from memoryd.mcp.tools import describe_tools
from memoryd.schemas.events import Event
from memoryd.schemas.settings import Settings
from tests.support import Daemon, wait_until
from tests.support.broker import Broker

RELEASES = [tomllib.loads(file.read_text()) for file in Path(__file__).parent.glob("*.toml")]
HOOK = Path(sys.executable).with_name("memoryd-hook")


def examples(kind):
    return [example for release in RELEASES for example in release[kind]]


def shown(section):
    """Each name in that section, with the words that follow it."""
    found = [(name, words.split()) for each in RELEASES for name, words in each[section].items()]
    assert found
    return found


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


def find_command(words):
    """The command that the words begin with, and the rest of them."""
    command, rest = get_group(app), list(words)
    while isinstance(command, TyperGroup) and rest and rest[0] in command.commands:
        command = command.commands[rest.pop(0)]
    return command, rest


def assert_offers(parameter, choices, place):
    offered = parameter.type_descriptor.choices
    if offered and "|" in choices:
        assert set(choices.strip("[]").split("|")) <= set(offered), place


def test_commands_keep_their_arguments_and_options():
    for name, words in shown("commands"):
        command, rest = find_command(name.split())
        assert not rest, name
        assert not isinstance(command, TyperGroup) or command.invoke_without_command, name
        arguments = [each for each in command.params if isinstance(each, TyperArgument)]
        options = {s: each for each in command.params for s in each.opts + each.secondary_opts}
        for word in words:
            place = f"memoryd {name} {word}"
            if word.startswith("-"):
                spelling, takes_value, choices = word.partition("=")
                assert spelling in options, place
                assert options[spelling].is_flag != bool(takes_value), place
                assert_offers(options[spelling], choices, place)
            else:
                assert arguments, place
                argument = arguments.pop(0)
                assert not (word.startswith("[") and argument.required), place
                assert argument.nargs == -1 or not word.endswith("..."), place
                assert_offers(argument, word, place)
        assert not any(argument.required for argument in arguments), name


def test_examples_of_commands_are_still_understood():
    for example in examples("command_examples"):
        command, rest = find_command(shlex.split(example))
        assert command.name in example.split(), example
        command.make_context(example, rest)


def test_settings_keep_their_names():
    sections = dict(Settings())
    for section, keys in shown("settings"):
        assert set(keys) <= dict(sections[section]).keys(), section


def test_examples_of_settings_are_still_valid():
    for example in examples("setting_examples"):
        Settings.model_validate(tomllib.loads(example))


def fields_of(schema, document):
    """An object's fields and the required ones. Of a list, those of its items."""
    schema = schema.get("items", schema)
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    return schema.get("properties", {}), set(schema.get("required", ()))


def assert_has_fields(schema, words, place, document=None, *, is_input):
    """Each word is a field, and an input needs no other. `a.b` is a field of `a`."""
    fields, required = fields_of(schema, document)
    own = {word for word in words if "." not in word}
    assert {word.rstrip("?") for word in own} <= fields.keys(), place
    assert not is_input or required <= own, place
    for outer in {word.partition(".")[0] for word in words if "." in word}:
        inner = [word.removeprefix(f"{outer}.") for word in words if word.startswith(f"{outer}.")]
        assert_has_fields(fields[outer], inner, place, document, is_input=is_input)


def test_routes_keep_their_fields(daemon):
    document = daemon.request("GET", "/openapi.json").json()

    def described(route):
        method, path = route.split()
        return document["paths"].get(path, {}).get(method.lower())

    for route, words in shown("requests"):
        if not (operation := described(route)):
            assert (daemon.request(*route.split()).status, words) == (200, []), route
        elif "requestBody" in operation or words:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            assert_has_fields(schema, words, route, document, is_input=True)
    for route, words in shown("replies"):
        schema = described(route)["responses"]["200"]["content"]["application/json"]["schema"]
        assert_has_fields(schema, words, route, document, is_input=False)
    assert daemon.request("GET", "/docs").status == 200


def test_mcp_tools_keep_their_arguments():
    tools = {tool["name"]: tool["inputSchema"] for tool in describe_tools()}
    for name, words in shown("tools"):
        assert_has_fields(tools[name], words, name, is_input=True)


def test_events_keep_their_fields():
    events = {event.name(): dataclasses.fields(event) for event in Event.__subclasses__()}
    for name, words in shown("events"):
        assert set(words) <= {field.name for field in events[name]}, name


async def use_the_inbound_topics(broker):
    said = {"project": "shop", "session": "a", "source_id": "1", "role": "user", "text": "Hello."}
    bodies = {"remember": {"project": "shop", "text": "We use euros."}, "turns": {"turns": [said]}}
    awaited = {"memoryd/status", "memoryd/events/memory_stored", "memoryd/events/turns_stored"}
    async with asyncio.timeout(60), aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("memoryd/#", 1)
        for inbox, body in bodies.items():
            await client.publish(f"memoryd/in/{inbox}", json.dumps(body), 1)
        while awaited:
            awaited.discard((await anext(client.messages)).topic.value)


def test_mqtt_topics_and_metrics_keep_their_names(broker, start_daemon):
    daemon = start_daemon(
        MEMORYD_MQTT__URL=broker.url,
        MEMORYD_MQTT__INBOUND="true",
        # A chat model has a metric of its own. Nothing here gives it any work.
        MEMORYD_LLM__URL=f"http://127.0.0.1:{broker.port}/v1",
        MEMORYD_LLM__MODEL="unused",
    )
    wait_until(lambda: daemon.api("status")["mqtt"]["connected"])
    asyncio.run(use_the_inbound_topics(broker))
    daemon.request("POST", "/api/recall", b"{}")  # A failure's labels show only after one.

    families = text_string_to_metric_families(daemon.request("GET", "/metrics").body.decode())
    labels = {
        sample.name.removesuffix("_count"): set(sample.labels)
        for family in families
        for sample in family.samples
    }
    for name, words in shown("metrics"):
        assert set(words) <= labels[name], name


def test_the_python_client_keeps_its_methods_and_options(daemon):
    memory = memoryd.Client("books", url=daemon.url, token=daemon.token)
    old = memory.remember("We deploy on Mondays.", reflection_kind="inherit", importance=0.9)
    new = memory.remember("We deploy on Tuesdays.", type="decision", replaces=old.id, pinned=True)
    found = memory.recall("when do we deploy?", limit=1, budget=100, everywhere=True)
    context = memory.context(session=None, budget=1000)

    assert [(hit.id, hit.text) for hit in found.hits] == [(new.id, "We deploy on Tuesdays.")]
    assert "Tuesdays" in context.text
    types = [memoryd.Remembered, memoryd.Recalled, memoryd.Hit, memoryd.ContextText]
    assert list(map(type, (new, found, found.hits[0], context))) == types
    with pytest.raises(memoryd.MemorydError):
        memory.remember("It replaces nothing.", replaces="m999")


@pytest.mark.parametrize("agent", ["", "claude-code", "codex", "gemini", "opencode", "pi"])
def test_the_hook_keeps_its_arguments(daemon, tmp_path, agent):
    rule = "Never push to main."
    daemon.api("memories", {"text": rule, "project": "global", "reflection_kind": "inherit"})
    event = {"hook_event_name": "SessionStart", "session_id": f"s-{agent}", "cwd": str(tmp_path)}

    printed = subprocess.check_output(
        [HOOK, *agent.split(), "--home", daemon.home],
        input=json.dumps(event),
        env={"HOME": str(tmp_path), "MEMORYD_HOOK_SECONDS": "9"},
        text=True,
    )

    assert rule in json.loads(printed)["hookSpecificOutput"]["additionalContext"]
