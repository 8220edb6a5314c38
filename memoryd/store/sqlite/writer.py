"""The one connection that writes and checkpoints, with group commit.

SQLite before 3.51.3 can corrupt a WAL database when two connections write or checkpoint at the
same moment, so there is never a second one.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiosqlite

from memoryd.schemas.errors import StoreError
from memoryd.store.sqlite.connection import store_errors


@dataclass
class _Group:
    """The writes that share one SQLite transaction, and so one fsync. Each has a savepoint."""

    unfinished: bool = False  # The last write raised or was cancelled, and is yet to be undone.
    error: StoreError | None = None


class Writer:
    def __init__(self, path: Path, db: aiosqlite.Connection) -> None:
        self._path = path
        self._db = db
        self._lock = asyncio.Lock()
        self._group: _Group | None = None
        self._commits: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """All that the block writes is durable when it ends, and none of it if it raises."""
        async with self._lock:
            await self._undo_unfinished()
            begins = self._group is None
            group = self._group = self._group or _Group()
            # The lock is fair, so this commits after the writes that already wait for it. As a
            # task of its own, it also tidies up after a caller that is cancelled.
            try:
                if begins:
                    await self._begin(group)
                group.unfinished = True
                await self._execute("SAVEPOINT unit")
                yield
                group.unfinished = False
            finally:
                commit = asyncio.create_task(self._commit(group))
                self._commits.add(commit)
                commit.add_done_callback(self._commits.discard)
        await asyncio.shield(commit)
        if group.error:
            raise group.error

    async def checkpoint(self) -> None:
        """Move the write-ahead log into the database, and empty it."""
        async with self._lock:
            await self._end_group()
            with store_errors(self._path):
                [(busy, _, _)] = await self._db.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise StoreError(f"a long read of {self._path} keeps its log from being emptied")

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[aiosqlite.Connection]:
        """The connection itself, outside any transaction, while all other writes wait."""
        async with self._lock:
            await self._end_group()
            with store_errors(self._path):
                yield self._db

    async def drain(self) -> None:
        await asyncio.gather(*self._commits)

    async def _begin(self, group: _Group) -> None:
        try:
            await self._execute("BEGIN IMMEDIATE")
        except StoreError as error:
            await self._abandon(group, error)
            raise

    async def _commit(self, group: _Group) -> None:
        async with self._lock:
            if self._group is group:
                await self._end_group()

    async def _end_group(self) -> None:
        await self._undo_unfinished()
        if group := self._group:
            try:
                await self._execute("COMMIT")
            except StoreError as error:
                await self._abandon(group, error)
            self._group = None

    async def _undo_unfinished(self) -> None:
        if (group := self._group) and group.unfinished:
            try:
                await self._execute("ROLLBACK TO unit")
                group.unfinished = False
            except StoreError:
                # After a full disk or an I/O error, SQLite has undone the whole transaction.
                cause = f"the store {self._path} could not be written: is the disk full?"
                await self._abandon(group, StoreError(cause))

    async def _abandon(self, group: _Group, error: StoreError) -> None:
        group.error = error
        self._group = None
        with suppress(sqlite3.Error):
            await self._db.execute_fetchall("ROLLBACK")

    async def _execute(self, statement: str) -> None:
        with store_errors(self._path):
            await self._db.execute_fetchall(statement)
