"""Reading a project's recent sessions, without the lines that a person has ruled out."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from memoryd.briefing.scope import Scope
from memoryd.distill.handoff import write_handoff
from memoryd.reading.exchanges import read_session
from memoryd.schemas.records import DAY, Handoff, Quote, Session
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key

SESSIONS_READ = 16


class Recent(NamedTuple):
    session: Session
    handoff: Handoff
    short_id: str

    def is_noted(self, turn: int) -> bool:
        """Whether a writer's notes stand for this turn, so that it need not be quoted."""
        return turn <= self.session.noted_to


async def recent_sessions(tables: Tables, scope: Scope) -> list[Recent]:
    """Newest first. One that a wrong clock dated in the future counts as the oldest."""
    project_id, horizon = scope.projects[0], scope.end_of_day + DAY
    stored = await tables.handoffs.newest(project_id, SESSIONS_READ, scope.until)
    if not stored:
        return []
    if not scope.in_the_past and (future := [h for h in stored if h.ended_at > horizon]):
        present = await tables.handoffs.newest(project_id, SESSIONS_READ, horizon)
        stored = [*(handoff for handoff in present if handoff.ended_at <= horizon), *future]
    sessions = {s.id: s for s in await tables.sessions.get([h.session_id for h in stored])}
    stored = [handoff for handoff in stored if handoff.session_id in sessions]
    handoffs = [await as_of(tables, sessions[h.session_id], h, scope) for h in stored]
    short = await tables.sessions.short_ids([session.name for session in sessions.values()])
    return [
        Recent(_as_noted(sessions[h.session_id], scope), h, short[sessions[h.session_id].name])
        for h in await without_ruled_out(tables, scope.projects, handoffs)
    ]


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
