"""Connecting Cursor and Copilot, and clients that have no connector."""

import json
import os
from pathlib import Path

import pytest

from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.connect import setup
from memoryd.connect.agents import load_connector
from memoryd.connect.plan import apply_rewrites
from memoryd.connect.programs import Programs
from tests.capture.test_cursor import editor
from tests.connect.test_settings import connect, disconnect, files, save


def test_a_hook_that_the_user_added_later_still_has_its_version():
    connect("cursor")
    file = Path.home() / ".cursor/hooks.json"
    settings = json.loads(file.read_text())
    settings["hooks"]["stop"].append({"command": "say done"})
    file.write_text(json.dumps(settings))
    disconnect("cursor")
    assert json.loads(file.read_text()) == {
        "version": 1,
        "hooks": {"stop": [{"command": "say done"}]},
    }


def test_cursors_allowlists_are_added_to_and_never_made(sandbox):
    listed = save(".cursor/cli-config.json", '{"permissions": {"allow": ["Shell(ls)"]}}')
    save(".cursor/permissions.json", '{"terminalAllowlist": ["git"]}')
    before = files(sandbox)
    plan = setup.plan_connect(load_connector("cursor"), os.environ, allow_tools=True)
    apply_rewrites(Home.locate(), plan)
    allowed = set(json.loads(listed.read_text())["permissions"]["allow"])
    assert allowed >= {"Shell(ls)", "Mcp(memoryd:recall)"}
    assert "Mcp(memoryd:forget)" not in allowed
    assert "memoryd" not in listed.with_name("permissions.json").read_text()
    disconnect("cursor")
    assert files(sandbox) == before


def test_vs_codes_chats_are_followed_where_it_is_installed(sandbox):
    chats = save(".config/Code/User/workspaceStorage/1f/workspace.json", "{}").parents[1]
    before = files(sandbox)
    connect("copilot")
    sessions = Path.home() / ".copilot/session-state"
    assert list(load_settings(Home.locate()).capture.folders) == [str(sessions), str(chats)]
    disconnect("copilot")
    assert files(sandbox) == before


def test_connecting_cursor_imports_its_database_and_reaches_the_daemon(cli, daemon):
    editor(Path.home())
    said = cli("connect", "cursor", "--yes").stdout
    assert "The hook reaches the daemon" in said
    assert "8 turns stored" in said
    daemon.stop()
    assert "no answer" in Programs.locate("cursor", os.environ).hook_problem(to_daemon=True)


@pytest.mark.parametrize(("name", "section"), [("cline", "mcpServers"), ("zed", "context_servers")])
def test_another_client_is_given_settings_to_paste(cli, sandbox, name, section):
    entry = json.loads(cli("connect", name).stdout)[section]["memoryd"]
    assert [entry["command"], *entry["args"]] == Programs.locate(name, os.environ).server
    assert 'Delete the entry "memoryd"' in cli("disconnect", name).stdout
    assert not files(sandbox)
