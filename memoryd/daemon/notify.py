"""Telling systemd how the daemon is doing. Without NOTIFY_SOCKET, nothing is sent."""

import asyncio
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

MICROSECONDS = 1_000_000

log = structlog.get_logger()


def ready() -> None:
    _send("READY=1")


def stopping() -> None:
    _send("STOPPING=1")


@contextmanager
def reloading() -> Iterator[None]:
    _send(f"RELOADING=1\nMONOTONIC_USEC={int(time.monotonic() * MICROSECONDS)}")
    try:
        yield
    finally:
        ready()


async def feed_watchdog() -> None:
    """A task and not a thread, so that a stuck event loop gets the daemon restarted."""
    allowed, pid = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not (allowed.isdecimal() and int(allowed)) or os.environ.get("WATCHDOG_PID", pid) != pid:
        return
    while True:
        _send("WATCHDOG=1")
        await asyncio.sleep(int(allowed) / MICROSECONDS / 2)


def _send(message: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    if address.startswith("@"):  # An abstract socket.
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), address)
    except OSError as error:
        log.warning("systemd not notified", error=str(error))
