"""The nodes of a fleet: which are alive, and the events that pass between them."""

import asyncio
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass

import psycopg
from psycopg import AsyncConnection
from psycopg.errors import UndefinedTable
from psycopg.rows import class_row
from psycopg_pool import AsyncConnectionPool

from memoryd.daemon.fleet.database import RETRY_SECONDS, SILENCE_SECONDS, as_store_errors
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.events import Event
from memoryd.schemas.records import WorkerName
from memoryd.store.postgres.connection import CONNECT_OPTIONS

_SILENT = "seen_at < now() - make_interval(secs => %s)"
_LIVE = f"""
    SELECT id, host, pid, api, workers, mqtt, model, tag, blocked FROM nodes
    WHERE NOT {_SILENT} ORDER BY host, pid, id
"""
_ANNOUNCE = """
    INSERT INTO nodes (id, host, pid, api, workers, mqtt, model, tag, blocked) VALUES (
        %(id)s, %(host)s, %(pid)s, %(api)s, %(workers)s, %(mqtt)s, %(model)s, %(tag)s, %(blocked)s
    )
    ON CONFLICT (id) DO UPDATE SET tag = excluded.tag, blocked = excluded.blocked, seen_at = now()
"""

# A notification holds under 8,000 bytes, and an event is a few ids.
EVENTS_IN_A_MESSAGE = 20

_KINDS = {kind.name(): kind for kind in Event.__subclasses__()}


class OtherModelError(MemorydError):
    """Two models on one store would each replace the other's vectors, without end."""


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    pid: int
    api: bool
    workers: bool
    mqtt: bool
    model: str
    tag: str | None
    blocked: list[WorkerName]

    def check_model(self, others: list["Node"]) -> None:
        for other in others:
            same = self.tag == other.tag if self.tag and other.tag else self.model == other.model
            if other.id != self.id and not same:
                theirs = "other files of that name" if self.model == other.model else other.model
                raise OtherModelError(
                    f"the embedding model here is {self.model}, but the node on {other.host}"
                    f" (pid {other.pid}) uses {theirs}. Set embedding.model to match,"
                    " or stop every node before changing it."
                )


class Nodes:
    def __init__(self, pool: AsyncConnectionPool) -> None:
        self._pool = pool

    async def live(self) -> list[Node]:
        with as_store_errors():
            async with self._pool.connection() as connection:
                try:
                    return await _live(connection)
                except UndefinedTable:  # Nothing has written to this database yet.
                    return []

    async def announce(self, node: Node) -> list[Node]:
        """Say that the node is alive, unless its model differs. Returns all that are."""
        with as_store_errors():
            async with self._pool.connection() as connection, connection.transaction():
                # A node that freezes here must not keep the others from their heartbeats.
                await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '3s'")
                await connection.execute("LOCK nodes IN EXCLUSIVE MODE")
                await connection.execute(f"DELETE FROM nodes WHERE {_SILENT}", [SILENCE_SECONDS])
                await connection.execute(_ANNOUNCE, asdict(node))
                node.check_model(live := await _live(connection))
                return live

    async def leave(self, node_id: str) -> None:
        with as_store_errors():
            async with self._pool.connection() as connection:
                await connection.execute("DELETE FROM nodes WHERE id = %s", [node_id])


async def _live(connection: AsyncConnection) -> list[Node]:
    async with connection.cursor(row_factory=class_row(Node)) as cursor:
        await cursor.execute(_LIVE, [SILENCE_SECONDS])
        return await cursor.fetchall()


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
