"""One session as a person would ask about it: what it passed on, and what it was given."""

import math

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
    return SessionReport(
        session=(await Views(tables).sessions([session]))[0],
        handoff=next(map(_handoff_view, await tables.handoffs.get([session.id])), None),
        given=[_given_view(line) for line in sorted(given, key=lambda line: line.at)],
    )


def _handoff_view(handoff: Handoff) -> HandoffView:
    lines = [
        HandoffLine(
            kind=note.kind,
            text=note.text,
            at=moment(note.at),
            turns=[str(Ref("turn", turn)) for turn in note.turns],
        )
        for note in sorted(handoff.notes, key=lambda note: note.turns[-1])
        if note.kind != "title"
    ]
    return HandoffView(title=handoff.title, branch=handoff.branch, final=handoff.final, lines=lines)


def _given_view(line: Given) -> GivenLine:
    ref = Ref("memory", line.memory_id) if line.memory_id else Ref("turn", line.turn_id or 0)
    return GivenLine(id=str(ref), text=line.text, why=line.why, at=moment(line.at))
