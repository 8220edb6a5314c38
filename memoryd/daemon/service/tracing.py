"""What the gateway needs to trace a request to the turns that are already stored."""

from collections.abc import Sequence

from memoryd.daemon.service.core import Core, redact_key
from memoryd.schemas.requests import ProjectRef
from memoryd.store.marks import Marked


class Tracing(Core):
    async def delivered(self, project: ProjectRef, agent: str, name: str, route: str) -> list[str]:
        """The source ids of all that a route has brought to a session."""
        sessions = await self._session_ids(project, agent, name)
        return await self._store.read.marks.delivered(sessions, route)

    async def mark(
        self, project: ProjectRef, agent: str, name: str, marks: Sequence[int], node: int
    ) -> None:
        if sessions := await self._session_ids(project, agent, name):
            async with self._store.write() as tables:
                await tables.marks.add(sessions[0], marks, node)

    async def marked(self, marks: Sequence[int]) -> Marked | None:
        return await self._store.read.marks.find(marks)

    async def _session_ids(self, project: ProjectRef, agent: str, name: str) -> list[int]:
        found = await self._find_project(project)
        identity = (found.id if found else 0, agent, redact_key(name))
        return [session.id for session in await self._store.read.sessions.known_as(*identity)]
