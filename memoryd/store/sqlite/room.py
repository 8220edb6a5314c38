"""Room on the disk: giving it back, and keeping a reserve of it.

Even to read, SQLite makes a file for the index of its log, and the daemon must write its address.
So a file holds some space back, and gives up a part whenever the store is opened on a full disk.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from memoryd.schemas.errors import StoreError
from memoryd.schemas.settings import KIB, MIB
from memoryd.store.sqlite.connection import Writer

RESERVE_BYTES = MIB
OPENING_BYTES = 96 * KIB
PAGES_IN_A_STEP = 2000
# A rewrite holds up all other writes, so it waits until this much of the file is free.
SHARE_WORTH_A_REWRITE = 0.25
FULL = "the disk is full, so nothing new can be stored until some space is freed"
# This takes effect on a new file, or with the next VACUUM.
MAP_PAGES = "PRAGMA auto_vacuum = INCREMENTAL"
_PAGES = (
    "SELECT freelist_count, page_count, auto_vacuum"
    " FROM pragma_freelist_count, pragma_page_count, pragma_auto_vacuum"
)


async def give_back(writer: Writer) -> None:
    """Cut the free pages off the file, in steps between which other writes go on.

    A store from an earlier release has no map of its pages for that, until it is rewritten once.
    """
    with suppress(StoreError):  # It takes some room itself. The pages are used again anyway.
        async with writer.exclusive() as db:
            [(free, pages, mapped)] = await db.execute_fetchall(_PAGES)
            if not mapped and free > pages * SHARE_WORTH_A_REWRITE:
                try:  # The copy that this makes may not fit in memory.
                    await db.executescript(f"PRAGMA temp_store = FILE; {MAP_PAGES}; VACUUM")
                finally:
                    await db.executescript("PRAGMA temp_store = MEMORY")
        for _ in range(0, free if mapped else 0, PAGES_IN_A_STEP):
            async with writer.exclusive() as db:
                await db.executescript(f"PRAGMA incremental_vacuum({PAGES_IN_A_STEP})")


def is_full(database: Path) -> bool:
    """Whether there is less room than one large write takes."""
    with suppress(OSError):
        return shutil.disk_usage(database.parent).free < 2 * OPENING_BYTES
    return False


def make_room(database: Path) -> None:
    with suppress(OSError):
        if (short := OPENING_BYTES - shutil.disk_usage(database.parent).free) > 0:
            reserve = reserve_of(database)
            os.truncate(reserve, max(reserve.stat().st_size - short, 0))


def refill_reserve(database: Path) -> None:
    with suppress(OSError):
        if shutil.disk_usage(database.parent).free > 2 * RESERVE_BYTES:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with os.fdopen(os.open(reserve_of(database), flags, 0o600), "ab") as reserve:
                reserve.write(bytes(max(RESERVE_BYTES - reserve.tell(), 0)))


def reserve_of(database: Path) -> Path:
    return database.with_name(f"{database.stem}.reserve")
