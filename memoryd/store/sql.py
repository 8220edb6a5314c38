"""Named SQL statements, and the connection that runs them.

Statements in `queries/` are written once for every store. They take `:name` parameters, and
`IN (:name)` takes a list. Each store adapts them to its dialect, and adds the few of its own.
A condition that several of them share is written once, under a name, and used as `{file.name}`.
"""

import hashlib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import Any, Protocol, TypeVar, cast

from memoryd.schemas.errors import StoreError

Record = TypeVar("Record")

LIST_PARAMETER = re.compile(r"\bIN \(:(\w+)\)")
_HEADING = re.compile(r"^-- name: (\S+)\n", re.MULTILINE)
_COMMENT = re.compile(r"^--.*\n", re.MULTILINE)
_SHARED = re.compile(r"\{(\w+\.\w+)\}")


class Row(Protocol):
    def __getitem__(self, column: str, /) -> Any: ...

    def keys(self) -> Iterable[str]: ...


class Connection(Protocol):
    async def run(self, statement: str, /, **parameters: object) -> Sequence[Row]:
        """Run a statement by its name, and return its rows."""

    async def run_many(self, statement: str, rows: Sequence[Mapping[str, object]], /) -> None: ...

    async def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        """Ascending ids that no row of the table has had."""

    async def last_id(self, table: str) -> int:
        """The highest id that the table has given out, or 0."""

    async def advance_ids(self, table: str, last: int) -> None:
        """Have the table give out only ids above `last` from now on."""


class Table:
    def __init__(self, connection: Connection) -> None:
        self._db = connection

    async def _column(self, column: str, statement: str, /, **parameters: object) -> list[Any]:
        return [row[column] for row in await self._db.run(statement, **parameters)]

    async def _count(self, statement: str, /, **parameters: object) -> int:
        [row] = await self._db.run(statement, **parameters)
        return int(row["count"] or 0)

    async def _records(
        self, kind: type[Record], statement: str, /, **parameters: object
    ) -> list[Record]:
        return [as_record(kind, row) for row in await self._db.run(statement, **parameters)]


def load_statements(package: str) -> dict[str, str]:
    """The statements in a package's `queries` folder, each named `file.heading`."""
    statements = {}
    for file in (files(package) / "queries").iterdir():
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for name, body in zip(parts[::2], parts[1::2], strict=True):
            statements[f"{file.name.removesuffix('.sql')}.{name}"] = _COMMENT.sub("", body).strip()
    shared = {name for text in statements.values() for name in _SHARED.findall(text)}
    return {
        name: _SHARED.sub(lambda used: f"({statements[used[1]]})", text)
        for name, text in statements.items()
        if name not in shared
    }


def load_migrations(package: str) -> list[str]:
    """The scripts in a package's `migrations` folder. The nth leads to schema version n."""
    scripts = sorted((files(package) / "migrations").iterdir(), key=lambda file: file.name)
    return [file.read_text(encoding="utf-8") for file in scripts if file.name.endswith(".sql")]


def refuse_newer(where: object, version: int, newest: int) -> None:
    if version > newest:
        raise StoreError(
            f"the store {where} has schema version {version}, from a newer memoryd; this one"
            f" reads up to {newest}. Upgrade memoryd. The store was not changed."
        )


def as_record(kind: type[Record], row: Row) -> Record:
    columns = _columns(cast(Hashable, kind))
    return kind(*[bool(row[name]) if flag else row[name] for name, flag in columns])


def as_values(record: Any) -> list[object]:
    """Unlike `astuple`, this copies nothing."""
    return [getattr(record, name) for name, _ in _columns(record.__class__)]


def as_parameters(record: Any) -> dict[str, object]:
    return {name: getattr(record, name) for name, _ in _columns(record.__class__)}


def in_projects(projects: Sequence[int] | None) -> dict[str, object]:
    """The parameters that limit a statement to some projects. None means all."""
    return {"everywhere": projects is None, "projects": projects or []}


def take_ids(rows: Sequence[Row], size: str, budget: int) -> tuple[list[int], bool]:
    """The first rows' ids, until their `size` column adds up to `budget`, and whether it did."""
    for count, total in enumerate(accumulate(row[size] for row in rows), start=1):
        if total >= budget:
            return [row["id"] for row in rows[:count]], True
    return [row["id"] for row in rows], budget <= 0


def digest(text: str) -> int:
    """A hash that fits an integer column."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


@cache
def _columns(kind: Any) -> list[tuple[str, bool]]:
    return [(field.name, field.type is bool) for field in fields(kind)]
