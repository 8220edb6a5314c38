"""Listing sessions, and searching for them."""

import math

from memoryd.recall.questions import subject_of
from memoryd.schemas import replies
from memoryd.schemas.records import Session
from memoryd.schemas.requests import ListSessions, Recall
from memoryd.service.grants import Grant
from memoryd.service.lookup import check_size, redact_key, visible_from
from memoryd.service.recall import recall
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.text.periods import find_period
from memoryd.text.terms import index_terms, query_terms
from memoryd.text.times import read_zone

HITS_READ = 300


async def list_sessions(runtime: Runtime, grant: Grant, request: ListSessions) -> replies.Sessions:
    """List sessions, newest first, or those that a query names or is about, the best first."""
    tables = runtime.store.read
    projects = await visible_from(runtime, grant, request.project)
    query = (request.query or "").strip()
    check_size(runtime, "the query", query, "query_bytes")
    period = find_period(query, runtime.clock(), read_zone(request.timezone))
    if query and (named := await tables.sessions.named(redact_key(query), projects)):
        sessions = named[: request.limit]
    elif query and (not period or subject_of(query)):
        sessions = await _about(runtime, grant, request)
    else:
        since, until = period or (-math.inf, math.inf)
        newest = await tables.sessions.newest(projects, request.limit, until=until)
        sessions = [session for session in newest if session.last_at >= since]
    return replies.Sessions(sessions=await Views(tables).sessions(sessions))


async def _about(runtime: Runtime, grant: Grant, request: ListSessions) -> list[Session]:
    asked = Recall(
        query=request.query or "",
        project=request.project,
        timezone=request.timezone,
        kinds=["turn"],
        limit=HITS_READ,
    )
    terms, tables = set(query_terms(asked.query)), runtime.store.read
    # Recall always fills its limit, so after the best a hit must have most of the words.
    turns = [
        int(hit.id[1:])
        for rank, hit in enumerate((await recall(runtime, grant, asked)).hits)
        if not rank or 2 * len(terms.intersection(index_terms(hit.text))) > len(terms)
    ]
    owners = await tables.sessions.owners(turns)
    ids = list(dict.fromkeys(owners[turn] for turn in turns if turn in owners))
    # A title says what a session was about, where a hit may be a passing mention.
    titles = {handoff.session_id: handoff.title for handoff in await tables.handoffs.get(ids)}
    titles |= await tables.turns.titles(ids)
    titled = {key for key, title in titles.items() if terms.issubset(index_terms(title or ""))}
    ids = sorted(ids, key=lambda session_id: session_id not in titled)[: request.limit]
    return sorted(await tables.sessions.get(ids), key=lambda session: ids.index(session.id))
