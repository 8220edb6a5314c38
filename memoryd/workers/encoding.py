"""Encoding: checks new memories for duplicates, and embeds passages.

Passages are cut and indexed by keyword in the transaction that stores their item, so that all
that is acknowledged can be found at once. What is slow is left to this worker.
"""

from itertools import chain

from cachetools import LRUCache

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder
from memoryd.schemas import events
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.records import Item
from memoryd.store.sql import digest
from memoryd.text.passages import meaning_of
from memoryd.workers.dedup.settling import settle
from memoryd.workers.worker import LANES, Lane, Resources, Worker, lanes_holding

# Small enough that a new memory does not wait long for its duplicate check.
BATCH = 32
RECENT_VECTORS = 2048
MEMORY_LANE = Lane("memories")
PASSAGE_LANES = tuple(Lane("passages", number, LANES) for number in range(LANES))


class EncodingWorker(Worker):
    name = "encoding"
    wakes_on = (
        events.TurnsStored,
        events.HandoffWritten,
        events.MemoryStored,
        events.SegmentsFolded,
        events.ItemsForgotten,
        events.ModelLoaded,
    )
    lanes = (MEMORY_LANE, *PASSAGE_LANES)

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._awaiting_model: set[int] = set()
        self._recent: LRUCache[int, Vector] = LRUCache(RECENT_VECTORS)

    @property
    def blocked(self) -> bool:
        return self._resources.embedder.error is not None

    async def backlog(self) -> int:
        tables = self._resources.store.read
        unembedded = await tables.passages.count_unembedded(self._resources.embedder.tag)
        return len(await tables.memories.pending()) + unembedded

    async def waiting_lanes(self) -> list[Lane]:
        tables = self._resources.store.read
        head = await tables.passages.unembedded(self._resources.embedder.tag, BATCH * LANES)
        lanes = lanes_holding(PASSAGE_LANES, (passage_id // BATCH for passage_id in head))
        return [MEMORY_LANE, *lanes] if await tables.memories.pending() else lanes

    async def take(self, lane: Lane) -> list[Item]:
        tables, embedder = self._resources.store.read, self._resources.embedder
        if embedder.model:
            self._awaiting_model.clear()
        pending = [] if lane.queue == "passages" else await tables.memories.pending()
        if pending := [m for m in pending if m not in self._awaiting_model]:
            return [Item("memory", memory_id) for memory_id in pending[:BATCH]]
        if lane.queue == "memories":
            return []
        # Consecutive ids share a lane, a batch at a time, so a few new passages need one job.
        passages = await tables.passages.unembedded(
            embedder.tag, BATCH, lane=lane.number, lanes=lane.of, run=BATCH
        )
        if passages or self._awaiting_model:
            embedder.start()
        return [Item("passage", passage_id) for passage_id in passages] if embedder.model else []

    async def work(self, items: list[Item]) -> None:
        ids = [item.id for item in items]
        embedder = self._resources.embedder
        if items[0].kind == "passage":
            try:
                await self._embed(ids)
            except ModelUnavailableError as error:  # No fault of the passages: they wait for it.
                embedder.lose(error)
            return
        for memory in await self._resources.store.read.memories.get(ids):
            loaded = embedder.model is not None
            try:
                await settle(self._resources, memory)
            except ModelUnavailableError as error:
                if loaded:
                    embedder.lose(error)
                self._awaiting_model.add(memory.id)

    async def finish(self, memory_id: int) -> None:
        """Do all that one memory needs, for a command that runs with no daemon."""
        embedder = await self._resources.embedder.get(timeout=None)
        await self.work([Item("memory", memory_id)])
        if embedder:
            ids = await self._resources.store.read.passages.of_items("memory", [memory_id])
            if ids:
                await self.work([Item("passage", passage_id) for passage_id in ids])

    async def _embed(self, ids: list[int]) -> None:
        embedder = self._resources.embedder.model
        if embedder is None:
            raise ModelUnavailableError("the embedding model is not loaded")
        passages = await self._resources.store.read.passages.get(ids)
        now = self._resources.clock()
        vectors = await self._vectors(embedder, [meaning_of(passage, now) for passage in passages])
        by_passage = {p.id: vector for p, vector in zip(passages, vectors, strict=True)}
        async with self._resources.store.write(derived=True) as tables:
            await tables.passages.set_vectors(self._resources.embedder.tag, by_passage)

    async def _vectors(self, embedder: Embedder, texts: list[str]) -> list[Vector]:
        """Embed the texts, but for those seen lately: agents repeat commands and errors often."""
        keys = [digest(f"{self._resources.embedder.tag} {text}") for text in texts]
        vectors = {key: self._recent[key] for key in keys if key in self._recent}
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
        wanted, size = list(new.values()), embedder.batch
        batches = await self._resources.cpu.map(
            embedder.embed, [wanted[n : n + size] for n in range(0, len(wanted), size)]
        )
        vectors.update(zip(new, chain(*batches), strict=True))
        self._recent.update(vectors)
        return [vectors[key] for key in keys]
