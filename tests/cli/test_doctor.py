import asyncio
import json
import os
import shutil
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from memoryd.cli.app import app
from memoryd.config.home import Home
from tests.support.service import run_sql, serve, work_log


@pytest.fixture(scope="module")
def sound_home(tmp_path_factory):
    async def fill(folder):
        async with serve(folder) as running:
            await running.add(*work_log(20))
            await running.remember("Prices are in euros.")
            await running.wait()
        return folder

    return asyncio.run(fill(tmp_path_factory.mktemp("sound") / "home"))


@pytest.fixture
def home(sound_home, monkeypatch):
    # Logging is set up for the whole process, which here is the tests' own.
    monkeypatch.setattr("memoryd.config.log.configure_command_logging", lambda: None)
    shutil.copytree(sound_home, Home.locate().folder)
    return Home.locate()


def problems(**env):
    """What doctor finds wrong and how to fix it, by check."""
    done = CliRunner().invoke(app, ["doctor", "--json"], env=env, catch_exceptions=False)
    report = json.loads(done.stdout.splitlines()[-1])
    found = [each for each in report["findings"] if each["level"] == "problem"]
    assert (done.exit_code, report["ok"]) == ((1, False) if found else (0, True))
    advice = defaultdict(str)
    for each in found:
        advice[each["check"]] += f"{each['detail']}: {each['fix']}\n"
    return advice


def test_a_sound_home_has_no_problem_and_is_not_changed(home):
    before = home.database.read_bytes()
    assert problems() == {}
    assert home.database.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "check", "fix"),
    [
        ("DELETE FROM passage_terms WHERE rowid = 1", "indexes", "reindex"),
        ("DELETE FROM passage_terms_data WHERE id > 10", "indexes", "reindex"),
        ("UPDATE vectors SET vector = x'00' WHERE passage_id = 1", "indexes", "reindex"),
        ("UPDATE passages SET item_id = 999 WHERE id = 1", "indexes", "reindex"),
        ("DELETE FROM sessions", "store", "restore"),
    ],
)
def test_damaged_rows_are_found(home, script, check, fix):
    run_sql(home.database, script)
    [(found, advice)] = problems().items()
    assert found == check
    assert f"`memoryd {fix}`" in advice


@pytest.mark.parametrize("start", [0, 40_960])
def test_damaged_pages_are_found(home, start):
    with home.database.open("r+b") as file:
        file.seek(start)
        file.write(b"\xaa" * 8192)
    assert "`memoryd restore`" in problems()["store"]


def test_every_problem_is_told_at_once(home, monkeypatch):
    home.database.chmod(0o644)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    home.config_file.write_text('[mqtt]\nurl = "mqtt://u:p@127.0.0.1"\n')
    home.config_file.chmod(0o644)
    found = problems(MEMORYD_EMBEDDING__MODEL=str(home.folder / "gone"))
    assert f"chmod 600 {home.database}" in found["permissions"]
    assert f"chmod 600 {home.config_file}" in found["permissions"]
    assert "0 MiB free" in found["disk"]
    assert "there is no folder" in found["model"]


def test_bad_settings_are_a_finding(home):
    home.config_file.write_text("[server]\nprot = 1\n")
    assert "did you mean server.port" in problems()["settings"]


def test_beside_a_daemon_it_finds_an_agent_that_came_loose(home, daemon, monkeypatch):
    # Starting the MCP server is slow, and the tests of `connect` cover it. The hook is run.
    monkeypatch.setattr("memoryd.connect.programs.Programs.server_problem", lambda _: None)
    assert CliRunner().invoke(app, ["connect", "claude-code", "--yes"]).exit_code == 0
    said = CliRunner().invoke(app, ["doctor"]).stdout
    assert "ok      daemon" in said
    assert "ok      agents: Claude Code is connected" in said
    Path(os.environ["HOME"], ".claude", "settings.json").write_text("{}")
    assert "`memoryd connect claude-code`" in problems()["agents"]
