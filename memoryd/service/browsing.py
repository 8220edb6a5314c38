"""Looking through what is stored. None of this counts as use."""

import math

from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.replies import BacklogSample, DayCount, Growth, Memories, Timeline
from memoryd.schemas.requests import ListMemories, Nothing, ShowTimeline
from memoryd.service.core import parse_id
from memoryd.service.grants import current_grant
from memoryd.service.reading import Reading
from memoryd.service.views import Views
from memoryd.text.times import moment


class Browsing(Reading):
    async def memories(self, request: ListMemories) -> Memories:
        """List memories, newest first."""
        tables, views = self._store.read, Views(self._store.read)
        projects = await self._visible_from(request.project)
        before = parse_id(request.before).id if request.before else None
        found = await tables.memories.listed(projects, request.view, before, request.limit + 1)
        listed = await views.memories(found[: request.limit])
        named = {other for m in listed for other in (m.duplicate_of, *m.conflicts_with) if other}
        related = await tables.memories.get([parse_id(other).id for other in named])
        return Memories(
            memories=listed,
            related=await views.memories(related),
            next=listed[-1].id if len(found) > request.limit else None,
        )

    async def timeline(self, request: ShowTimeline) -> Timeline:
        """A page of a session's turns, with the distillations that stand for them."""
        tables, views = self._store.read, Views(self._store.read)
        projects = await self._visible_from(request.project)
        if (session := await self._session(request.session, projects, math.inf)) is None:
            raise NotFoundError("this project has no session")
        after = parse_id(request.after).id if request.after else 0
        found = await tables.turns.after(session.id, after, request.limit + 1)
        turns = await views.turns(page := found[: request.limit])
        ids = (
            await tables.distillations.covering(session.id, page[0].id, page[-1].id) if page else []
        )
        return Timeline(
            session=(await views.sessions([session]))[0],
            turns=turns,
            distillations=await views.distillations(await tables.distillations.get(ids)),
            next=turns[-1].id if len(found) > request.limit else None,
        )

    async def growth(self, request: Nothing) -> Growth:
        """What each day added, and the workers' backlog over the last hours."""
        days = await self._store.read.projects.growth(await self._visible_from(None))
        await self._supervisor.sample_backlog()
        samples = () if current_grant().limited else self._supervisor.samples
        return Growth(
            days=[DayCount(day=moment(at).date(), turns=t, memories=m) for at, t, m in days],
            backlog=[BacklogSample(at=moment(at), backlog=n) for at, n in samples],
        )
