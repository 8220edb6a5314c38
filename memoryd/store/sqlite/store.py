"""The Store protocol on one SQLite file."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import aiosqlite

from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import Clock
from memoryd.store.protocol import Damage, Reason
from memoryd.store.search import Pool, Probe
from memoryd.store.sqlite import journal, room
from memoryd.store.sqlite.backup import Backups
from memoryd.store.sqlite.connection import (
    Readers,
    SqliteConnection,
    Writer,
    connect,
    connect_here,
    store_errors,
)
from memoryd.store.sqlite.index.search import Index
from memoryd.store.sqlite.integrity import find_damage, repair_indexes
from memoryd.store.sqlite.migrate import MIGRATIONS, migrate, schema_version
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion, Losses, Sought

Result = TypeVar("Result")

OLDEST_SQLITE = (3, 37)  # The first with STRICT tables.
READERS = 3
MERGE_PAGES = 200
WRITER_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -16000;
    PRAGMA journal_size_limit = 8000000;
"""


class SqliteStore:
    def __init__(
        self,
        path: Path,
        readers: Readers,
        writer: aiosqlite.Connection | None,
        backups: Backups | None,
        shown: Path,
    ) -> None:
        """`shown` is the store's own file, where `path` is an empty stand-in for it."""
        self.path = path
        self._shown = shown
        self.read = Tables(readers)
        self._writer = Writer(path, writer) if writer else None
        self._writes = SqliteConnection(path, [writer] if writer else [])
        self._tables = Tables(self._writes)
        self._index = Index(path)
        self._index_thread = ThreadPoolExecutor(1, "index")
        self._backups = backups
        # One thread, as a backup goes on to its end even if its caller is cancelled.
        self._backup_thread = ThreadPoolExecutor(1, "backup")
        self._backup_lock = asyncio.Lock()
        self._reindex_lock = asyncio.Lock()
        self._written_at = time.monotonic()

    @property
    def description(self) -> str:
        trouble = f": {room.FULL}" if room.is_full(self.path) else ""
        return f"{self._shown} (SQLite {sqlite3.sqlite_version}){trouble}"

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._written_at

    @asynccontextmanager
    async def write(self, *, derived: bool = False) -> AsyncIterator[Tables]:
        async with self._writable().transaction():
            yield self._tables
        self._written_at = time.monotonic()

    def anticipate(self, probe: Probe) -> None:
        self._index_thread.submit(self._index.match, probe)  # If it fails, so will the search.

    async def search(self, probe: Probe) -> Pool:
        with store_errors(self.path):
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._index_thread, self._index.search, probe)

    async def backup(self, reason: Reason, now: float) -> Path:
        backups = self._own_backups()
        async with self._backup_lock:
            if await self.read.forgetting.unscrubbed():  # The copy would have the deleted terms.
                await self._merge_terms()
            return await self._in_turn(lambda: backups.make(self.path, reason, now))

    @asynccontextmanager
    async def forgetting(self, sought: Sought, *, dry_run: bool) -> AsyncIterator[list[Path]]:
        async with self._backup_lock:
            if backups := self._backups:
                yield await self._in_turn(lambda: backups.holding(sought, self.path, dry_run))
            else:
                yield []

    async def journal(self, losses: Losses) -> None:
        if self._backups:
            await asyncio.to_thread(journal.append, self._backups.folder, losses)

    async def backups_to_scrub(self) -> list[Path]:
        return await asyncio.to_thread(self._backups.noted) if self._backups else []

    @asynccontextmanager
    async def rewriting(self, backup: Path) -> AsyncIterator[tuple["SqliteStore", Deletion]]:
        backups = self._own_backups()
        async with self._backup_lock:
            try:
                draft, deletion = await self._in_turn(lambda: backups.draft_of(backup))
                async with open_sqlite(draft, writes=True) as store:
                    yield store, deletion
                    await store.scrub()
                await self._in_turn(lambda: backups.replace(backup, draft))
            finally:
                await self._in_turn(lambda: backups.drop_unfinished(self.path))

    @asynccontextmanager
    async def reindexing(self) -> AsyncIterator[bool]:
        async with self._reindex_lock:
            async with self._writable().exclusive() as db:
                mended = await repair_indexes(db)
            async with self.write():
                await self._writes.run("derived.drop_stray_terms")
                await self._writes.run("derived.drop_broken_vectors")
            try:
                yield mended
            finally:
                # The index in memory does not notice terms that change under the same id.
                stale, self._index = self._index, Index(self.path)
                self._index_thread.submit(stale.close)

    async def scrub(self) -> None:
        async with self._backup_lock:  # The log cannot be emptied while a backup reads it.
            deletions = await self.read.forgetting.deletions()
            await self._merge_terms()
            await room.give_back(self._writable())
            await self._writable().checkpoint()
        async with self.write() as tables:
            await tables.forgetting.note_scrubbed(deletions)

    async def check(self) -> list[Damage]:
        with store_errors(self.path):
            return await asyncio.to_thread(find_damage, self.path)

    async def close(self) -> None:
        if self._writer:
            await self._writer.drain()
        await asyncio.wrap_future(self._index_thread.submit(self._index.close))
        self._index_thread.shutdown()
        await asyncio.to_thread(self._backup_thread.shutdown)
        with suppress(StoreError, OSError):
            await self._rescue()

    async def _rescue(self) -> None:
        """A file that was deleted lives on until it is closed, so all of it can still be saved.

        If the backups were deleted with it, that was meant.
        """
        if self._writer and self._backups and not self.path.exists() and self._backups.copies():
            async with self._writer.exclusive() as db:
                with self._backups.rescuing(time.time()) as file:
                    await db.execute_fetchall("VACUUM INTO ?", [str(file)])

    async def _merge_terms(self) -> None:
        """Deleted terms stay in the index until its segments are merged into one.

        FTS5 begins that for a negative number of pages. A step that wrote fewer than two rows had
        nothing left to do.
        """
        pages, written = -MERGE_PAGES, 2
        while written >= 2:
            async with self.write():
                [before] = await self._writes.run("upkeep.rows_written")
                await self._writes.run("upkeep.merge_terms", pages=pages)
                [after] = await self._writes.run("upkeep.rows_written")
            pages, written = MERGE_PAGES, after["count"] - before["count"]

    async def _in_turn(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._backup_thread.submit(work))

    def _own_backups(self) -> Backups:
        if not (self._backups and self._writer):
            raise StoreError("the store was not opened for backups")
        return self._backups

    def _writable(self) -> Writer:
        if self._writer is None:
            raise StoreError("the store was opened only to read")
        return self._writer


@asynccontextmanager
async def open_sqlite(
    path: Path, *, writes: bool, backups: Backups | None = None, clock: Clock = time.time
) -> AsyncIterator[SqliteStore]:
    """Only the holder of the home's lock may ask for `writes`."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"memoryd needs SQLite 3.37 or later, and this Python has {sqlite3.sqlite_version}."
            " Install memoryd with a newer Python, such as one from uv or conda"
        )
    shown = path
    async with AsyncExitStack() as stack:
        with store_errors(path):
            room.make_room(path)
            version = await _version(path)
            if not writes and version == 0:
                # Nothing is stored yet, and a reader must not be the one to create the file.
                path = Path(stack.enter_context(TemporaryDirectory())) / path.name
                writes = True
            elif not writes and version < len(MIGRATIONS):
                raise StoreError(f"the store {path} needs upgrading: run `memoryd wait` once")
            if backups and 0 < version < len(MIGRATIONS):
                await asyncio.to_thread(backups.make, path, "upgrade", clock())
            writer = await _open_writer(stack, path, version) if writes else None
            threads = [await connect(stack, path, writes=False) for _ in range(READERS)]
            readers = Readers(path, threads, connect_here(stack, path))
        if writer and backups:  # A backup that is being rewritten needs no reserve.
            room.refill_reserve(path)
        store = SqliteStore(path, readers, writer, backups, shown)
        stack.push_async_callback(store.close)
        yield store


async def needs_upgrade(path: Path) -> bool:
    with store_errors(path):
        room.make_room(path)
        return 0 < await _version(path) < len(MIGRATIONS)


async def _version(path: Path) -> int:
    try:
        await asyncio.to_thread(path.stat)
    except FileNotFoundError:
        return 0
    except OSError as error:
        raise StoreError(f"the store {path} cannot be opened: {error.strerror}") from error
    async with AsyncExitStack() as stack:
        return await schema_version(path, await connect(stack, path, writes=False))


async def _open_writer(stack: AsyncExitStack, path: Path, version: int) -> aiosqlite.Connection:
    await asyncio.to_thread(_create_private, path)
    db = await connect(stack, path, writes=True)
    if not version:
        await db.executescript(room.MAP_PAGES)
    await db.executescript(WRITER_PRAGMAS)
    await migrate(path, db, version)
    with suppress(StoreError):  # Only tidying, which must not keep a full disk from being read.
        await SqliteConnection(path, [db]).run("upkeep.clear_changes")
    return db


def _create_private(path: Path) -> None:
    """SQLite gives its log and shared memory files the mode of the database."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"the store {path} cannot be created: {error.strerror}") from error
