"""What the gateway needs to trace a request to the turns that are already stored."""

from collections.abc import Sequence

from memoryd.schemas.requests import ProjectRef
from memoryd.service.core import Core, for_grant, redact_key
from memoryd.store.tables.gateway import Marked


class Tracing(Core):
    async def check_session(self, project: ProjectRef, agent: str, name: str) -> None:
        """Raise if the project or the session lies outside the grant."""
        await self._session_ids(project, agent, name)

    async def delivered(self, project: ProjectRef, agent: str, name: str, route: str) -> list[str]:
        """The source ids of all that a route has brought to a session."""
        sessions = await self._session_ids(project, agent, name)
        return await self._store.read.marks.delivered(sessions, route)

    async def mark(
        self, project: ProjectRef, agent: str, name: str, marks: Sequence[int], node: int
    ) -> None:
        if sessions := await self._session_ids(project, agent, name):
            async with self._store.write() as tables:
                await tables.marks.add(sessions[0], list(map(for_grant, marks)), node)

    async def marked(self, marks: Sequence[int]) -> Marked | None:
        return await self._store.read.marks.find(list(map(for_grant, marks)))

    async def _session_ids(self, project: ProjectRef, agent: str, name: str) -> list[int]:
        found = await self._find_project(project)
        known = await self._known_sessions(self._store.read, found, agent, redact_key(name))
        return [session.id for session in known]
