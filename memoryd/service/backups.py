"""Making, listing and restoring backups."""

import asyncio
from pathlib import Path

import structlog

from memoryd.config.home import Home
from memoryd.config.lock import Holder, try_lock
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError
from memoryd.schemas.replies import BackedUp
from memoryd.schemas.requests import Upkeep
from memoryd.schemas.settings import Settings
from memoryd.service.forget.carrying import carry_over
from memoryd.service.forget.deleting import delete
from memoryd.service.grants import Grant
from memoryd.service.loss import find_loss
from memoryd.service.runtime import Runtime
from memoryd.store.opening import backups_of, database_file
from memoryd.store.sqlite import holding, journal
from memoryd.store.sqlite.store import open_sqlite

log = structlog.get_logger()

LOOK_SECONDS = 600


async def backup(runtime: Runtime, grant: Grant, _: Upkeep) -> BackedUp:
    file = await runtime.store.backup("manual", runtime.clock())
    return BackedUp(file=str(file), bytes=file.stat().st_size)


async def keep_backed_up(runtime: Runtime) -> None:
    """What is due is read from the backups themselves, so restarts put nothing off."""
    while True:
        period = runtime.settings.backup.every_hours * 3600
        try:
            if loss := await asyncio.to_thread(find_loss, runtime.home, runtime.settings):
                log.error("store lost", advice=loss)
            if period and await _backup_is_due(runtime, period):
                file = await runtime.store.backup("scheduled", runtime.clock())
                log.info("backed up", file=str(file))
        except (MemorydError, OSError) as error:
            log.error("backup failed", error=str(error))
        await asyncio.sleep(min(period or LOOK_SECONDS, LOOK_SECONDS))


async def _backup_is_due(runtime: Runtime, period: float) -> bool:
    backups = backups_of(runtime.home, runtime.settings)
    if backups is None:
        return False
    counts = await runtime.store.read.projects.counts()
    if not (counts.turns or counts.memories):
        return False
    latest = await asyncio.to_thread(backups.latest)
    return latest is None or abs(runtime.clock() - latest.at) >= period


def list_backups(home: Home, settings: Settings) -> list[Path]:
    """Every copy of the store, oldest first, counting those that a restore replaced."""
    backups = backups_of(home, settings)
    return [copy.file for copy in backups.copies()] if backups else []


async def restore_backup(
    home: Home, settings: Settings, file: Path | None, now: float
) -> tuple[Path, Path | None]:
    """Returns the backup that was used, and where the store that it replaced is kept.

    What was forgotten or revoked since the backup stays so. This is no operation of the service,
    which could not start on a damaged store.
    """
    database, backups = database_file(home, settings), backups_of(home, settings)
    if database is None or backups is None:
        raise InvalidInputError("only a SQLite store can be restored by memoryd")
    lock = try_lock(home, "command")
    if isinstance(lock, Holder):
        raise MemorydError(
            f"the memoryd {lock.role} with pid {lock.pid} is using the store; stop it first"
        )
    with lock:
        if file is None:
            if not (latest := max(backups.of_lost_store(database), default=backups.latest())):
                raise NotFoundError(f"there is no backup in {backups.folder}")
            file = latest.file
        with backups.restoring(file, database) as draft:
            async with open_sqlite(draft, writes=True) as store:
                await delete(store, holding.read_note(file))  # If it could not be scrubbed.
                await carry_over(store, journal.read(backups.folder, database))
                await store.scrub()
            return file, backups.put_in_place(draft, database, now)
