"""The chat model's tokens, by UTC day."""

from memoryd.schemas.records import DAY
from memoryd.store.sql import Table


class Spend(Table):
    async def on_day(self, at: float) -> int:
        return await self._count("spend.on_day", day=int(at // DAY))

    async def reserve(self, at: float, tokens: int, cap: int) -> bool:
        """Count the tokens as spent, unless that would pass the day's cap."""
        day = int(at // DAY)
        await self._db.run("spend.open_day", day=day)
        return bool(await self._db.run("spend.reserve", day=day, tokens=tokens, cap=cap))

    async def correct(self, at: float, tokens: int) -> None:
        """Add the difference between what a call cost and what was reserved for it."""
        await self._db.run("spend.correct", day=int(at // DAY), tokens=tokens)
