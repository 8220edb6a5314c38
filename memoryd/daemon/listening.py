"""The daemon's sockets: always one on loopback, and one beyond it if that is asked for."""

import errno
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.settings import ServerSettings

LOOPBACK = "127.0.0.1"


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
