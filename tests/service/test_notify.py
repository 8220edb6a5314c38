"""A real daemon, with this test in systemd's place at the notify socket and the journal."""

import json
import os
import pty
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.support.processes import COMMAND, ApiError, Daemon


@contextmanager
def notify_socket():
    # A short path, since a socket's is limited to about a hundred bytes.
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        listener.bind(f"{folder}/notify")
        listener.settimeout(60)
        yield listener


def next_state(listener):
    while (message := listener.recv(4096).decode()) == "WATCHDOG=1":
        pass
    return message


def reload(daemon, listener, settings):
    """Returns the priority and fields of each entry that this added to the journal."""
    seen = len(daemon.output.read_text())
    (daemon.home / "config.toml").write_text(settings)
    daemon.process.send_signal(signal.SIGHUP)
    assert next_state(listener).startswith("RELOADING=1\nMONOTONIC_USEC=")
    assert next_state(listener) == "READY=1"
    lines = daemon.output.read_text()[seen:].splitlines()
    entries = [(line[:3], json.loads(line[3:])) for line in lines if '"settings ' in line]
    return {fields["event"]: (priority, fields) for priority, fields in entries}


def test_a_life_under_systemd(sandbox):
    daemon = Daemon(sandbox, WATCHDOG_USEC=1_000_000)
    daemon.output.touch()
    status = daemon.output.stat()
    daemon.env["JOURNAL_STREAM"] = f"{status.st_dev}:{status.st_ino}"
    with notify_socket() as listener:
        daemon.env["NOTIFY_SOCKET"] = listener.getsockname()
        with daemon:
            assert next_state(listener) == "READY=1"
            assert [listener.recv(4096) for _ in range(2)] == [b"WATCHDOG=1"] * 2

            changes = "[limits]\nmemory_bytes = 5\n[llm]\napi_key = 'not-for-logs'\n"
            journal = reload(daemon, listener, changes)
            priority, fields = journal["settings reloaded"]
            assert (priority, fields["applied"]) == ("<6>", ["limits.memory_bytes"])
            priority, fields = journal["settings need a restart"]
            assert (priority, fields["settings"]) == ("<4>", ["llm.api_key"])
            assert "not-for-logs" not in daemon.output.read_text()

            journal = reload(daemon, listener, "[limits]\nmemory_bytes = -1\n")
            assert "settings reloaded" not in journal
            assert "limits.memory_bytes" in journal["settings not reloaded"][1]["error"]
            assert '<3>{"error"' in daemon.output.read_text()
            with pytest.raises(ApiError, match="memory_bytes"):
                daemon.api("memories", {"text": "Longer than five bytes.", "project": "global"})

            assert reload(daemon, listener, "[log]\nlevel = 'error'\n") == {}

            daemon.process.terminate()
            assert next_state(listener) == "STOPPING=1"
            assert daemon.process.wait(30) == 0


def test_variables_left_by_another_service_do_no_harm(start_daemon, tmp_path):
    daemon = start_daemon(NOTIFY_SOCKET=tmp_path / "gone", WATCHDOG_USEC="x", JOURNAL_STREAM="1:1")
    assert daemon.stop() == 0
    assert "systemd not notified" in daemon.output.read_text()
    assert "<6>" not in daemon.output.read_text()


def test_closing_its_terminal_still_stops_the_daemon():
    ours, theirs = pty.openpty()
    with notify_socket() as listener:
        env = os.environ | {"NOTIFY_SOCKET": listener.getsockname()}
        process = subprocess.Popen([*COMMAND, "run", "--port", "0"], stderr=theirs, env=env)
        os.close(theirs)
        try:
            assert next_state(listener) == "READY=1"
            os.close(ours)
            process.send_signal(signal.SIGHUP)  # As its shell would.
            assert next_state(listener) == "STOPPING=1"
            process.wait(30)
        finally:
            process.kill()
            process.wait()
