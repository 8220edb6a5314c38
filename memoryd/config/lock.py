"""The lock that admits one writing process to a home.

The kernel releases it when its holder dies, so it is never stale. Taking it and looking at it
both happen behind a brief second lock, on the folder. So a look is never mistaken for a holder,
and the name in the file is always the present holder's.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, Self

from memoryd.config.home import Home

Role = Literal["daemon", "command"]
RETRY_SECONDS = 0.05


class Holder(NamedTuple):
    role: Role
    pid: str


class Lock:
    """A lock that is held. Leaving its `with` block releases it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def try_lock(home: Home, role: Role) -> Lock | Holder:
    """Take the lock, or say who has it."""
    home.create()
    with _one_at_a_time(home):
        descriptor = os.open(home.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if other := _contest(descriptor):
                return other
            # Left by a daemon that was killed. Anything may be on its port by now.
            home.daemon_file.unlink(missing_ok=True)
            # Padded and written in place, which needs no new space on a full disk.
            os.pwrite(descriptor, f"{role} {os.getpid()}".ljust(31).encode() + b"\n", 0)
            return Lock(os.dup(descriptor))
        finally:
            os.close(descriptor)


def find_holder(home: Home) -> Holder | None:
    if not home.lock_file.exists():
        return None
    with _one_at_a_time(home), home.lock_file.open("rb") as file:
        return _contest(file.fileno())


def _contest(descriptor: int) -> Holder | None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        role, _, pid = os.pread(descriptor, 32, 0).decode(errors="replace").partition(" ")
        return Holder("daemon" if role == "daemon" else "command", pid.strip() or "unknown")
    return None


@contextmanager
def _one_at_a_time(home: Home) -> Iterator[None]:
    descriptor = os.open(home.folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
