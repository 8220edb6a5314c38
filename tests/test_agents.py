import re
import subprocess
import sys

import pytest

from memoryd.agents import AGENTS, CONNECTABLE, tool_named
from memoryd.capture.formats import usual_folders
from memoryd.connect.agents import load_connector

TOOLS = [(agent, name, tool) for agent in AGENTS.values() for name, tool in agent.tools.items()]


def test_the_records_import_nothing_slow():
    code = "import os, sys; old = set(sys.modules); import memoryd.agents; "
    code += "print(*set(sys.modules) - old)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert set(imported) == {"memoryd", "memoryd.agents"}


@pytest.mark.parametrize("name", CONNECTABLE)
def test_an_agent_that_can_be_connected_has_a_connector_and_a_reader(name):
    assert load_connector(name).agent is AGENTS[name]
    assert name in usual_folders({"HOME": "/h"})


def test_a_tool_is_read_alike_whether_or_not_its_agent_is_known():
    for agent, name, tool in TOOLS:
        anyones = tool_named(name)

        assert tool_named(name, agent.name) is tool
        assert anyones.kind == tool.kind, name
        for part, names in tool.arguments.items():
            assert set(names) <= set(anyones.arguments[part]), name


def test_each_kind_of_tool_names_its_main_part():
    main = {"shell": "command", "edit": "path", "write": "path", "patch": "patch", "plan": "steps"}
    main |= {"ask": "question", "subagent": "prompt", "proposal": "text"}

    assert not [n for _, n, t in TOOLS if t.kind in main and main[t.kind] not in t.arguments]


@pytest.mark.parametrize("agent", [None, "specstory", "gemini"])
@pytest.mark.parametrize("argument", ["old_string", "oldString", "oldText", "old_str"])
def test_a_name_that_agents_share_has_the_arguments_of_all(agent, argument):
    assert tool_named("EDIT", agent).value("old", {argument: "", "other": "x"}) == ""


def test_what_is_unknown_or_out_of_shape_reads_as_none():
    assert tool_named("mcp__files__edit") is None
    assert tool_named(None, "codex") is None
    assert tool_named("Bash").value("path", {"command": "ls"}) is None
    assert tool_named("Bash").value("command", "ls") is None


def test_hooks_fire_for_every_tool_that_changes_a_file():
    for agent, name, tool in TOOLS:
        if agent.events and tool.kind in ("edit", "write", "patch"):
            [event] = [event for event in agent.events if "PreToolUse" in event.means]

            assert re.fullmatch(event.matcher or ".*", name)
