"""The fleet's own connections and tables, which hold nothing that cannot be made again."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files

import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.schema import SchemaManager
from psycopg_pool import AsyncConnectionPool

from memoryd.schemas.errors import StoreError
from memoryd.store.postgres.connection import CONNECT_OPTIONS, TIMEOUT_SECONDS, first_line
from memoryd.store.sql import digest

MOST_CONNECTIONS = 4
RETRY_SECONDS = 1.0
HEARTBEAT_SECONDS = 2.0
# A node that has been silent for this long is taken to be gone.
SILENCE_SECONDS = 10.0


def reason(error: Exception) -> str:
    """Procrastinate wraps the driver's errors, which say more."""
    return first_line(error.__cause__ if isinstance(error.__cause__, psycopg.Error) else error)


@contextmanager
def as_store_errors() -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, ConnectorException) as error:
        raise StoreError(f"PostgreSQL cannot be used: {reason(error)}") from error


@asynccontextmanager
async def open_pool(url: str) -> AsyncIterator[AsyncConnectionPool]:
    pool = AsyncConnectionPool(
        url,
        kwargs=CONNECT_OPTIONS,
        min_size=1,
        max_size=MOST_CONNECTIONS,
        open=False,
        configure=_configure,
        check=AsyncConnectionPool.check_connection,
        timeout=TIMEOUT_SECONDS,
        reconnect_timeout=2 * RETRY_SECONDS,  # The pool's own pauses would grow to minutes.
    )
    await pool.open()
    try:
        yield pool
    finally:
        await pool.close(timeout=RETRY_SECONDS)


async def _configure(connection: psycopg.AsyncConnection) -> None:
    await connection.set_autocommit(True)
    # A job that a crash loses is made again by the next poll, so none waits for the disk.
    await connection.execute("SET synchronous_commit = off")


async def create_tables(pool: AsyncConnectionPool) -> None:
    """Nodes that start together take turns, and only the first finds anything to do."""
    scripts = {
        "procrastinate_jobs": SchemaManager.get_schema(),
        "nodes": (files(__package__) / "nodes.sql").read_text(encoding="utf-8"),
    }
    with as_store_errors():
        async with pool.connection() as connection, connection.transaction():
            await connection.execute("SET LOCAL synchronous_commit = on")
            await connection.execute("SELECT pg_advisory_xact_lock(%s)", [digest("fleet tables")])
            for table, script in scripts.items():
                found = await connection.execute(
                    "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s",
                    [table],
                )
                if not found.rowcount:
                    await connection.execute(script.encode())
