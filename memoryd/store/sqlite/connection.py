"""Named statements on aiosqlite connections, and the one that writes, with group commit.

SQLite before 3.51.3 can corrupt a WAL database when two connections write or checkpoint at the
same moment, so there is never a second writer.
"""

import asyncio
import json
import sqlite3
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence, Sized
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiosqlite
import numpy as np

from memoryd.schemas.errors import StoreError
from memoryd.store.sql import LIST_PARAMETER, Row, load_statements
from memoryd.store.sqlite.index.vectors import quantise

STATEMENTS = {
    name: LIST_PARAMETER.sub(r"IN (SELECT value FROM json_each(:\1))", text)
    for package in ("memoryd.store", "memoryd.store.sqlite")
    for name, text in load_statements(package).items()
}
BUSY_SECONDS = 10.0
# These read a few rows by an index, in less time than it takes to hand them to a thread.
_LOOK_UPS = frozenset(
    {
        *("projects.named", "projects.sharing_keys", "passages.get", "memories.get"),
        *("accesses.uses", "accesses.doubted_turns", "briefing.corrections"),
        *("sessions.known_as", "workers.states"),
    }
)
_MOST_LOOKED_UP = 64
_PLAIN_TYPES = frozenset({str, int, float, bool, type(None)})
# Older releases of SQLite leave this index out of `PRAGMA integrity_check`.
CHECK_TERMS = "INSERT INTO passage_terms (passage_terms) VALUES ('integrity-check')"
_NO_ROOM = (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN)
DAMAGE_ADVICE = (
    "It is damaged. `memoryd reindex` mends a damaged index; if that fails too, stop the daemon"
    " and run `memoryd restore`, which goes back to the last backup and keeps this file."
)


@contextmanager
def store_errors(path: Path) -> Iterator[None]:
    """Turn failures of the database into StoreError. Errors in a statement's data pass through."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.DataError, sqlite3.ProgrammingError):
        raise
    except sqlite3.DatabaseError as error:
        advice = f". {DAMAGE_ADVICE}" if is_damage(error) else ""
        # A quota or a cap on a file's size is reported as no more than an I/O error.
        if getattr(error, "sqlite_errorcode", 0) in _NO_ROOM:
            advice = ". Is the disk full?"
        raise StoreError(f"the store {path} cannot be used: {error}{advice}") from error


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # FTS5 reports some damage to its own tables as a plain error.
    signs = ("fts5", "vtable constructor", "SQL logic error")
    about_terms = any(sign in str(error) for sign in signs)
    return about_terms or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def require_sound(verdict: str) -> None:
    """Raise what `PRAGMA integrity_check` found as SQLite would raise it."""
    if verdict != "ok":
        error = sqlite3.DatabaseError(" ".join(verdict.split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def read_only_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"


async def connect(stack: AsyncExitStack, path: Path, *, writes: bool) -> aiosqlite.Connection:
    target = str(path) if writes else read_only_uri(path)
    db = await aiosqlite.connect(target, uri=not writes, isolation_level=None, timeout=BUSY_SECONDS)
    stack.push_async_callback(db.close)
    db.row_factory = sqlite3.Row
    return db


def connect_here(stack: AsyncExitStack, path: Path) -> sqlite3.Connection:
    """A read-only connection for this thread. In WAL mode, a writer does not hold it up."""
    db = sqlite3.connect(read_only_uri(path), uri=True, isolation_level=None, timeout=BUSY_SECONDS)
    stack.callback(db.close)
    db.row_factory = sqlite3.Row
    return db


class SqliteConnection:
    """Runs each statement on the least busy of its connections."""

    def __init__(self, path: Path, connections: Sequence[aiosqlite.Connection]) -> None:
        self._path = path
        self._busy = dict.fromkeys(connections, 0)

    async def run(self, statement: str, /, **parameters: object) -> Sequence[Row]:
        with self._connection() as db:
            return list(await db.execute_fetchall(STATEMENTS[statement], _adapt(parameters)))

    async def run_many(self, statement: str, rows: Sequence[Mapping[str, object]], /) -> None:
        if rows:
            with self._connection() as db:
                await db.executemany(STATEMENTS[statement], map(_adapt, rows))

    async def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        while not (rows := await self.run("upkeep.reserve_ids", table=table, count=count)):
            await self.run("upkeep.start_sequence", table=table)
        last = rows[0]["seq"]
        return range(last - count + 1, last + 1)

    async def last_id(self, table: str) -> int:
        [row] = await self.run("upkeep.last_id", table=table)
        return int(row["seq"])

    async def advance_ids(self, table: str, last: int) -> None:
        await self.run("upkeep.start_sequence", table=table)
        await self.run("upkeep.advance_ids", table=table, last=last)

    @contextmanager
    def _connection(self) -> Iterator[aiosqlite.Connection]:
        db = min(self._busy, key=self._busy.__getitem__)
        self._busy[db] += 1
        try:
            with store_errors(self._path):
                yield db
        finally:
            self._busy[db] -= 1


class Readers(SqliteConnection):
    """Also has a connection on the event loop, for the small look-ups that every search makes."""

    def __init__(
        self, path: Path, connections: Sequence[aiosqlite.Connection], at_hand: sqlite3.Connection
    ) -> None:
        super().__init__(path, connections)
        self._at_hand = at_hand

    async def run(self, statement: str, /, **parameters: object) -> Sequence[Row]:
        ids = parameters.get("ids")
        if statement not in _LOOK_UPS or (isinstance(ids, Sized) and len(ids) > _MOST_LOOKED_UP):
            return await super().run(statement, **parameters)
        with store_errors(self._path):
            return self._at_hand.execute(STATEMENTS[statement], _adapt(parameters)).fetchall()


def _adapt(parameters: Mapping[str, object]) -> Mapping[str, object]:
    if _PLAIN_TYPES.issuperset(map(type, parameters.values())) and isinstance(parameters, dict):
        return parameters
    adapted = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, list | tuple | range):
            adapted[name] = json.dumps(list(value))
        elif isinstance(value, np.ndarray):
            adapted[name] = quantise(value).tobytes()
    return adapted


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
