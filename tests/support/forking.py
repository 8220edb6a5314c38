"""Starts memoryd's commands by forking a server that has already imported it.

Imports are most of what a command costs. A fork is a real process all the same, with its own
variables, folder, streams, signals and exit code. Run as a script, this file is that server.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

# Libraries that memoryd imports only when it needs them.
LATE_IMPORTS = ("httpx2", "mcp.server.lowlevel", "rich.progress", "rich.table", "watchfiles")


class ForkServer:
    """Starts with `env`, at first use. Any thread may use it, and it ends with this process."""

    def __init__(self, env):
        self._env = env
        self._lock = threading.Lock()
        self._process = None

    def start(self, args, cwd, env, streams):
        """Run `memoryd ARGS`, with the three files of `streams` as its input, output and errors."""
        request = {"args": args, "cwd": str(cwd), "env": env}
        return Fork(self, args, self.ask(request, [stream.fileno() for stream in streams]))

    def ask(self, request, descriptors=()):
        with self._lock:
            if not self._process:
                self._launch()
            socket.send_fds(self._socket, [b"."], descriptors)
            self._messages.send_bytes(json.dumps(request).encode())
            return json.loads(self._messages.recv_bytes())

    def _launch(self):
        self._socket, theirs = socket.socketpair()
        self._messages = Connection(os.dup(self._socket.fileno()))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=self._env,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        atexit.register(self._close)

    def _close(self):
        self._messages.close()
        self._socket.close()
        self._process.wait()


class Fork:
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, server, args, pid):
        self._server, self.args, self.pid = server, args, pid
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _import_memoryd():
    gc.disable()
    for module in pkgutil.walk_packages(import_module("memoryd").__path__, "memoryd."):
        if not module.name.endswith("__main__"):
            with suppress(ImportError):  # It needs an extra. A command that uses it will say so.
                import_module(module.name)
    for name in LATE_IMPORTS:
        import_module(name)
    _build_models(import_module("memoryd.schemas.model").Model)
    _load_embedder()
    gc.freeze()


def _load_embedder():
    """Load the default one, unless that takes a download, whose threads a fork would lose."""
    from memoryd.models import base, embedder, hub
    from memoryd.schemas.settings import EmbeddingSettings

    name = EmbeddingSettings().model
    if all(hub.knows(base.EXPORTS[name], file) for file in (base.ONNX_WEIGHTS[0], hub.TOKENIZER)):
        embedder._kept_embedder(name)


def _build_models(base):
    """Pydantic would build each at its first use, in every fork."""
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_models(model)


def _serve(channel):
    """Answer requests until the channel closes. Only a fork returns, with what it is to run."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, tests still end their daemons.
    with channel, Connection(os.dup(channel.fileno())) as messages:
        while True:
            more, descriptors, *_ = socket.recv_fds(channel, 1, 3)
            if not more:
                sys.exit()
            request = json.loads(messages.recv_bytes())
            if "poll" in request:
                ended, status = os.waitpid(request["poll"], os.WNOHANG)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif (answer := os.fork()) == 0:
                return request, descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            messages.send_bytes(json.dumps(answer).encode())


def _run_command(request, descriptors):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    sys.argv[1:] = request["args"]
    try:
        runpy.run_module("memoryd", run_name="__main__", alter_sys=True)
    except SystemExit as done:
        atexit.register(_leave, done.code)


def _leave(code):
    """Once the threads have ended, exit without the slow work of taking every module apart."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    _import_memoryd()
    _run_command(*_serve(socket.socket(fileno=int(sys.argv[1]))))
