import os
from pathlib import Path

import pytest

from memoryd.config.home import Home
from memoryd.connect import setup
from memoryd.connect.agents import load_connector
from memoryd.connect.plan import apply_rewrites
from memoryd.connect.system_service import ServiceManager
from tests.service.test_install import script

OWN = '{"theme": "dark"}\n'


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def settings(sandbox, monkeypatch):
    """Claude Code's settings, with it and Codex connected and a stand-in for the service."""
    file = Path.home() / ".claude" / "settings.json"
    file.parent.mkdir()
    file.write_text(OWN)
    for name in ("claude-code", "codex"):
        apply_rewrites(Home.locate(), setup.plan_connect(load_connector(name), os.environ))
    for name in ("systemctl", "launchctl"):
        script(sandbox / "bin" / name)
    monkeypatch.setenv("PATH", str(sandbox / "bin"))
    ServiceManager.locate(os.environ).install(os.environ)
    return file


def test_everything_is_undone_and_the_data_goes_only_when_asked(settings, daemon, cli):
    daemon.api("memories", {"project": "shop", "text": "The till closes at six."})
    daemon.api("backup", {})
    (daemon.home / "mine.txt").write_text("Not memoryd's.")
    connected = files_in(Path.home())
    assert "Would delete" in cli("uninstall", "--delete-data", "--dry-run").stdout
    assert cli("uninstall", "--delete-data", check=False).returncode == 2
    assert (files_in(Path.home()), daemon.process.poll()) == (connected, None)

    assert str(daemon.home / "memory.db") in cli("uninstall").stdout
    assert files_in(Path.home()) == {settings: OWN.encode()}
    assert daemon.process.wait(30) == 0
    assert "closes at six" in cli("export").stdout

    cli("uninstall", "--delete-data", "--yes")
    assert [path.name for path in daemon.home.iterdir()] == ["mine.txt"]


def test_nothing_is_deleted_while_an_agent_cannot_be_disconnected(settings, cli):
    settings.write_text("{broken")
    done = cli("uninstall", "--delete-data", "--yes", check=False)
    assert (done.returncode, "Claude Code was not disconnected" in done.stderr) == (1, True)
    assert setup.connected(os.environ) == {"claude-code"}
