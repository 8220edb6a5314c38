import json
import sys
from pathlib import Path

from memoryd.connect.programs import Programs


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
    assert "memoryd run" in said
    assert "4100" not in cli("export").stdout
    said = cli("connect", "claude-code", "--import").stdout
    assert "already connected" in said
    assert "1 turn stored" in said


def test_the_round_trip_reaches_a_daemon_and_stores_nothing(cli, daemon):
    before = cli("export").stdout
    said = cli("connect", "codex", "--yes").stdout
    assert "The hook reaches the daemon" in said
    assert "/hooks" in said
    assert "memoryd run" not in said
    assert cli("export").stdout == before


def test_the_round_trip_fails_for_broken_commands():
    broken = [sys.executable, "-c", "raise SystemExit('no such module')"]
    programs = Programs(broken, {}, broken)
    assert "no such module" in programs.server_problem()
    assert "did not run" in programs.hook_problem(to_daemon=False)
