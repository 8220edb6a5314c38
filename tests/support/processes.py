"""Real memoryd processes, kept apart from the files and variables of whoever runs the tests."""

import json
import os
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_until

COMMAND = (sys.executable, "-m", "memoryd")

# What it takes to run programs, and to download the model.
PASSED_ON = {"PATH", "TMPDIR", "LD_LIBRARY_PATH", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
PASSED_ON |= {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}
_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INHERITED = {"HF_HOME": str(_cache / "huggingface")} | {
    name: value
    for name, value in os.environ.items()
    if name in PASSED_ON or name.startswith(("HF_", "SSL_CERT_"))
}


def clean_environment(folder):
    """Variables for a user whose HOME and MEMORYD_HOME are inside `folder`."""
    (folder / "user").mkdir(exist_ok=True)
    return INHERITED | {
        "HOME": str(folder / "user"),
        "MEMORYD_HOME": str(folder / "memoryd"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "PYTHONUTF8": "1",
        "TZ": "UTC",
    }


def _with(changes):
    """This process's variables, with `changes`. None removes one."""
    merged = {**os.environ, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_cli(*args, cwd=None, stdin=None, check=True, **env):
    """Run a command to its end, by default in HOME. Returns a CompletedProcess with text."""
    env = _with(env)
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=cwd or env["HOME"],
        env=env,
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=110,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, f"exit {done.returncode}: {done.stderr}"
    return done


def spawn_cli(*args, output, **env):
    """Start a command that appends all it prints to the file `output`. The caller ends it."""
    env = _with(env)
    with output.open("a") as file:
        return subprocess.Popen(
            [*COMMAND, *map(str, args)],
            cwd=env["HOME"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )


class Response(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)


class ApiError(Exception):
    def __init__(self, status, code, message):
        super().__init__(f"{status} {code}: {message}")
        self.status, self.code, self.message = status, code, message


class Daemon:
    """`memoryd run` on a free port, with `folder` as in `clean_environment`.

    As a context manager it serves fixtures of any scope.
    """

    def __init__(self, folder, port=0, **env):
        self.port = port
        self.env = dict.fromkeys(os.environ) | clean_environment(folder) | env
        self.home = Path(self.env["MEMORYD_HOME"])
        self.output = folder / f"{self.home.name}-output.log"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, **env):
        """Start it, or start it again, and return once it serves."""
        self.env |= env
        self.process = spawn_cli("run", "--port", str(self.port), output=self.output, **self.env)
        try:
            self.info = wait_until(self._published)
        except BaseException:
            self.kill()
            raise
        self.url, self.token = self.info["url"], self.info["token"]
        return self

    def _published(self):
        assert self.process.poll() is None, f"the daemon exited:\n{self.output.read_text()}"
        try:
            info = json.loads((self.home / "daemon.json").read_text())
        except FileNotFoundError:
            return None
        return info if info["pid"] == self.process.pid else None

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def cli(self, *args, **options):
        return run_cli(*args, **(self.env | options))

    def request(self, method, path, body=None, **headers):
        """Send `body` as it is. A header of None is left out."""
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        headers = {name: value for name, value in (usual | headers).items() if value is not None}
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=110)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def api(self, route, body=None):
        """POST `body` to /api/ROUTE, or GET it when there is none. Raises ApiError."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        response = self.request(method, f"/api/{route}", data)
        if response.status != 200:
            raise ApiError(response.status, **response.json()["error"])
        return response.json()
