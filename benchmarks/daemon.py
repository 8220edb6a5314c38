"""A real daemon at default settings in a temporary home, and what it uses. Needs Linux."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

COMMAND = (sys.executable, "-m", "memoryd")
_START_SECONDS = 120
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Daemon:
    home: Path
    pid: int
    url: str
    token: str

    def api(self, route: str, body: object = None) -> Any:
        """POST `body` to /api/ROUTE, or GET it when there is none."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.request(method, f"/api/{route}", data, headers)
            response = connection.getresponse()
            reply = json.load(response)
        if response.status != 200:
            sys.exit(f"/api/{route}: {reply['error']['message']}")
        return reply

    def wait(self) -> None:
        """Return once the workers have done all their work, with the real model."""
        waited = self.api("wait", {"timeout": 3600})
        status = waited["status"]
        if not waited["done"] or status["set_aside"] or status["model"]["state"] == "unavailable":
            sys.exit(f"the workers did not finish: {status}")

    def rows(self, kind: str) -> Iterator[dict[str, Any]]:
        """All that export gives of one kind."""
        request = {"kind": kind}
        while request and request["kind"] == kind:
            page = self.api("export", request)
            yield from page["rows"]
            request = page["next"]

    def environment(self) -> dict[str, str]:
        """For a command or a hook that is to reach this daemon."""
        return _inherited() | {"MEMORYD_HOME": str(self.home)}

    def wake_ups(self) -> int:
        """How often its threads have gone to sleep so far."""
        statuses = [(task / "status").read_text() for task in self._tasks()]
        return sum(int(s.partition("\nvoluntary_ctxt_switches:")[2].split()[0]) for s in statuses)

    def settle(self, quiet_seconds: float) -> None:
        """Return once it has used next to no CPU for so long. Unlike `wait`, it ends nothing."""
        before = -1.0
        while (now := self.exact_cpu_seconds()) - before > 0.02 * quiet_seconds:
            before = now
            time.sleep(quiet_seconds)

    def exact_cpu_seconds(self) -> float:
        """Of its present threads, to the nanosecond: an answer takes less than one clock tick."""
        return sum(int((task / "schedstat").read_text().split()[0]) for task in self._tasks()) / 1e9

    def _tasks(self) -> Iterator[Path]:
        return Path(f"/proc/{self.pid}/task").iterdir()

    def cpu_seconds(self) -> float:
        """User and system time so far, over all its threads."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def rss_mib(self, *, peak: bool = False) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:" if peak else "VmRSS:")[2].split()[0]) / 1024


def _inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}


@contextmanager
def start_daemon(
    home: Path | None = None, command: Sequence[str] = COMMAND, /, **variables: str
) -> Iterator[Daemon]:
    """Of the MEMORYD_ variables, it sees only those given here."""
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        home, output = home or Path(folder, "home"), Path(folder, "output.log")
        (home / "daemon.json").unlink(missing_ok=True)  # A killed daemon leaves its own.
        with output.open("w") as log:
            process = subprocess.Popen(
                [*command, "run", "--port", "0"],
                env=_inherited() | variables | {"MEMORYD_HOME": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (home / "daemon.json").exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the daemon did not start:\n{output.read_text()}")
                time.sleep(0.02)
            info = json.loads((home / "daemon.json").read_text())
            yield Daemon(home, process.pid, info["url"], info["token"])
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
