"""What each page asks of the service. A page's template has its name."""

from collections.abc import Awaitable, Callable
from itertools import groupby

from memoryd.dashboard.plots import level, running_total
from memoryd.dashboard.rendering import Page, Visit
from memoryd.schemas import operations
from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.records import GLOBAL_PROJECT
from memoryd.schemas.replies import Memories, MemoryView, Shown, TurnView
from memoryd.service.hooks.starting import BUDGET
from memoryd.text.tokens import count_tokens

HITS = 20
MEMORIES = 50
SESSIONS = 100
TURNS = 200
# What the project page shows of each list, before a link to the rest.
RECENT_SESSIONS = 12
TO_REVIEW = 3
MOST_SOURCES = 8


async def project(visit: Visit) -> Page:
    if not (name := visit.project):
        return {}
    briefing = await visit.call(operations.CONTEXT, project=name, budget=BUDGET)
    recent = await visit.call(operations.SESSIONS, project=name, limit=SESSIONS)
    suggested, rivals = [
        await visit.call(operations.MEMORIES, project=name, view=view, limit=limit)
        for view, limit in (("suggestions", TO_REVIEW), ("conflicts", MEMORIES))
    ]
    # No agent is told of two that are both archived, so they can wait.
    conflicts = [pair for pair in _conflicts(rivals) if any(m.state != "archived" for m in pair)]
    return {
        "briefing": briefing.blocks,
        "sessions": [each for each in recent.sessions if not each.parent][:RECENT_SESSIONS],
        "suggestions": suggested.memories,
        "more_suggestions": suggested.next,
        "conflicts": conflicts[:TO_REVIEW],
        "more_conflicts": conflicts[TO_REVIEW:],
    }


async def sessions(visit: Visit) -> Page:
    found = await visit.call(operations.SESSIONS, "project", "query", "limit", limit=SESSIONS)
    full = str(len(found.sessions)) == visit.fields.get("limit", str(SESSIONS))
    return {"sessions": found.sessions, "full": full}


async def session(visit: Visit) -> Page:
    report = await visit.call(operations.SESSION, "project", "session")
    place = {"project": report.session.project, "session": report.session.id}
    whole = await visit.call(operations.TIMELINE, **place, limit=1, whole_log=True)
    # A meta only repeats the segments that it folded, and those are kept.
    segments = [each for each in whole.distillations if each.lines and not each.generation]
    segments.sort(key=lambda segment: int(segment.first_turn[1:]))
    return {"report": report, "segments": segments, "project": report.session.project}


async def timeline(visit: Visit) -> Page:
    """A turn's id in `around` is enough to find its session."""
    place = {}
    if "around" in visit.fields and "session" not in visit.fields:
        turn = (await _look_at(visit, visit.fields["around"])).item
        place = {"project": turn.project, "session": turn.session}
    names = ("project", "session", "after", "before", "around")
    found = await visit.call(operations.TIMELINE, *names, **place, limit=TURNS)
    runs = [list(run) for _, run in groupby(found.turns, lambda turn: turn.role == "tool")]
    return {"timeline": found, "runs": runs, "project": found.session.project}


async def sources(visit: Visit) -> Page:
    """The turns behind a line, which quotes them or a memory that came from them."""
    items: list[object] = []
    for name in visit.fields.get("ids", "").split()[:MOST_SOURCES]:
        shown = await _look_at(visit, name)
        turns = [source for source in shown.sources if isinstance(source, TurnView)]
        items += turns[:MOST_SOURCES] or [shown.item]
    return {"items": items}


async def search(visit: Visit) -> Page:
    found, with_copies = [
        await visit.call(operations.RECALL, "query", "project", query="", limit=HITS, copies=copies)
        for copies in (False, True)
    ]
    kept = {(hit.id, hit.text) for hit in found.hits}
    copies = [hit for hit in with_copies.hits if (hit.id, hit.text) not in kept]
    found = with_copies if "copies" in visit.fields else found
    strongest = max((abs(part) for hit in found.hits for part in hit.signals.values()), default=0)
    return {"found": found, "copies": copies, "strongest": strongest}


async def memories(visit: Visit) -> Page:
    found = await visit.call(operations.MEMORIES, "project", "view", "before", limit=MEMORIES)
    known = {memory.id: memory for memory in (*found.memories, *found.related)}
    return {"found": found, "known": known, "conflicts": _conflicts(found)}


async def context(visit: Visit) -> Page:
    """By default, within the budget of the hook that starts a session."""
    asked = {"project": visit.project or GLOBAL_PROJECT, "budget": BUDGET}
    unknown_session = False
    try:
        built = await visit.call(operations.CONTEXT, "session", "budget", **asked)
    except NotFoundError:
        built = await visit.call(operations.CONTEXT, "budget", **asked)
        unknown_session = True
    return {
        "text": built.text,
        "tokens": count_tokens(built.text),
        "usual_budget": BUDGET,
        "unknown_session": unknown_session,
    }


async def item(visit: Visit) -> Page:
    shown = await visit.call(operations.SHOW, "id", revive=False)
    return {"shown": shown, "project": shown.item.project}


async def forget(visit: Visit) -> Page:
    return {"going": await visit.call(operations.FORGET, "id", dry_run=True)}


async def overview(visit: Visit) -> Page:
    status, growth = await visit.call(operations.STATUS), await visit.call(operations.GROWTH)
    backlog = [(sample.at, sample.backlog) for sample in growth.backlog]
    if backlog:  # It ends at the figure of the table, which was counted a moment earlier.
        backlog[-1] = backlog[-1][0], sum(worker.backlog for worker in status.workers.values())
    charts = {
        "Turns": running_total([(d.day, d.turns) for d in growth.days]),
        "Memories": running_total([(d.day, d.memories) for d in growth.days]),
        "Backlog": level(backlog),
    }
    return {"status": status, "charts": charts}


async def live(visit: Visit) -> Page:
    """Plots cost more, so the script asks for them only when the figures have changed."""
    if "plots" in visit.fields:
        return await overview(visit)
    return {"status": await visit.call(operations.STATUS), "charts": {}}


PAGES: dict[str, Callable[[Visit], Awaitable[Page]]] = {
    page.__name__: page
    for page in (
        *(project, sessions, session, timeline, sources),
        *(search, memories, context, item, forget, overview, live),
    )
}
# The script fetches these into another page.
FRAGMENTS = ("live", "sources")


async def _look_at(visit: Visit, name: str) -> Shown:
    return await visit.call(operations.SHOW, id=name, revive=False)


def _conflicts(found: Memories) -> list[tuple[MemoryView, MemoryView]]:
    """Each pair once, under the one that was stored later. Within a pair, the newer is first."""
    known = {memory.id: memory for memory in (*found.memories, *found.related)}
    return [
        (memory, known[other]) if memory.at >= known[other].at else (known[other], memory)
        for memory in found.memories
        for other in memory.conflicts_with
        if other in known and int(other[1:]) < int(memory.id[1:])
    ]
