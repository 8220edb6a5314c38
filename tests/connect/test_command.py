import json
import os
import subprocess
import sys
from pathlib import Path

from memoryd.connect.programs import Programs
from memoryd.remote import FILE_VARIABLE, address


def save_session():
    file = Path.home() / ".claude/projects/shop/one.jsonl"
    file.parent.mkdir(parents=True)
    line = {
        "type": "user",
        "sessionId": "one",
        "uuid": "1",
        "cwd": "/shop",
        "timestamp": "2025-01-01T00:00:00Z",
        "message": {"role": "user", "content": "The till runs on port 4100."},
    }
    file.write_text(json.dumps(line) + "\n")


def test_a_dry_run_shows_the_diff_and_writes_nothing(cli, sandbox):
    assert "+[mcp_servers.memoryd]" in cli("connect", "codex", "--dry-run").stdout
    assert not [file for file in sandbox.rglob("*") if file.is_file()]
    assert "not connected" in cli("disconnect", "codex").stdout


def test_without_a_terminal_history_is_imported_only_on_request(cli):
    save_session()
    said = cli("connect", "claude-code", stdin="y\n").stdout
    assert "The MCP server answers" in said
    assert "Start the daemon with `memoryd service install` or `memoryd run`" in said
    assert "4100" not in cli("export").stdout
    said = cli("connect", "claude-code", "--import").stdout
    assert "already connected" in said
    assert "1 turn stored" in said


def test_the_round_trip_reaches_a_daemon_and_stores_nothing(cli, daemon):
    before = cli("export").stdout
    said = cli("connect", "codex", "--yes").stdout
    assert "The hook reaches the daemon" in said
    assert "/hooks" in said
    assert "Start the daemon" not in said
    assert cli("export").stdout == before


def test_tools_are_allowed_only_on_request(cli):
    settings = Path.home() / ".claude/settings.json"
    assert "--allow-tools" in cli("connect", "claude-code", "--yes").stdout
    assert "permissions" not in settings.read_text()
    cli("connect", "claude-code", "--allow-tools")
    assert "mcp__memoryd__recall" in json.loads(settings.read_text())["permissions"]["allow"]


def test_a_remote_daemon_is_reached_though_the_agent_passes_no_variable_on(cli, daemon, tmp_path):
    daemon.api("memories", {"project": "shop", "text": "The till runs on port 4100."})
    home = {"MEMORYD_HOME": str(tmp_path / "laptop")}
    named = home | {"MEMORYD_URL": daemon.url, "MEMORYD_TOKEN": daemon.token}
    assert daemon.token not in cli("connect", "gemini", "--dry-run", **named).stdout
    said = cli("connect", "gemini", "--yes", **named).stdout
    assert f"uses the daemon at {daemon.url}" in said
    assert "Start the daemon" not in said
    text = (Path.home() / ".gemini/settings.json").read_text()
    assert daemon.token not in text
    assert (tmp_path / "laptop/remote-gemini.json").stat().st_mode & 0o777 == 0o600

    settings = json.loads(text)
    server = settings["mcpServers"]["memoryd"]
    assert "4100" in cli("recall", "till", "--project", "shop", **server["env"]).stdout
    event = {
        "hook_event_name": "BeforeAgent",
        "session_id": "s",
        "cwd": "/shop",
        "prompt": "Oil it",
    }
    hook = settings["hooks"]["BeforeAgent"][0]["hooks"][0]["command"]
    env = {"PATH": os.environ["PATH"], "MEMORYD_HOOK_SECONDS": "9"}
    subprocess.run(hook, shell=True, input=json.dumps(event).encode(), env=env, check=True)
    assert "Oil it" in cli("export").stdout
    # The saved token goes to no other daemon.
    assert address({"MEMORYD_URL": "http://other"}, server["env"][FILE_VARIABLE])[1] == ""

    cli("disconnect", "gemini", **home)
    assert not (tmp_path / "laptop/remote-gemini.json").exists()


def test_the_round_trip_fails_for_broken_commands():
    broken = [sys.executable, "-c", "raise SystemExit('no such module')"]
    programs = Programs(broken, {}, broken)
    assert "no such module" in programs.server_problem()
    assert "did not run" in programs.hook_problem(to_daemon=False)
