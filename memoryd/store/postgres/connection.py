"""Named statements on psycopg."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, cast

import numpy as np
import psycopg
from pgvector import HalfVector
from psycopg import AsyncConnection, errors, sql
from psycopg.rows import DictRow

from memoryd.schemas.errors import InvalidInputError, StoreError
from memoryd.store.sql import LIST_PARAMETER, Row, digest, load_statements

Session = AsyncConnection[DictRow]

TIMEOUT_SECONDS = 5
# Without these, a connection to a machine that vanished would be waited on for hours.
CONNECT_OPTIONS = {
    "connect_timeout": TIMEOUT_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
MAX_INDEXED_DIMENSIONS = 4000  # pgvector's limit.
VECTOR_INDEX = sql.SQL(
    "CREATE INDEX IF NOT EXISTS {name} ON vectors"
    " USING hnsw ((vector::halfvec({dimensions})) halfvec_cosine_ops) WHERE model = {model}"
)

_PARAMETER = re.compile(r"(?<!:):(\w+)")
_SOURCES = load_statements("memoryd.store") | load_statements("memoryd.store.postgres")


def _in_dialect(text: str) -> str:
    text = text.replace("%", "%%")
    return _PARAMETER.sub(r"%(\1)s", LIST_PARAMETER.sub(r"= ANY(:\1)", text))


STATEMENTS = {name: _in_dialect(text) for name, text in _SOURCES.items()}


@contextmanager
def store_errors(where: str) -> Iterator[None]:
    """Turn failures of the database into StoreError. Errors in a statement's data pass through."""
    try:
        yield
    except errors.ProgramLimitExceeded as error:
        raise InvalidInputError("a name or id is too long for PostgreSQL to index") from error
    except (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.InternalError,
        errors.InsufficientPrivilege,
    ) as error:
        raise StoreError(f"the store {where} cannot be used: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    """The first line of the message. Later ones may quote stored text."""
    return str(error).strip().partition("\n")[0]


class PostgresConnection:
    def __init__(
        self, where: str, acquire: Callable[[], AbstractAsyncContextManager[Session]]
    ) -> None:
        self._where, self._acquire = where, acquire

    async def run(self, statement: str, /, **parameters: Any) -> Sequence[Row]:
        text = STATEMENTS[statement]
        if "{dimensions}" in text:  # Part of a type, so it cannot be a parameter.
            text = text.replace("{dimensions}", str(len(parameters["vector"])))
        async with self._session() as session:
            cursor = await session.execute(text.encode(), _adapt(parameters))
            return await cursor.fetchall() if cursor.description else []

    async def run_many(self, statement: str, rows: Sequence[Mapping[str, object]], /) -> None:
        if rows and statement == "passages.set_vector":
            await self._index_vectors(str(rows[0]["model"]), np.size(cast(Any, rows[0]["vector"])))
        if rows and (text := STATEMENTS[statement]):
            async with self._session() as session, session.cursor() as cursor:
                await cursor.executemany(text.encode(), [_adapt(row) for row in rows])

    async def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        return [row["id"] for row in await self.run("upkeep.reserve_ids", table=table, count=count)]

    async def last_id(self, table: str) -> int:
        [row] = await self.run("upkeep.last_id", table=table)
        return int(row["id"])

    async def advance_ids(self, table: str, last: int) -> None:
        if last > await self.last_id(table):
            await self.run("upkeep.advance_ids", table=table, last=last)

    async def _index_vectors(self, model: str, dimensions: int) -> None:
        """Create a model's HNSW index with its first vectors, which give the dimensions."""
        name = f"vectors_of_{abs(digest(model)):x}"
        [index] = await self.run("upkeep.exists", name=name)
        if not index["present"] and dimensions <= MAX_INDEXED_DIMENSIONS:
            await self.run("upkeep.lock")
            parts = {"name": sql.Identifier(name), "dimensions": dimensions, "model": model}
            async with self._session() as session:
                await session.execute(VECTOR_INDEX.format(**parts))

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        with store_errors(self._where):
            async with self._acquire() as session:
                yield session


def _adapt(parameters: Mapping[str, object]) -> dict[str, object]:
    adapted = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, bool):
            adapted[name] = int(value)
        elif isinstance(value, tuple | range):
            adapted[name] = list(value)
        elif isinstance(value, np.ndarray):
            adapted[name] = HalfVector(value).to_text()
    return adapted
