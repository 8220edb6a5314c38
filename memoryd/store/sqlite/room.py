"""Room on the disk, and a reserve of it.

Even to read, SQLite makes a file for the index of its log, and the daemon must write its address.
So a file holds some space back, and gives up a part whenever the store is opened on a full disk.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from memoryd.schemas.settings import KIB, MIB

RESERVE_BYTES = MIB
OPENING_BYTES = 96 * KIB
FULL = "the disk is full, so nothing new can be stored until some space is freed"


def is_full(database: Path) -> bool:
    """Whether there is less room than one large write takes."""
    with suppress(OSError):
        return shutil.disk_usage(database.parent).free < 2 * OPENING_BYTES
    return False


def make_room(database: Path) -> None:
    with suppress(OSError):
        if (short := OPENING_BYTES - shutil.disk_usage(database.parent).free) > 0:
            reserve = _reserve_of(database)
            os.truncate(reserve, max(reserve.stat().st_size - short, 0))


def refill_reserve(database: Path) -> None:
    with suppress(OSError):
        if shutil.disk_usage(database.parent).free > 2 * RESERVE_BYTES:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with os.fdopen(os.open(_reserve_of(database), flags, 0o600), "ab") as reserve:
                reserve.write(bytes(max(RESERVE_BYTES - reserve.tell(), 0)))


def _reserve_of(database: Path) -> Path:
    return database.with_name(f"{database.stem}.reserve")
