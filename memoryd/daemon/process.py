"""The daemon's process: take the lock and the sockets, serve, and stop in good order."""

import asyncio
import errno
import gc
import os
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from email.utils import formatdate
from functools import partial
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import structlog
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memoryd.config.home import Home
from memoryd.config.lock import RETRY_SECONDS, Holder, Lock, try_lock
from memoryd.config.log import configure_daemon_logging
from memoryd.config.token import Address, current_token, read_address, write_address
from memoryd.daemon import notify
from memoryd.daemon.assembly import open_service
from memoryd.daemon.heap import share_one_heap
from memoryd.daemon.reload import Reloader
from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.settings import ServerSettings, Settings
from memoryd.service.runtime import Runtime
from memoryd.store.opening import database_file
from memoryd.store.sqlite import room

LOOPBACK = "127.0.0.1"

REQUEST_GRACE_SECONDS = 1
EXIT_SECONDS = 4.5

# Given the service, and a way to read the home's token. The doors are above this package.
AppFactory = Callable[[Runtime, Callable[[], str]], ASGIApp]

log = structlog.get_logger()


class Listener(NamedTuple):
    socket: socket.socket
    tls: ssl.SSLContext | None = None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http{'s' if self.tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"


def protection(settings: ServerSettings, home: Path) -> ssl.SSLContext | None:
    """The TLS of `server.host`, if it has any. Raises if it would be served with no protection."""
    certificate, key = settings.tls_certificate, settings.tls_key
    if not (certificate or key):
        if _is_public(settings) and not settings.public_url:
            raise InvalidInputError(
                f"server.host is {settings.host}, where tokens would travel in the clear: set "
                "server.tls_certificate and server.tls_key, or server.public_url for a proxy"
            )
        return None
    if not (certificate and key and _is_public(settings)):
        raise InvalidInputError(
            "TLS needs all of server.tls_certificate, server.tls_key and a server.host "
            f"other than {LOOPBACK}"
        )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = [home / Path(name).expanduser() for name in (certificate, key)]
    try:
        # With no password given, an encrypted key would be asked about on the terminal.
        context.load_cert_chain(files[0], files[1], password="")
    except OSError as error:
        unfit = "they must be a PEM certificate and its unencrypted key"
        reason = unfit if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInputError(f"cannot use {files[0]} and {files[1]} for TLS: {reason}") from None
    return context


@contextmanager
def listen(settings: ServerSettings, tls: ssl.SSLContext | None) -> Iterator[list[Listener]]:
    """The first is on loopback and plain, for this machine's commands and hooks."""
    with ExitStack() as stack:
        listeners = [Listener(stack.enter_context(_bind(LOOPBACK, settings.port, "--port")))]
        if _is_public(settings):
            public = _bind(settings.host, settings.public_port, "server.host or server.public_port")
            listeners.append(Listener(stack.enter_context(public), tls))
        yield listeners


def _is_public(settings: ServerSettings) -> bool:
    return settings.host not in (LOOPBACK, "localhost")


def _bind(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        reason = "it is already in use" if taken else os.strerror(error.errno or 0)
        place = f"port {port}" if host == LOOPBACK else f"port {port} of {host}"
        raise MemorydError(
            f"cannot listen on {place}: {reason}. Choose another with {option}."
        ) from error
    # Connections inherit this. Without it, a reply on a kept connection waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    home: Home,
    settings: Settings,
    create_app: AppFactory,
    on_wait: Callable[[Holder], None] = lambda _: None,
) -> None:
    """Run until SIGTERM or SIGINT, and reload on SIGHUP.

    `on_wait` is called if a command holds the lock.
    """
    share_one_heap()
    on_terminal = os.isatty(2)
    if not on_terminal:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
    tls = protection(settings.server, home.folder)
    with _lock(home, on_wait), listen(settings.server, tls) as listeners:
        # Only now, since two processes must not rotate one log file.
        configure_daemon_logging(home, settings.log)
        try:
            asyncio.run(_serve(home, settings, create_app, listeners, on_terminal))
        finally:
            home.daemon_file.unlink(missing_ok=True)
        log.info("daemon stopped")


async def _serve(
    home: Home,
    settings: Settings,
    create_app: AppFactory,
    listeners: list[Listener],
    on_terminal: bool,
) -> None:
    local, *public = listeners
    url = local.url
    loop = asyncio.get_running_loop()
    async with open_service(home, settings, mode="daemon") as runtime:
        reloader = Reloader(home, runtime)

        def on_hangup() -> None:
            if on_terminal and not os.isatty(2):  # The signal's first meaning: it was closed.
                server.handle_exit(signal.SIGHUP, None)
            elif not server.should_exit:
                with notify.reloading():
                    reloader.reload()

        def on_start() -> None:
            gc.freeze()  # All that there is by now stays, so no collection need look through it.
            loop.add_signal_handler(signal.SIGHUP, on_hangup)
            for listener in public:
                log.info("listening", url=listener.url)
            if (database := database_file(home, settings)) and room.is_full(database):
                log.error("disk full", detail=room.FULL, store=str(database))
                room.make_room(database)  # The workers may have used what opening the store freed.
            write_address(home, Address(url, os.getpid(), current_token(home)))
            log.info("daemon started", url=url, pid=os.getpid(), home=str(home.folder))
            notify.ready()

        def on_stop() -> None:
            # New commands now wait for the lock, rather than call a port that is closing.
            home.daemon_file.unlink(missing_ok=True)
            loop.call_soon_threadsafe(notify.stopping)
            loop.call_soon_threadsafe(runtime.begin_shutdown)

        config = uvicorn.Config(
            _dated(create_app(runtime, partial(current_token, home))),
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            ws="none",
            timeout_graceful_shutdown=REQUEST_GRACE_SECONDS,
        )
        server = _Server(config, public, on_start, on_stop)
        await server.serve([local.socket])


def _dated(app: ASGIApp) -> ASGIApp:
    """Add the Date header to each reply. Uvicorn would wake every second to keep its own fresh."""

    async def dated_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_dated(message: Message) -> None:
            if message["type"] == "http.response.start":
                date = (b"date", formatdate(usegmt=True).encode())
                message = {**message, "headers": [date, *message.get("headers", ())]}
            await send(message)

        await app(scope, receive, send_dated)

    return dated_app


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        public: list[Listener],
        on_start: Callable[[], None],
        on_stop: Callable[[], None],
    ) -> None:
        super().__init__(config)
        self._public = public
        self._on_start, self._on_stop = on_start, on_stop
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Uvicorn would give all of its sockets the same TLS.
        protocol: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        connection = partial(
            protocol,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        loop = asyncio.get_running_loop()
        for each in self._public:
            self.servers.append(
                await loop.create_server(connection, sock=each.socket, ssl=each.tls)
            )
        self._on_start()

    async def main_loop(self) -> None:
        """Sleep until told to stop. Uvicorn's own looks ten times a second."""
        await self._stopped.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # Uvicorn's own raises the signal again afterwards, before the workers have stopped.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.handle_exit)
        yield

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            return
        self.should_exit = True
        # A thread in a download or a model cannot be interrupted. Leaving it loses nothing:
        # what was acknowledged is committed, and the rest is still in the backlog.
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
        self._on_stop()
        self._loop.call_soon_threadsafe(self._stopped.set)


def _lock(home: Home, on_wait: Callable[[Holder], None]) -> Lock:
    told = False
    while isinstance(found := try_lock(home, "daemon"), Holder):
        if found.role == "daemon":
            at = f" at {address.url}" if (address := read_address(home)) else ""
            raise MemorydError(f"a daemon is already running on {home.folder}: pid {found.pid}{at}")
        if not told:
            on_wait(found)
            told = True
        time.sleep(RETRY_SECONDS)
    return found
