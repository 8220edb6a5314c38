"""Carries events and word of progress between nodes. As on the bus, a loss costs only a delay."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import psycopg
from psycopg_pool import AsyncConnectionPool

from memoryd.daemon.fleet.database import RETRY_SECONDS
from memoryd.schemas.events import Event
from memoryd.store.postgres.connection import CONNECT_OPTIONS

# A notification holds under 8,000 bytes, and an event is a few ids.
EVENTS_IN_A_MESSAGE = 20

_KINDS = {kind.name(): kind for kind in Event.__subclasses__()}


class Relay:
    def __init__(self, pool: AsyncConnectionPool, node_id: str, capacity: int) -> None:
        self._pool = pool
        self._node_id = node_id
        self._outbox: deque[Event] = deque(maxlen=capacity)
        self._news = asyncio.Event()

    def tell(self, event: Event | None = None) -> None:
        """With no event, the others hear only that there was progress."""
        if event:
            self._outbox.append(event)
        self._news.set()

    async def keep_sending(self) -> None:
        while await self._news.wait():
            await self.send()

    async def send(self) -> None:
        while self._news.is_set() or self._outbox:
            self._news.clear()
            count = min(len(self._outbox), EVENTS_IN_A_MESSAGE)
            events = [self._outbox.popleft() for _ in range(count)]
            message = json.dumps([self._node_id, [(e.name(), asdict(e)) for e in events]])
            with suppress(psycopg.Error):
                async with self._pool.connection() as connection:
                    await connection.execute("SELECT pg_notify('memoryd_events', %s)", [message])

    async def listen(self, url: str, hear: Callable[[str, list[Event]], None]) -> None:
        """Call `hear` with the sender and the events of each message from another node."""
        conninfo = psycopg.conninfo.make_conninfo(url, **CONNECT_OPTIONS)
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(conninfo, autocommit=True) as line:
                    await line.execute("LISTEN memoryd_events")
                    async for notice in line.notifies():
                        with suppress(ValueError, TypeError, KeyError):  # From another version.
                            sender, events = json.loads(notice.payload)
                            if sender != self._node_id:
                                hear(sender, [_KINDS[name](**fields) for name, fields in events])
            await asyncio.sleep(RETRY_SECONDS)
