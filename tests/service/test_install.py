"""The units, and `memoryd service` against stand-ins for systemctl and launchctl."""

import os
import plistlib
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memoryd.cli import output
from memoryd.cli.app import app
from memoryd.config.home import Home
from memoryd.config.lock import try_lock
from memoryd.connect import system_service
from memoryd.connect.system_service import ServiceManager
from tests.support.requiring import require

SHIPPED = Path(__file__).parents[2] / "systemd"
ANALYZE = shutil.which("systemd-analyze")
STARTED = ["--user daemon-reload", "--user enable --now memoryd.service"]


def script(file, body=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


@pytest.fixture(autouse=True)
def calls(sandbox):
    """The arguments of each call to a stand-in. No other program is on PATH."""
    record = sandbox / "calls"
    record.touch()
    for name in ("systemctl", "launchctl"):
        body = f'echo "$*" >> "{record}"; [ -z "$REFUSAL" ] || {{ echo "$REFUSAL" >&2; exit 1; }}'
        script(sandbox / "bin" / name, body)
    os.environ["PATH"] = str(sandbox / "bin")
    return lambda: record.read_text().splitlines()


@pytest.fixture
def unit():
    file = ServiceManager.locate(os.environ).file
    if file.suffix != ".service":
        pytest.skip("this system does not use systemd")
    return file


def memoryd(*args, stdin=None):
    return CliRunner().invoke(app, args, input=stdin)


def complaints(text, folder, scope):
    require(ANALYZE, "systemd-analyze is not installed")
    (file := folder / system_service.UNIT).write_text(text)
    env = os.environ | {"XDG_RUNTIME_DIR": str(folder)}
    done = subprocess.run([ANALYZE, scope, "verify", file], env=env, capture_output=True, text=True)
    return done.stdout + done.stderr or done.returncode


@pytest.mark.parametrize("scope", ["user", "system"])
def test_the_shipped_units_are_current_and_valid(scope, tmp_path):
    text = (SHIPPED / scope / system_service.UNIT).read_text()
    assert text == system_service.shipped_units()[f"{scope}/{system_service.UNIT}"]
    program = script(Path.home() / ".local/bin/memoryd")
    text = text.replace("/opt/memoryd/bin/memoryd", str(program))
    assert not complaints(text, tmp_path, f"--{scope}")
    assert complaints(text.replace("WatchdogSec", "Watchdog"), tmp_path, f"--{scope}")


@pytest.mark.parametrize("name", ["my tools", "100%h é", 'it\'s "$HOME" \\n'])
def test_any_folder_makes_a_valid_unit(name, tmp_path):
    program = script(tmp_path / name / "memoryd")
    text = system_service.user_unit(str(program), {"MEMORYD_HOME": str(program.parent)})
    assert not complaints(text, tmp_path, "--user")


def test_install_and_uninstall(cli, calls, unit, tmp_path):
    said = cli("service", "install", MEMORYD_HOME=tmp_path / "a 5%", MEMORYD_LLM__API_KEY="k3y")
    assert f'Environment="MEMORYD_HOME={tmp_path}/a 5%%"' in unit.read_text()
    assert "k3y" not in unit.read_text()
    assert "MEMORYD_LLM__API_KEY" in said.stdout
    assert calls() == STARTED
    assert not complaints(unit.read_text(), tmp_path, "--user")

    assert memoryd("service", "uninstall").exit_code == 0
    assert calls()[-2:] == ["--user disable --now memoryd.service", "--user daemon-reload"]
    assert not unit.exists()
    assert "not installed" in memoryd("service", "uninstall").stdout


def test_a_dry_run_and_refusals_change_nothing(calls, unit):
    assert "Type=notify" in memoryd("service", "install", "--dry-run").stdout
    with try_lock(Home.locate(), "daemon"):
        assert "already running" in str(memoryd("service", "install").exception)
    os.environ["MEMORYD_HOME"] += "\nsecond line"
    assert "unprintable" in str(memoryd("service", "install").exception)
    os.environ["PATH"] += "/empty"
    assert "systemctl was not found" in str(memoryd("service", "install").exception)
    assert not unit.exists()
    assert calls() == []


def test_the_managers_refusal_is_passed_on():
    os.environ["REFUSAL"] = "Failed to connect to bus"
    assert "Failed to connect to bus" in str(memoryd("service", "install").exception)


def test_a_launchd_agent(calls, sandbox, tmp_path):
    # As launchd does, this keeps a service loaded for a while after `bootout`.
    launchctl = f"""cd "{sandbox}"; echo "$*" >> calls; read state < state
    case "$1 $state" in
        "bootstrap stopping"*) exit 5;;
        bootstrap*) echo running > state;;
        bootout*) echo stopping > state;;
        "print stopping") echo > state;;
        "print ") exit 113;;
    esac"""
    script(sandbox / "bin/launchctl", launchctl)
    (sandbox / "state").touch()
    env = {"MEMORYD_HOME": str(tmp_path / "a & <b>")}
    manager = ServiceManager.locate(env, "darwin")
    manager.install(env)
    agent = plistlib.loads((Path.home() / "Library/LaunchAgents/memoryd.plist").read_bytes())
    assert agent["EnvironmentVariables"] == env
    assert Path(agent["ProgramArguments"][0]).is_file()
    manager.install(env)
    manager.uninstall()
    changes = [call.split()[0] for call in calls() if not call.startswith("print")]
    assert changes == ["bootstrap", "bootout"] * 2
    assert not manager.file.exists()


def test_connect_installs_only_when_the_offer_is_taken(calls, unit, monkeypatch):
    monkeypatch.setattr(output, "is_terminal", lambda _: True)
    monkeypatch.setattr("memoryd.connect.programs.Programs.server_problem", lambda _: None)
    assert "memoryd service install" in memoryd("connect", "pi", "--yes").stdout
    assert "memoryd service install" in memoryd("connect", "pi", stdin="n\n").stdout
    assert calls() == []
    assert "Start the daemon" not in memoryd("connect", "pi", stdin="y\n").stdout
    assert calls() == STARTED
    assert unit.exists()
