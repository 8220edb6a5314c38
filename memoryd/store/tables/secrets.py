"""Secrets that were stored before the rules of redaction knew them."""

import asyncio
from collections.abc import Sequence

from memoryd.schemas.records import Kind, Memory, Turn
from memoryd.store.sql import Row
from memoryd.store.tables.derived import Derived, Places, as_indexed
from memoryd.store.tables.passages import ItemTable
from memoryd.text.redaction import REDACTED, redact, secrets_in

EDITS_IN_A_PAGE = 20
# So much of a secret's start is taken for a quotation of it. A shorter secret may be any word.
QUOTED_CHARACTERS = 8


class Secrets(ItemTable):
    async def holding(self, kind: Kind, *, first_only: bool = False) -> list[int]:
        """The ids of the items that redaction would change, oldest first."""
        derived, found, after = Derived(self._db, self._passages), list[int](), 0
        while not (found and first_only) and (ids := await derived.step(kind, after)):
            rows = await self._db.run(f"secrets.{kind}_texts", ids=ids)
            found += await asyncio.to_thread(_with_secrets, rows)
            after = ids[-1]
        return found

    async def count_edits(self) -> int:
        """How many of the gateway's edits hold one."""
        count = after = 0
        while rows := await self._db.run("secrets.edit_texts", after=after, limit=EDITS_IN_A_PAGE):
            count += len(await asyncio.to_thread(_with_secrets, rows))
            after = rows[-1]["id"]
        return count

    async def redact(self, memories: Sequence[Memory], sources: Sequence[Turn]) -> dict[int, str]:
        """Redact memories in place, and return the new texts.

        A memory may quote a secret of its sources without the name that gave it away.
        """
        if not memories:
            return {}
        texts = await asyncio.to_thread(_redacted, memories, sources)
        ids, derived = list(texts), Derived(self._db, self._passages)
        await self._db.run_many("secrets.set_memory", [{"id": n, "text": texts[n]} for n in ids])
        await self._db.run("secrets.drop_given", ids=ids)
        await self._passages.remove("memory", ids)
        items = [as_indexed("memory", row) for row in await derived.searchable("memory", ids)]
        await derived.renew("memory", ids, items, Places())
        return texts


def _with_secrets(rows: Sequence[Row]) -> list[int]:
    return [row["id"] for row in rows if secrets_in(row["text"])]


def _redacted(memories: Sequence[Memory], sources: Sequence[Turn]) -> dict[int, str]:
    secrets = {s for turn in sources for s in secrets_in(turn.text) if len(s) >= QUOTED_CHARACTERS}
    texts = {}
    for memory in memories:
        text = redact(memory.text)
        for secret in sorted(secrets, key=len, reverse=True):
            first, *rests = text.split(secret[:QUOTED_CHARACTERS])
            tail = secret[QUOTED_CHARACTERS:]
            text = REDACTED.join([first, *(_after_shared_start(rest, tail) for rest in rests)])
        if text != memory.text:
            texts[memory.id] = text
    return texts


def _after_shared_start(text: str, other: str) -> str:
    """A quotation may be cut short, so only as much goes as is the same."""
    differences = (n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b)
    return text[next(differences, len(other)) :]
