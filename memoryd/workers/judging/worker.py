"""Judging: has the chat model judge suggestions and conflicts."""

from memoryd.models.completion import ChatError
from memoryd.schemas.events import HandoffWritten, MemorySettled
from memoryd.schemas.records import Item
from memoryd.store.tables.judging import Waiting
from memoryd.workers.judging.conflicts import judge_conflicts
from memoryd.workers.judging.suggestions import judge_suggestions
from memoryd.workers.worker import Lane, Resources, Worker

BATCH = 20
RETRY_SECONDS = 60


class JudgingWorker(Worker):
    """While the model fails or the day's tokens are spent, its backlog waits."""

    name = "judging"
    wakes_on = (HandoffWritten, MemorySettled)

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._failed_at: float | None = None

    @property
    def enabled(self) -> bool:
        return self._resources.observer.enabled

    @property
    def blocked(self) -> bool:
        now, failed = self._resources.clock(), self._failed_at
        lately = failed is not None and failed <= now < failed + RETRY_SECONDS
        return lately or self._resources.observer.resting

    async def backlog(self) -> int:
        return sum(map(len, await self._queues())) if self.enabled else 0

    async def take(self, lane: Lane) -> list[Item]:
        """The newest item, with others of its kind. A batch never mixes projects."""
        if not self.enabled or self.blocked:
            return []
        suggestions, conflicts = await self._queues()
        if len(suggestions) < BATCH and await self._more_may_come():
            suggestions = []
        if not (heads := [queue for queue in (suggestions, conflicts) if queue]):
            return []
        queue = max(heads, key=lambda queue: queue[0].at)
        ids = [each.id for each in queue if each.project_id == queue[0].project_id][:BATCH]
        return [Item("memory" if queue is suggestions else "conflict", n) for n in ids]

    async def work(self, items: list[Item]) -> None:
        resources, kind, ids = self._resources, items[0].kind, [item.id for item in items]
        if self.blocked:
            return
        try:
            await (judge_suggestions if kind == "memory" else judge_conflicts)(resources, ids)
        except ChatError:  # No fault of the items. The observer has logged it.
            self._failed_at = resources.clock()

    async def _queues(self) -> list[list[Waiting]]:
        judging = self._resources.store.read.judging
        return [await judging.suggestions(), await judging.conflicts()]

    async def _more_may_come(self) -> bool:
        """Each call pays for its instructions, so a small batch waits for learning to finish."""
        tables = self._resources.store.read
        paused = (await tables.workers.states())["learning"].paused
        return not paused and bool(await tables.rules.unlearnt(1))
