"""The Store protocol on a PostgreSQL database that many nodes may share, and its migrations."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from memoryd.schemas.errors import InvalidInputError, StoreError
from memoryd.store.postgres.connection import (
    CONNECT_OPTIONS,
    TIMEOUT_SECONDS,
    PostgresConnection,
    Session,
    first_line,
    store_errors,
)
from memoryd.store.postgres.search import Search
from memoryd.store.protocol import Damage, Reason
from memoryd.store.search import Pool, Probe
from memoryd.store.sql import load_migrations, refuse_newer
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Losses, Sought

MAX_CONNECTIONS = 8
# Parameters switch a statement's filters on and off, so a generic plan would be slow.
# The timeout frees the write lock of a node that froze.
SESSION_SETTINGS = b"""
    SET plan_cache_mode = force_custom_plan;
    SET jit = off;
    SET synchronous_commit = on;
    SET idle_in_transaction_session_timeout = '60s';
    SET hnsw.iterative_scan = relaxed_order;
    SET hnsw.ef_search = 100;
"""
# libpq ends a password at its first @ or /, and would take the rest for a host or a database.
_STRAY_AT = re.compile(r"\w+://[^@/]*[@/][^?]*@")

MIGRATIONS = load_migrations(__package__)


class PostgresStore:
    quiet_seconds = 0.0  # Another node may have written just now.

    def __init__(self, where: str, version: int, pool: AsyncConnectionPool[Session]) -> None:
        self.description = f"{where} (PostgreSQL {version // 10000})"
        self._where, self._pool = where, pool
        self._reads = PostgresConnection(where, pool.connection)
        self.read = Tables(self._reads)
        self._search = Search(self._reads)
        self._write_lock = asyncio.Lock()

    @asynccontextmanager
    async def write(self, *, derived: bool = False) -> AsyncIterator[Tables]:
        """Writes run one at a time across all nodes, as on SQLite. Deduplication relies on it."""
        # Writers of this node queue here, so that they do not take up every connection.
        lock = nullcontext() if derived else self._write_lock
        with store_errors(self._where):
            async with lock, self._pool.connection() as session, session.transaction():
                db = _statements_on(self._where, session)
                if not derived:
                    await db.run("upkeep.lock")
                yield Tables(db)

    def anticipate(self, probe: Probe) -> None:
        pass  # Nothing to gain: the keyword and vector searches run concurrently.

    async def search(self, probe: Probe) -> Pool:
        return await self._search(probe)

    async def backup(self, reason: Reason, now: float) -> Path:
        raise InvalidInputError("back a PostgreSQL store up with its own tools, such as pg_dump")

    def forgetting(
        self, sought: Sought, *, dry_run: bool
    ) -> AbstractAsyncContextManager[list[Path]]:
        return nullcontext([])  # memoryd makes no backups of PostgreSQL.

    async def journal(self, losses: Losses) -> None:
        pass

    async def backups_to_scrub(self) -> list[Path]:
        return []

    def rewriting(self, backup: Path) -> NoReturn:
        raise InvalidInputError("memoryd keeps no backups of a PostgreSQL store")

    @asynccontextmanager
    async def reindexing(self) -> AsyncIterator[bool]:
        yield False  # PostgreSQL repairs its own indexes, with REINDEX.

    async def scrub(self) -> str | None:
        async with self.write() as tables:
            await tables.forgetting.note_scrubbed(await tables.forgetting.deletions())
        return "PostgreSQL keeps deleted rows in its files until VACUUM FULL is run."

    async def check(self) -> list[Damage]:
        return [
            Damage(f"the index {row['name']} is invalid: run REINDEX on it", derived=False)
            for row in await self._reads.run("upkeep.invalid_indexes")
        ]


@asynccontextmanager
async def open_postgres(url: str) -> AsyncIterator[PostgresStore]:
    where = _without_secrets(url)
    options: dict[str, Any] = {"autocommit": True, "row_factory": dict_row, **CONNECT_OPTIONS}
    with store_errors(where):  # Connecting once, outside the pool, gives the reason if it fails.
        async with await Session.connect(url, **options) as session:
            await migrate(where, session, _statements_on(where, session))
            version = session.info.server_version
    pool: AsyncConnectionPool[Session] = AsyncConnectionPool(
        url,
        kwargs=options,
        min_size=1,
        max_size=MAX_CONNECTIONS,
        open=False,
        configure=_configure,
        check=AsyncConnectionPool.check_connection,
        timeout=TIMEOUT_SECONDS,
        # Giving up soon keeps the back-off short. The next request starts a new attempt.
        reconnect_timeout=TIMEOUT_SECONDS,
    )
    await pool.open()
    try:
        yield PostgresStore(where, version, pool)
    finally:
        await pool.close(timeout=1)


async def _configure(session: Session) -> None:
    await session.execute(SESSION_SETTINGS)


def _statements_on(where: str, session: Session) -> PostgresConnection:
    return PostgresConnection(where, lambda: nullcontext(session))


def _without_secrets(url: str) -> str:
    invalid = InvalidInputError(
        "the store's URL is not valid for PostgreSQL."
        " In a name or password, write @ as %40, / as %2F and % as %25"
    )
    if _STRAY_AT.match(url):
        raise invalid
    try:
        parts = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise invalid from None
    port = f":{parts['port']}" if parts.get("port") else ""
    return f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"


async def migrate(where: str, session: Session, db: PostgresConnection) -> None:
    """Apply the missing migrations in one locked transaction, so that nodes can start together."""
    if await _version(where, db) == len(MIGRATIONS):
        return
    try:
        async with session.transaction():
            await db.run("upkeep.lock")
            await db.run("upkeep.start_format")
            version = await _version(where, db)
            for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
                await session.execute(script.encode())
                await db.run("upkeep.set_format", version=number)
    except errors.DuplicateTable as error:
        raise StoreError(f"{where} is another program's database: {first_line(error)}") from error
    except (errors.FeatureNotSupported, errors.UndefinedFile, errors.UndefinedObject) as error:
        raise StoreError(f"{where} needs pgvector 0.8 or later: {first_line(error)}") from error


async def _version(where: str, db: PostgresConnection) -> int:
    [table] = await db.run("upkeep.exists", name="memoryd_format")
    version = int((await db.run("upkeep.format"))[0]["version"]) if table["present"] else 0
    refuse_newer(where, version, len(MIGRATIONS))
    return version
