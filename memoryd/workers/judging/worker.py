"""Judging: has the chat model write the notes of finished sessions, and judge conflicts."""

from collections import defaultdict

from memoryd.models.completion import ChatError
from memoryd.schemas.events import HandoffWritten, MemorySettled
from memoryd.schemas.records import Item
from memoryd.store.tables.judging import Waiting
from memoryd.workers.judging.conflicts import judge_conflicts
from memoryd.workers.judging.sessions import find_rules, write_notes
from memoryd.workers.worker import Lane, Resources, Worker

# A briefing tells of few sessions, so of the rest of a long history only the prompts are read.
RECENT_PROJECTS = 20
RECENT_SESSIONS = 15
CONFLICTS_AT_ONCE = 20
OLD_SESSIONS_AT_ONCE = 40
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
        if not self.enabled:
            return 0
        judging = self._resources.store.read.judging
        return len(await judging.sessions()) + len(await judging.conflicts())

    async def take(self, lane: Lane) -> list[Item]:
        """The newest project goes first, and its sessions in order. No batch mixes projects."""
        if not self.enabled or self.blocked:
            return []
        judging = self._resources.store.read.judging
        projects: dict[int, list[Waiting]] = defaultdict(list)
        for session in await judging.sessions():
            projects[session.project_id].append(session)
        recent = await judging.recent_projects(RECENT_PROJECTS) if projects else []
        for project_id in (each for each in recent if each in projects):
            newest = await judging.newest_sessions(project_id, RECENT_SESSIONS)
            if due := [session for session in projects[project_id] if session.id in newest]:
                return [Item("session", due[-1].id)]
        if conflicts := await judging.conflicts():
            ids = [each.id for each in conflicts if each.project_id == conflicts[0].project_id]
            return [Item("conflict", each) for each in ids[:CONFLICTS_AT_ONCE]]
        older = next(iter(projects.values()), [])[:OLD_SESSIONS_AT_ONCE]
        return [Item("prompts", session.id) for session in older]

    async def work(self, items: list[Item]) -> None:
        if self.blocked:
            return
        resources, kind, ids = self._resources, items[0].kind, [item.id for item in items]
        try:
            if kind == "conflict":
                await judge_conflicts(resources, ids)
            elif kind == "prompts":
                await find_rules(resources, await resources.store.read.sessions.get(ids))
            else:
                for session in await resources.store.read.sessions.get(ids):
                    await write_notes(resources, session)
        except ChatError:  # No fault of the items. The observer has logged it.
            self._failed_at = resources.clock()
