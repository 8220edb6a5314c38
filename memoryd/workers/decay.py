"""Decay: moves memories between active, fading and archived.

That changes what is volunteered, never what can be found. The rule is `memories.decayed`.
"""

from memoryd.schemas.events import MemoriesDecayed
from memoryd.schemas.records import Item, State
from memoryd.workers.worker import Lane, Worker

BATCH = 5000


class DecayWorker(Worker):
    name = "decay"

    @property
    def poll_seconds(self) -> float:
        return self._resources.settings.decay.interval_seconds

    async def backlog(self) -> int:
        return len(await self._due())

    async def take(self, lane: Lane) -> list[Item]:
        return [Item("memory", memory_id) for memory_id in list(await self._due())[:BATCH]]

    async def work(self, items: list[Item]) -> None:
        due = await self._due()
        states = {item.id: due[item.id] for item in items if item.id in due}
        async with self._resources.store.write() as tables:
            await tables.memories.set_states(states)
        self._resources.publish(MemoriesDecayed(len(states)))

    async def _due(self) -> dict[int, State]:
        memories = self._resources.store.read.memories
        return await memories.decayed(self._resources.settings.decay, self._resources.clock())
