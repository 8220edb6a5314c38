"""The daemon's process: take the lock and the port, serve, and stop in good order."""

import asyncio
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

import structlog
import uvicorn
from starlette.types import ASGIApp

from memoryd.config.home import Home
from memoryd.config.lock import RETRY_SECONDS, Holder, Lock, try_lock
from memoryd.config.log import configure_daemon_logging
from memoryd.config.token import Address, current_token, read_address, write_address
from memoryd.daemon import notify
from memoryd.daemon.assembly import open_service
from memoryd.daemon.listening import Listener, listen, protection
from memoryd.daemon.reload import Reloader
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.settings import Settings
from memoryd.service.runtime import Runtime

REQUEST_GRACE_SECONDS = 1
EXIT_SECONDS = 4.5

# Given the service, and a way to read the home's token. The doors are above this package.
AppFactory = Callable[[Runtime, Callable[[], str]], ASGIApp]

log = structlog.get_logger()


def serve(
    home: Home,
    settings: Settings,
    create_app: AppFactory,
    on_wait: Callable[[Holder], None] = lambda _: None,
) -> None:
    """Run until SIGTERM or SIGINT, and reload on SIGHUP.

    `on_wait` is called if a command holds the lock.
    """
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
            loop.add_signal_handler(signal.SIGHUP, on_hangup)
            for listener in public:
                log.info("listening", url=listener.url)
            write_address(home, Address(url, os.getpid(), current_token(home)))
            log.info("daemon started", url=url, pid=os.getpid(), home=str(home.folder))
            notify.ready()

        def on_stop() -> None:
            # New commands now wait for the lock, rather than call a port that is closing.
            home.daemon_file.unlink(missing_ok=True)
            loop.call_soon_threadsafe(notify.stopping)
            loop.call_soon_threadsafe(runtime.begin_shutdown)

        config = uvicorn.Config(
            create_app(runtime, partial(current_token, home)),
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=REQUEST_GRACE_SECONDS,
        )
        server = _Server(config, public, on_start, on_stop)
        await server.serve([local.socket])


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
