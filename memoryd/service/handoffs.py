"""One session as a person would ask about it: what it passed on, and what it was given."""

import math
from collections.abc import Container

from memoryd.distill.handoff import told
from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.records import Given, Handoff, Ref
from memoryd.schemas.replies import GivenLine, HandoffLine, HandoffView, SessionReport
from memoryd.schemas.requests import ShowSession
from memoryd.service.grants import Grant
from memoryd.service.hooks.events import reader_name
from memoryd.service.lookup import for_grant, visible_from
from memoryd.service.recall import find_session
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.text.times import moment

QUOTED_CHARS = 3000


async def show_session(runtime: Runtime, grant: Grant, request: ShowSession) -> SessionReport:
    """A session's handoff, and each line that memoryd gave it, with why."""
    tables = runtime.store.read
    projects = await visible_from(runtime, grant, request.project)
    if (session := await find_session(runtime, request.session, projects, math.inf)) is None:
        raise NotFoundError("this project has no session")
    # Lines are filed under the grant that asked for them. The owner sees those of every token.
    tokens = [] if grant.limited else await tables.tokens.listed()
    grants = dict.fromkeys([grant, *(Grant(token.projects) for token in tokens if token.projects)])
    name, given = reader_name(session.agent, session.name), list[Given]()
    for each in grants:
        given += await tables.given.to_session(
            f"{for_grant(each, 0)} {name}" if each.limited else name
        )
    doubted = await tables.accesses.doubted_turns([g.turn_id for g in given if g.turn_id])
    return SessionReport(
        session=(await Views(tables).sessions([session]))[0],
        handoff=next(map(_handoff_view, await tables.handoffs.get([session.id])), None),
        given=[_given_view(line, doubted) for line in sorted(given, key=lambda line: line.at)],
    )


def _handoff_view(handoff: Handoff) -> HandoffView:
    lines = [
        HandoffLine(
            kind=line.kind,
            text=line.text,
            at=moment(line.at),
            turns=[str(Ref("turn", turn)) for turn in line.turns],
        )
        for line in sorted(told(handoff, QUOTED_CHARS), key=lambda line: line.turns[-1])
    ]
    return HandoffView(title=handoff.title, branch=handoff.branch, final=handoff.final, lines=lines)


def _given_view(line: Given, doubted: Container[int]) -> GivenLine:
    return GivenLine(
        id=str(line.ref),
        text=line.text,
        why=line.why,
        at=moment(line.at),
        doubted=line.turn_id in doubted,
    )
