import json
import socket
import stat

from memoryd.config.home import Home
from memoryd.config.lock import try_lock
from tests.support import spawn_cli, wait_until


def test_a_second_daemon_names_the_first(daemon, cli):
    second = cli("run", "--port", 0, check=False)

    assert second.returncode == 1
    assert f"pid {daemon.process.pid} at {daemon.url}" in second.stderr
    assert json.loads((daemon.home / "daemon.json").read_text()) == daemon.info


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = cli("run", "--port", port, check=False)

    assert done.returncode == 1
    assert f"port {port}: it is already in use" in done.stderr


def test_run_waits_for_a_command_that_holds_the_lock(tmp_path):
    home, printed = Home.locate(), tmp_path / "printed"
    process = None
    try:
        with try_lock(home, "command"):
            process = spawn_cli("run", "--port", 0, output=printed)
            wait_until(lambda: "Waiting for" in printed.read_text())
            assert not home.daemon_file.exists()
        wait_until(home.daemon_file.exists)
    finally:
        process.terminate()
        code = process.wait()

    assert code == 0


def test_a_rotated_token_works_at_once_and_outlives_a_restart(daemon, cli):
    rotated = cli("token", "--rotate").stdout.strip()

    assert daemon.request("GET", "/api/status").status == 401
    assert "running" in cli("workers").stdout
    assert daemon.stop() == 0
    assert not (daemon.home / "daemon.json").exists()
    assert daemon.start().token == rotated


def test_only_the_owner_can_read_the_home(start_daemon):
    Home.locate().folder.mkdir(mode=0o755)
    daemon = start_daemon()
    daemon.api("memories", {"text": "Deploys are on Tuesdays.", "project": "shop"})

    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in daemon.home.iterdir()}

    assert stat.S_IMODE(daemon.home.stat().st_mode) == 0o700
    assert {"memory.db", "token", "daemon.json", "memoryd.log"} <= set(modes)
    assert modes == dict.fromkeys(modes, 0o600)
