"""What connecting and disconnecting do to files, as people really keep them."""

import json
import os
import shlex
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryd.agents import CONNECTABLE
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.connect import setup
from memoryd.connect.agents import load_connector
from memoryd.connect.edits import Edit
from memoryd.connect.files import SettingsFile
from memoryd.connect.plan import apply_rewrites, plan
from memoryd.schemas.errors import InvalidInputError
from memoryd.text import jsonc

CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"
OPENCODE = ".config/opencode/opencode.jsonc"
THEIR_HOOK = {"type": "command", "command": "say done"}
SAMPLES = [
    ("claude-code", CLAUDE, json.dumps({"hooks": {"Stop": [{"hooks": [THEIR_HOOK]}]}}, indent=4)),
    ("claude-code", ".claude.json", '{"name":"Zoë","mcpServers":{"other":{"command":"x"}}}'),
    ("opencode", OPENCODE, '// Mine\n{\n\t"url": "a//b", /* } */\n\t"mcp": {\n\t},\n}\n'),
    ("opencode", OPENCODE, '{\n  "theme": "dark" // for the night\n}\n'),
    ("gemini", ".gemini/settings.json", '{\n  // Mine\n  "ui": {"theme": "dark"}\n}\n'),
    ("cursor", ".cursor/hooks.json", '{"version": 1, "hooks": {"stop": [{"command": "x"}]}}\n'),
    ("copilot", ".copilot/mcp-config.json", '{\n  "mcpServers": {"a": {"command": "a"}}\n}\n'),
    ("pi", ".pi/agent/mcp.json", '{\n  "mcpServers": {\n    "memoryd": {"url": "old"}\n  }\n}\n'),
    ("codex", CODEX, '# Mine\nmodel = "x"  # quick\n\n[mcp_servers.a]\ncommand = "a"\n\n[tui]\n'),
    ("codex", CODEX, "[mcp_servers.a]\nx = 1\n\n# Looks\n[tui]\ny = 2\n\n[mcp_servers.b]\nx = 1"),
    ("codex", CODEX, 'mcp_servers = { a = { command = "a" } }\n'),
    ("codex", CODEX, 'mcp_servers.a.command = "a"\nmodel = "x"\n'),
]


def connect(name, **choices):
    apply_rewrites(Home.locate(), setup.plan_connect(load_connector(name), os.environ, **choices))


def disconnect(name):
    apply_rewrites(Home.locate(), setup.plan_disconnect(load_connector(name), os.environ))


def save(name, text, encoding="utf-8"):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode(encoding))
    return file


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("saved_as", [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
@pytest.mark.parametrize(("agent", "name", "text"), SAMPLES)
def test_twice_changes_nothing_and_the_bytes_come_back(sandbox, agent, name, text, saved_as):
    newline, encoding = saved_as
    file = save(name, text.replace("\n", newline), encoding)
    before = files(sandbox)
    assert setup.problems(load_connector(agent), os.environ)
    connect(agent, allow_tools=True)
    once = files(sandbox)
    assert setup.problems(load_connector(agent), os.environ) == []
    assert setup.connected(os.environ) == {agent}
    assert once[file].startswith("".encode(encoding))
    if "\n" in text:
        assert "\n" not in once[file].decode(encoding).replace(newline, "")
    if "memoryd" not in text:
        written = iter(SettingsFile.read(file).text)
        assert all(character in written for character in text), "only insertions"
    connect(agent)
    assert files(sandbox) == once
    disconnect(agent)
    assert files(sandbox) == before


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_an_edited_file_keeps_its_byte_order_and_its_mark(tmp_path, encoding, mark):
    file = tmp_path / "settings.json"
    file.write_bytes(f'{mark}{{"name": "Zoë"}}'.encode(encoding))
    read = SettingsFile.read(file)
    assert read.settings() == {"name": "Zoë"}
    read.replace('{"name": "备份"}')
    assert file.read_bytes() == f'{mark}{{"name": "备份"}}'.encode(encoding)


@pytest.mark.parametrize(("agent", "name", "text"), SAMPLES)
def test_a_file_edited_since_loses_only_what_is_ours(agent, name, text):
    file = save(name, text)
    before = SettingsFile.read(file).settings()
    connect(agent, allow_tools=True)
    assert SettingsFile.read(file).settings().keys() >= before.keys()
    remark = "# Later\n" if name == CODEX else "// Later\n"
    file.write_text(remark + file.read_text())
    disconnect(agent)
    assert SettingsFile.read(file).settings() == before
    if "memoryd" not in text:
        assert "".join(file.read_text().split()) == "".join((remark + text).split())


@pytest.mark.parametrize(
    ("agent", "name"), [("claude-code", CLAUDE), ("codex", ".codex/hooks.json")]
)
def test_an_older_connection_is_reported_and_upgraded(sandbox, agent, name):
    newer = ("SubagentStart", "PreToolUse", "PostCompact")
    changes = [
        change
        for rewrite in setup.plan_connect(load_connector(agent), os.environ)
        for change in rewrite.receipt.changes[agent]
    ]
    older = [change.edit for change in changes if change.edit.path[-1] not in newer]
    apply_rewrites(Home.locate(), plan(Home.locate(), agent, older))
    file = Path.home() / name
    before = json.loads(file.read_text())["hooks"]
    assert setup.problems(load_connector(agent), os.environ) == [
        f"missing or out of date in {file}: {', '.join(f'hooks.{event}' for event in newer)}"
    ]
    connect(agent)
    after = json.loads(file.read_text())["hooks"]
    assert {event: after[event] for event in after if event not in newer} == before
    assert after["PreToolUse"][0]["matcher"]
    assert setup.problems(load_connector(agent), os.environ) == []
    disconnect(agent)
    assert files(sandbox) == {}


def test_a_comment_below_our_table_stays():
    connect("codex")
    file = Path.home() / CODEX
    theirs = "# About the looks\n[tui]\ntheme = 1\n"
    file.write_text(f"{file.read_text()}\n{theirs}")
    disconnect("codex")
    assert file.read_text().strip() == theirs.strip()


def test_a_hook_added_to_our_group_stays():
    connect("claude-code")
    file = Path.home() / CLAUDE
    found = json.loads(file.read_text())
    found["hooks"]["Stop"][0]["hooks"].append(THEIR_HOOK)
    found["hooks"]["PreCompact"][0]["hooks"][0]["timeout"] = 99
    file.write_text(json.dumps(found))
    connect("claude-code")
    assert json.loads(file.read_text()) == found
    disconnect("claude-code")
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [THEIR_HOOK]}]}}


def test_agents_share_our_settings_and_leave_in_any_order(sandbox):
    for agent in CONNECTABLE:
        connect(agent)
    for left, agent in enumerate(CONNECTABLE):
        wanted = [str(setup.transcripts(a, os.environ)) for a in map(load_connector, CONNECTABLE)][
            left:
        ]
        assert list(load_settings(Home.locate()).capture.folders) == wanted
        disconnect(agent)
    assert files(sandbox) == {}


def test_a_link_and_a_mode_are_kept():
    target = save("dotfiles/codex.toml", 'model = "x"\n')
    target.chmod(0o640)
    link = Path.home() / CODEX
    link.parent.mkdir()
    link.symlink_to(target)
    connect("codex")
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert tomllib.loads(target.read_text())["mcp_servers"]["memoryd"]["args"] == ["mcp"]


@pytest.mark.parametrize(
    "text", ['{"a": 1', "[]", '{"hooks": 3}', '{"hooks": {"Stop": {}}}', "{} x", "[" * 5000, "/*"]
)
def test_a_bad_file_is_refused_and_nothing_changes(sandbox, text):
    save(CLAUDE, text)
    before = files(sandbox)
    with pytest.raises(InvalidInputError, match=r"settings\.json.*nothing was changed"):
        connect("claude-code")
    assert files(sandbox) == before


@pytest.mark.parametrize(
    ("agent", "variable", "names"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", {"settings.json", ".claude.json"}),
        ("codex", "CODEX_HOME", {"config.toml", "hooks.json"}),
        ("opencode", "XDG_CONFIG_HOME", {"opencode/opencode.json", "opencode/plugins/memoryd.js"}),
        ("pi", "PI_CODING_AGENT_DIR", {"mcp.json", "extensions/memoryd.js"}),
        ("gemini", "GEMINI_CLI_HOME", {".gemini/settings.json"}),
    ],
)
def test_a_moved_folder_is_honoured(tmp_path, agent, variable, names):
    os.environ[variable] = str(tmp_path)
    connect(agent)
    assert set(files(tmp_path)) == {tmp_path / name for name in names}
    assert files(Path.home()) == {}


def test_an_awkward_home_reaches_the_hook_and_the_server(tmp_path):
    home = os.environ["MEMORYD_HOME"] = str(tmp_path / 'Zoë\'s "$home"')
    connect("codex")
    hooks = json.loads((Path.home() / ".codex/hooks.json").read_text())["hooks"]
    assert shlex.split(hooks["Stop"][0]["hooks"][0]["command"])[1:] == ["codex", "--home", home]
    server = tomllib.loads((Path.home() / CODEX).read_text())["mcp_servers"]["memoryd"]
    assert server["env"] == {"MEMORYD_HOME": home}


@pytest.mark.parametrize("again", [False, True])
def test_disconnecting_needs_no_receipt(again):
    file = save(CLAUDE, '{"model": "x"}')
    connect("claude-code")
    (Home.locate().folder / "connections.json").unlink()
    if again:
        connect("claude-code")
    disconnect("claude-code")
    assert json.loads(file.read_text()) == {"model": "x"}


@pytest.mark.parametrize(("now", "expected"), [("ours", "theirs"), ("newer", "newer")])
def test_a_replaced_value_comes_back_unless_the_user_chose_another(now, expected):
    file, home = save("a.json", '{"url": "theirs"}'), Home.locate()
    for value in ("first", "ours"):
        apply_rewrites(home, plan(home, "a", [Edit(file=file, path=("url",), value=value)]))
    assert json.loads(file.read_text()) == {"url": "ours"}
    file.write_text(json.dumps({"url": now, "more": 1}))
    apply_rewrites(home, plan(home, "a", []))
    assert json.loads(file.read_text()) == {"url": expected, "more": 1}


@pytest.mark.parametrize("agent", CONNECTABLE)
def test_connecting_from_another_home_leaves_one_set(agent, tmp_path):
    def written():
        return b"".join(files(Path.home()).values())

    os.environ["MEMORYD_HOME"] = str(tmp_path / "Zoë's first")
    connect(agent)
    hooks = written().count(b"memoryd-hook")
    os.environ["MEMORYD_HOME"] = str(tmp_path / "second")
    connect(agent)
    assert written().count(b"memoryd-hook") == hooks
    assert b"s first" not in written()
    disconnect(agent)
    assert b"memoryd" not in written()


def test_a_second_set_of_hooks_is_reported_and_removed_but_not_the_user_s_own_use():
    connect("claude-code")
    file = Path.home() / CLAUDE
    found = json.loads(file.read_text())
    found["hooks"]["Stop"].append({"hooks": [{"command": "/old/memoryd-hook | tee log"}]})
    doubled = json.loads(json.dumps(found))
    doubled["hooks"]["Stop"][1]["hooks"].append({"command": "/old/memoryd-hook claude-code"})
    file.write_text(json.dumps(doubled))
    assert setup.problems(load_connector("claude-code"), os.environ)
    connect("claude-code")
    assert file.read_text().count("/old/") == file.read_text().count("tee log") == 1


@pytest.mark.parametrize(
    ("agent", "allowed"),
    [("claude-code", '"mcp__memoryd__{}"'), ("codex", "tools.{}]"), ("gemini", 'toolName = "{}"')],
)
def test_tools_are_allowed_from_consent_until_it_is_taken_back(sandbox, agent, allowed):
    def tools():
        text = b"".join(files(Path.home()).values()).decode()
        names = ("recall", "show", "note", "context", "remember", "forget", "confirm")
        return [name for name in names if allowed.format(name) in text]

    connect(agent)
    assert tools() == []
    for choice in True, None:
        connect(agent, allow_tools=choice)
        assert tools() == ["recall", "show", "note", "context"]
    connect(agent, allow_tools=False)
    assert tools() == []
    connect(agent, allow_tools=True)
    disconnect(agent)
    assert files(sandbox) == {}


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"/*,}\\é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab/"), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.text("ab/"), VALUES), VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_editing_json_text_agrees_with_editing_its_value(found, value, indent):
    text = json.dumps(found, indent=indent)
    for key in ("new", *found):
        assert json.loads(jsonc.put(text, [key], value)) == found | {key: value}
    for key in found:
        assert json.loads(jsonc.delete(text, [key])) == {k: found[k] for k in found if k != key}
