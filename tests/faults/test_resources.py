"""A disk that fills, a home that cannot be written, and input at each limit in little memory."""

import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from memoryd.schemas.settings import MIB, Limits
from tests.support.processes import COMMAND, ApiError, Daemon
from tests.support.requiring import require
from tests.support.service import serve, turn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="prlimit and /proc are Linux's")

LIMITS = Limits()
KEPT = "The staging database is on port 6543"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("resources")) as daemon:
        daemon.api("memories", {"text": KEPT, "project": "global", "pinned": True})
        assert daemon.api("wait", {"timeout": 90})["done"]
        yield daemon


def assert_reads_go_on(daemon):
    assert (
        daemon.api("recall", {"query": "staging port", "project": "global"})["hits"][0]["text"]
        == KEPT
    )
    assert KEPT in daemon.api("context", {"project": "global"})["text"]
    assert daemon.api("status")["counts"]["memories"]


@contextmanager
def capped(daemon, which, most):
    before = resource.prlimit(daemon.process.pid, which)
    resource.prlimit(daemon.process.pid, which, (most, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.process.pid, which, before)


def test_a_full_disk_refuses_writes_serves_reads_and_recovers(daemon):
    def send(n):
        return daemon.api("turns", {"turns": [turn(n, f"step {n} passed", "tool", project="full")]})

    acknowledged, refusals = set(), []
    room = (daemon.home / "memory.db-wal").stat().st_size + 300_000
    with capped(daemon, resource.RLIMIT_FSIZE, room):
        for n in range(30):
            try:
                send(n)
                acknowledged.add(n)
            except ApiError as error:
                refusals.append(error)
        assert_reads_go_on(daemon)
    with capped(daemon, resource.RLIMIT_FSIZE, 0):  # Now the log cannot be written either.
        assert_reads_go_on(daemon)
        assert daemon.api("show", {"id": "m1"})["item"]["text"] == KEPT
        event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": "/gone/kept"}
        assert KEPT in daemon.api("hook", {"id": "1", "event": event})["output"]
        with pytest.raises(ApiError, match="503"):
            send(30)

    assert acknowledged
    assert {(error.status, error.code) for error in refusals} == {(503, "store_unavailable")}
    assert all("disk" in error.message and "full" in error.message for error in refusals)
    assert {n for n in range(30) if send(n)["skipped"]} == acknowledged
    waited = daemon.api("wait", {"timeout": 60})
    assert (waited["done"], waited["status"]["set_aside"]) == (True, [])


@pytest.fixture
def lean(daemon):
    """The daemon, with room for eight copies of the largest request and no more."""
    daemon.api("workers/pause", {"worker": "encoding"})
    daemon.api("workers/pause", {"worker": "distillation"})
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    used = int(status.partition("VmData:")[2].split()[0]) * 1024
    with capped(daemon, resource.RLIMIT_DATA, used + 8 * LIMITS.request_bytes):
        yield daemon
        assert_reads_go_on(daemon)
    daemon.api("workers/resume", {"worker": "encoding"})
    daemon.api("workers/resume", {"worker": "distillation"})


def words(size):
    """So many bytes, in fewer characters."""
    return "déjà vu " * (size // 10) + "x" * (size % 10)


def nested(depth):
    return b'{"query": "port", "extra": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BODIES = {
    "memory_bytes": ("memories", lambda n: json.dumps({"project": "big", "text": words(n)})),
    "query_bytes": ("recall", lambda n: json.dumps({"query": words(n)})),
    "request_bytes": ("recall", lambda n: b'{"query": "port"}'.ljust(n)),
    "json_depth": ("recall", nested),
}


@pytest.mark.parametrize("setting", BODIES)
def test_a_limit_admits_its_value_and_refuses_one_more_by_name(lean, setting):
    (route, body), limit = BODIES[setting], getattr(LIMITS, setting)

    assert lean.request("POST", f"/api/{route}", body(limit)).status == 200
    refused = lean.request("POST", f"/api/{route}", body(limit + 1))
    assert refused.status == 413
    assert f"limits.{setting}" in refused.json()["error"]["message"]


def test_a_huge_line_keeps_its_ends_and_errors_and_a_longer_one_is_named(lean, tmp_path):
    def line(n, size):
        half = "still compiling the module\n" * (size // 56 - 20)
        text = f"first words\n{half}error: no linker\n{half}last words"
        return json.dumps(turn(n, text, "tool", project="huge")).ljust(size) + "\n"

    file = tmp_path / "huge.jsonl"
    file.write_text(line(1, LIMITS.line_bytes) + line(2, LIMITS.line_bytes + 1))
    done = lean.cli("import", file, check=False)
    file.unlink()

    assert "limits.line_bytes" in done.stdout + done.stderr
    [row] = [r for r in lean.api("export", {"kind": "turn"})["rows"] if r["project"] == "huge"]
    assert len(row["text"].encode()) <= MIB
    assert row["text"].startswith("first words")
    assert row["text"].endswith("last words")
    assert "characters left out]\nerror: no linker\n" in row["text"]


def run_unprivileged(*args):
    """Root ignores modes, unless it gives up the capability to."""
    prefix = []
    if os.geteuid() == 0:
        require(shutil.which("setpriv"), "root needs setpriv to be bound by modes")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode:
            pytest.skip("root ignores modes, and may not give up its capabilities here")
    return subprocess.run([*prefix, *COMMAND, *args], capture_output=True, text=True, timeout=60)


async def test_a_read_only_home_is_named_and_left_as_it_was(sandbox):
    home = sandbox / "memoryd"
    async with serve(home, mode="write") as app:
        await app.add(turn(1, KEPT))
    modes = {path: path.stat().st_mode for path in [home, *home.iterdir()]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        failures = [run_unprivileged("run", "--port", "0"), run_unprivileged("remember", "more")]
    finally:
        for path, mode in modes.items():
            path.chmod(mode)

    for done in failures:
        assert done.returncode == 1
        assert str(home) in done.stderr
        assert "Permission denied" in done.stderr
        assert "Traceback" not in done.stderr
        assert "unexpected" not in done.stderr
    async with serve(home, mode="write") as app:
        await app.add(turn(2, "more"))
        assert await app.rows("turn", "text") == [KEPT, "more"]
