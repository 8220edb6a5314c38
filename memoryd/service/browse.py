"""Looking through what is stored. None of this counts as use."""

import math

from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.replies import BacklogSample, DayCount, Growth, Memories, Timeline
from memoryd.schemas.requests import ListMemories, Nothing, ShowTimeline
from memoryd.service.grants import Grant
from memoryd.service.lookup import parse_id, visible_from
from memoryd.service.recall import find_session
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.text.times import moment


async def list_memories(runtime: Runtime, grant: Grant, request: ListMemories) -> Memories:
    """List memories, newest first."""
    tables, views = runtime.store.read, Views(runtime.store.read)
    projects = await visible_from(runtime, grant, request.project)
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


async def timeline(runtime: Runtime, grant: Grant, request: ShowTimeline) -> Timeline:
    """A page of a session's turns, with the distillations that stand for them."""
    tables, views = runtime.store.read, Views(runtime.store.read)
    projects = await visible_from(runtime, grant, request.project)
    if (session := await find_session(runtime, request.session, projects, math.inf)) is None:
        raise NotFoundError("this project has no session")
    after = parse_id(request.after).id if request.after else 0
    found = await tables.turns.after(session.id, after, request.limit + 1)
    turns = await views.turns(page := found[: request.limit])
    ids = await tables.distillations.covering(session.id, page[0].id, page[-1].id) if page else []
    return Timeline(
        session=(await views.sessions([session]))[0],
        turns=turns,
        distillations=await views.distillations(await tables.distillations.get(ids)),
        next=turns[-1].id if len(found) > request.limit else None,
    )


async def growth(runtime: Runtime, grant: Grant, request: Nothing) -> Growth:
    """What each day added, and the workers' backlog over the last hours."""
    days = await runtime.store.read.projects.growth(await visible_from(runtime, grant, None))
    await runtime.supervisor.sample_backlog()
    samples = () if grant.limited else runtime.supervisor.samples
    return Growth(
        days=[DayCount(day=moment(at).date(), turns=t, memories=m) for at, t, m in days],
        backlog=[BacklogSample(at=moment(at), backlog=n) for at, n in samples],
    )
