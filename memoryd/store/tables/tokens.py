"""Named API tokens. A secret is never stored, only its digest."""

import hashlib
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from memoryd.store.sql import Row, Table


class Token(NamedTuple):
    name: str
    read_only: bool
    created_at: float
    projects: tuple[int, ...]


class Tokens(Table):
    async def add(self, token: Token, secret: str) -> bool:
        """Store the token. Returns False if its name is taken."""
        added = await self._db.run(
            "tokens.add",
            name=token.name,
            digest=_digest(secret),
            read_only=token.read_only,
            created_at=token.created_at,
        )
        if added:
            rows = [{"name": token.name, "project_id": project} for project in token.projects]
            await self._db.run_many("tokens.allow", rows)
        return bool(added)

    async def find(self, secret: str) -> Token | None:
        return next(iter(_tokens(await self._db.run("tokens.find", digest=_digest(secret)))), None)

    async def listed(self) -> list[Token]:
        return _tokens(await self._db.run("tokens.listed"))

    async def remove(self, name: str) -> None:
        await self._db.run("tokens.remove", name=name)


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _tokens(rows: Sequence[Row]) -> list[Token]:
    grouped = groupby(rows, lambda row: (row["name"], bool(row["read_only"]), row["created_at"]))
    return [
        Token(*fields, tuple(row["project_id"] for row in own if row["project_id"]))
        for fields, own in grouped
    ]
