"""Upkeep of the store: making and restoring backups, and rebuilding all that is derived."""

import asyncio
from functools import partial
from pathlib import Path

import structlog

from memoryd.config.home import Home
from memoryd.config.lock import Holder, try_lock
from memoryd.schemas.errors import InvalidInputError, MemorydError, NotFoundError, StoreError
from memoryd.schemas.records import Kind
from memoryd.schemas.replies import BackedUp, Reindexed
from memoryd.schemas.requests import Upkeep
from memoryd.schemas.settings import Settings
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.opening import backups_of, database_file
from memoryd.store.tables import Tables
from memoryd.store.tables.derived import Places, as_indexed
from memoryd.workers.dedup.duplicates import build_dedup_context

log = structlog.get_logger()

LOOK_SECONDS = 600

KINDS: tuple[Kind, ...] = ("memory", "distillation", "turn")


async def backup(runtime: Runtime, grant: Grant, _: Upkeep) -> BackedUp:
    file = await runtime.store.backup("manual", runtime.clock())
    return BackedUp(file=str(file), bytes=file.stat().st_size)


async def keep_backed_up(runtime: Runtime) -> None:
    """What is due is read from the backups themselves, so restarts put nothing off."""
    while True:
        period = runtime.settings.backup.every_hours * 3600
        try:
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
        return False  # Copies of an empty store must not push out those of a lost one.
    latest = await asyncio.to_thread(backups.latest)
    return latest is None or abs(runtime.clock() - latest.at) >= period


def list_backups(home: Home, settings: Settings) -> list[Path]:
    """Every copy of the store, oldest first, counting those that a restore replaced."""
    backups = backups_of(home, settings)
    return [copy.file for copy in backups.copies()] if backups else []


def restore_backup(
    home: Home, settings: Settings, file: Path | None, now: float
) -> tuple[Path, Path | None]:
    """Returns the backup that was used, and where the store that it replaced is kept.

    This is no operation of the service, which could not start on a damaged store.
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
            if not (latest := backups.latest()):
                raise NotFoundError(f"there is no backup in {backups.folder}")
            file = latest.file
        return file, backups.restore(file, database, now)


async def reindex(runtime: Runtime, grant: Grant, _: Upkeep) -> Reindexed:
    """It removes no item, so however it ends, running it again is safe."""
    async with runtime.store.reindexing() as mended:
        before = await runtime.store.read.projects.counts()
        async with runtime.store.write() as tables:
            await tables.derived.drop_strays()
        passes = [await _reindex_kind(runtime, kind) for kind in KINDS]
    runtime.supervisor.wake("encoding")
    return Reindexed(
        before=before,
        after=await runtime.store.read.projects.counts(),
        items=sum(seen for seen, _ in passes),
        corrected=sum(corrected for _, corrected in passes),
        mended=mended,
    )


async def _reindex_kind(runtime: Runtime, kind: Kind) -> tuple[int, int]:
    """How many items it saw, and how many of them it corrected."""
    places = Places()
    last = seen = corrected = 0
    while True:
        async with runtime.store.write() as tables:
            if not (ids := await tables.derived.step(kind, last)):
                # Fewer is no fault: items may have been forgotten meanwhile.
                if (held := await tables.derived.count(kind)) > seen:
                    raise StoreError(
                        f"reindex reached {seen:,} of {held:,} items of the kind {kind}."
                        " None was removed; `memoryd restore` goes back to the last backup."
                    )
                return seen, corrected
            rows = await tables.derived.searchable(kind, ids)
            items = await runtime.cpu.map(partial(as_indexed, kind), rows)
            corrected += await tables.derived.renew(kind, ids, items, places)
            if kind == "memory":
                await _rehash(runtime, tables, ids)
        last, seen = ids[-1], seen + len(ids)


async def _rehash(runtime: Runtime, tables: Tables, ids: list[int]) -> None:
    memories = await tables.memories.get(ids)
    dedup = runtime.settings.dedup
    contexts = await runtime.cpu.map(lambda m: build_dedup_context(m, dedup), memories)
    pairs = zip(memories, contexts, strict=True)
    await tables.derived.set_hashes({m.id: (c.normal, c.signature) for m, c in pairs})
