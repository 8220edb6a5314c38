"""Reading a project's recent sessions, without the lines that a person has ruled out."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import merge
from typing import NamedTuple

from memoryd.briefing.scope import Scope
from memoryd.distill.handoff import write_handoff
from memoryd.reading.exchanges import read_session
from memoryd.schemas.records import DAY, Handoff, Quote, Session
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key

SESSIONS_READ = 16
# Older commits and edits say nothing of where the work stands.
SESSIONS_SEARCHED = 3


class Recent(NamedTuple):
    session: Session
    handoff: Handoff
    short_id: str
    part: str = ""
    """Where it worked, in a monorepo or a folder of repositories."""

    def is_noted(self, turn: int) -> bool:
        """Whether a writer's notes stand for this turn, so that it need not be quoted."""
        return turn <= self.session.noted_to


async def recent_sessions(tables: Tables, scope: Scope) -> list[Recent]:
    """Newest first. One that a wrong clock dated in the future counts as the oldest."""
    horizon = scope.end_of_day + DAY
    stored = await _newest(tables, scope, scope.until)
    if not stored:
        return []
    if not scope.in_the_past and (future := [h for h in stored if h.ended_at > horizon]):
        present = await _newest(tables, scope, horizon)
        stored = [*(handoff for handoff in present if handoff.ended_at <= horizon), *future]
    sessions = {s.id: s for s in await tables.sessions.get([h.session_id for h in stored])}
    stored = [handoff for handoff in stored if handoff.session_id in sessions]
    handoffs = [await as_of(tables, sessions[h.session_id], h, scope) for h in stored]
    short = await tables.sessions.short_ids([session.name for session in sessions.values()])
    below = {p: (await tables.projects.get(p)).name for p in scope.worked_on[1:]}
    kept = await without_ruled_out(tables, scope.projects, handoffs)
    return [
        Recent(_as_noted(session, scope), h, short[session.name], below.get(session.project_id, ""))
        for h, session in ((handoff, sessions[handoff.session_id]) for handoff in kept)
    ]


def since_last_edit(recent: Sequence[Recent]) -> Iterator[Recent]:
    """The newest sessions, back to the last one that edited or committed anything."""
    for each in recent[:SESSIONS_SEARCHED]:
        yield each
        if each.handoff.proved("files", "commit"):
            return


async def _newest(tables: Tables, scope: Scope, until: float) -> list[Handoff]:
    each = [await tables.handoffs.newest(p, SESSIONS_READ, until) for p in scope.worked_on]
    return [*merge(*each, key=lambda handoff: -handoff.ended_at)][:SESSIONS_READ]


async def as_of(tables: Tables, session: Session, handoff: Handoff, scope: Scope) -> Handoff:
    """A session that went on past the day asked for is told as it stood on that day."""
    if handoff.ended_at <= scope.until:
        return handoff
    turns = await tables.turns.newest([session.id], scope.raw_tokens, scope.until)
    session = replace(session, last_at=max((t.at for t in turns), default=session.started_at))
    return await asyncio.to_thread(
        lambda: write_handoff(session, read_session(turns, session.folder))
    )


def _as_noted(session: Session, scope: Scope) -> Session:
    """Notes that were written after the day asked for stand for nothing on that day."""
    return replace(session, noted_to=0) if session.last_at > scope.until else session


async def without_ruled_out(
    tables: Tables, projects: Sequence[int], handoffs: Sequence[Handoff]
) -> list[Handoff]:
    """Leave out the turns that were marked as wrong, and each sentence that became a memory.

    Such a sentence has a place of its own, which it leaves when it is retired or forgotten.
    """
    quotes = [quote for handoff in handoffs for quote in handoff.quotes]
    turns = {quote.turn for quote in quotes}
    turns |= {proof.turns[-1] for handoff in handoffs for proof in handoff.proofs}
    turns |= {command.turns[0] for handoff in handoffs for command in handoff.commands}
    doubted = await tables.accesses.doubted_turns(sorted(turns))
    keys = [key for quote in quotes for key in _memory_keys(quote)]
    taken = await tables.briefing.settled_keys(projects, keys) if keys else set()
    return [
        replace(
            handoff,
            quotes=tuple(
                quote
                for quote in handoff.quotes
                if quote.turn not in doubted and not (taken and taken & {*_memory_keys(quote)})
            ),
            proofs=tuple(each for each in handoff.proofs if each.turns[-1] not in doubted),
            commands=tuple(each for each in handoff.commands if each.turns[0] not in doubted),
        )
        for handoff in handoffs
    ]


def _memory_keys(quote: Quote) -> list[str]:
    kinds = ("inherit", "said") if quote.speaker == "user" else ()
    return [harvest_key(quote.turn, kind, quote.text) for kind in kinds]
