"""The strings that were forgotten. Every turn and memory passes them on its way into the store."""

import asyncio
from collections.abc import Sequence

from memoryd.store.sql import Table
from memoryd.text.masking import Ban, mask


class Bans(Table):
    async def listed(self) -> list[Ban]:
        rows = await self._db.run("bans.listed")
        return [Ban(row["length"], row["sieve"], row["digest"]) for row in rows]

    async def add(self, bans: Sequence[Ban]) -> None:
        await self._db.run_many("transfer.write_ban", [ban._asdict() for ban in bans])
        await self._db.run("notes.drop_all_held")  # No search for the string looks there.

    async def masked(self, texts: Sequence[str]) -> Sequence[str]:
        """Called within the write, so that nothing prepared before a forget gets in after it."""
        if not (bans := await self.listed()):
            return texts
        return await asyncio.to_thread(lambda: [mask(text, bans) for text in texts])
