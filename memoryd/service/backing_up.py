"""Backups, on request and by schedule."""

import asyncio

import structlog

from memoryd.schemas.errors import MemorydError
from memoryd.schemas.replies import BackedUp
from memoryd.schemas.requests import Upkeep
from memoryd.service.core import Core
from memoryd.store.opening import backups_of

log = structlog.get_logger()

LOOK_SECONDS = 600


class BackingUp(Core):
    async def backup(self, _: Upkeep) -> BackedUp:
        file = await self._store.backup("manual", self._with.clock())
        return BackedUp(file=str(file), bytes=file.stat().st_size)

    async def keep_backed_up(self) -> None:
        """What is due is read from the backups themselves, so restarts put nothing off."""
        while True:
            period = self.settings.backup.every_hours * 3600
            try:
                if period and await self._backup_is_due(period):
                    file = await self._store.backup("scheduled", self._with.clock())
                    log.info("backed up", file=str(file))
            except (MemorydError, OSError) as error:
                log.error("backup failed", error=str(error))
            await asyncio.sleep(min(period or LOOK_SECONDS, LOOK_SECONDS))

    async def _backup_is_due(self, period: float) -> bool:
        backups = backups_of(self._home, self.settings)
        if backups is None:
            return False
        counts = await self._store.read.projects.counts()
        if not (counts.turns or counts.memories):
            return False  # Copies of an empty store must not push out those of a lost one.
        latest = await asyncio.to_thread(backups.latest)
        return latest is None or abs(self._with.clock() - latest.at) >= period
