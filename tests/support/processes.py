"""Real memoryd processes, kept apart from the files and variables of whoever runs the tests."""

import json
import os
import subprocess
import sys
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from tests.support.forking import ForkServer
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
USUAL = INHERITED | {"HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1", "TZ": "UTC"}
# Tests run side by side, so more threads for arithmetic would only spin.
USUAL |= {"OMP_NUM_THREADS": "1"}
# How the names begin of the variables that Python and the libraries read only once.
READ_AT_IMPORT = ("PYTHON", "LANG", "LC_", "LD_", "HF_", "OMP_")

_forks = ForkServer(USUAL | {"HOME": os.devnull, "PYDANTIC_DISABLE_PLUGINS": "__all__"})


def clean_environment(folder):
    """Variables for a user whose HOME and MEMORYD_HOME are inside `folder`."""
    (folder / "user").mkdir(exist_ok=True)
    return USUAL | {"HOME": str(folder / "user"), "MEMORYD_HOME": str(folder / "memoryd")}


def _with(changes):
    """This process's variables, with `changes`. None removes one."""
    merged = {**os.environ, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def _read_at_import(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_IMPORT)}


def _start(args, cwd, env, streams):
    """Fork the command, or start Python anew if a fork would miss some of `env`."""
    args = [str(arg) for arg in args]
    if _read_at_import(env) == _read_at_import(USUAL):
        return _forks.start(args, cwd, env, streams)
    stdin, stdout, stderr = streams
    return subprocess.Popen(
        [*COMMAND, *args], cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr
    )


def run_cli(*args, cwd=None, stdin=None, check=True, **env):
    """Run a command to its end, by default in HOME. Returns a CompletedProcess with text."""
    env = _with(env)
    text_file = partial(TemporaryFile, "w+", encoding="utf-8", errors="surrogateescape")
    with text_file() as given, text_file() as output, text_file() as errors:
        given.write(stdin or "")
        given.seek(0)
        process = _start(args, cwd or env["HOME"], env, (given, output, errors))
        try:
            code = process.wait(110)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        done = subprocess.CompletedProcess(args, code, output.read(), errors.read())
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, f"exit {done.returncode}: {done.stderr}"
    return done


def spawn_cli(*args, output, **env):
    """Start a command that appends all it prints to the file `output`. The caller ends it."""
    env = _with(env)
    with Path(os.devnull).open() as nothing, output.open("a") as file:
        return _start(args, env["HOME"], env, (nothing, file, file))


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
