"""What each page asks of the service. A page's template has its name."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import groupby

from memoryd.dashboard.actions import toll
from memoryd.dashboard.marking import likeness
from memoryd.dashboard.plots import level, running_total
from memoryd.dashboard.rendering import Page, Visit
from memoryd.dashboard.wording import explained
from memoryd.schemas import operations
from memoryd.schemas.errors import ForbiddenError, NotFoundError
from memoryd.schemas.records import GLOBAL_PROJECT
from memoryd.schemas.replies import (
    BriefingLine,
    DistillationView,
    Memories,
    MemoryView,
    Shown,
    TurnView,
)
from memoryd.service.hooks.starting import BUDGET
from memoryd.text.tokens import count_tokens

HITS = 20
MEMORIES = 50
CHANGES = 50
SESSIONS = 100
TURNS = 200
# What the project page shows of each list, before a link to the rest.
RECENT_SESSIONS = 6
RECENT_CHANGES = 3
TO_REVIEW = 3
MOST_SOURCES = 8
STRINGS_OFFERED = 3
# An address, a host or a code: no plain word, and not Markdown's marks around one.
_STRING = re.compile(r"\w[\w.@:/+=-]{4,200}\w")


async def project(visit: Visit) -> Page:
    if not (name := visit.project):
        return await overview(visit)
    blocks = (await visit.call(operations.PREVIEW, project=name, timezone=visit.timezone)).blocks
    told = Counter(line.source for lines in blocks.values() for line in lines if line.source)
    notes = await visit.call(operations.NOTES, project=name)
    recent = await visit.call(operations.SESSIONS, project=name, limit=SESSIONS)
    changed = await visit.call(operations.CHANGES, project=name, limit=RECENT_CHANGES)
    suggested, rivals = [
        await visit.call(operations.MEMORIES, project=name, view=view, limit=limit)
        for view, limit in (("suggestions", TO_REVIEW), ("conflicts", MEMORIES))
    ]
    # No agent is told of two that are both archived, so they can wait.
    conflicts = [pair for pair in _conflicts(rivals) if any(m.state != "archived" for m in pair)]
    return {
        "briefing": {tag: _by_session(lines) for tag, lines in blocks.items()},
        "told": told,
        "known": await visit.memories(told),
        "untold": [note for note in notes.notes if note.id not in told],
        "more_untold": notes.next,
        "sessions": [each for each in recent.sessions if not each.parent][:RECENT_SESSIONS],
        "titles": {each.short_id: each.title for each in recent.sessions},
        "changes": changed.changes,
        "suggestions": suggested.memories,
        "more_suggestions": suggested.next,
        "conflicts": conflicts[:TO_REVIEW],
        "more_conflicts": conflicts[TO_REVIEW:],
        "status": await visit.call(operations.STATUS),
    }


async def sessions(visit: Visit) -> Page:
    asked = {"limit": SESSIONS, "timezone": visit.timezone}
    found = (await visit.call(operations.SESSIONS, "project", "query", "limit", **asked)).sessions
    full = str(len(found)) == visit.fields.get("limit", str(SESSIONS))
    uncovered = [each for each in found if not (each.covered or each.parent)]
    return {
        "sessions": uncovered if "uncovered" in visit.fields else found,
        "next_limit": 2 * len(found) if full else None,
    }


async def session(visit: Visit) -> Page:
    report = await visit.call(operations.SESSION, "project", "session")
    place = {"project": report.session.project, "session": report.session.id}
    whole = await visit.call(operations.TIMELINE, **place, limit=1, whole_log=True)
    # A meta only repeats the segments that it folded, and those are kept.
    segments = [each for each in whole.distillations if each.lines and not each.generation]
    segments.sort(key=lambda segment: int(segment.first_turn[1:]))
    return {
        "report": report,
        "segments": segments,
        "known": await visit.memories(line.id for line in report.given),
        "project": report.session.project,
    }


async def timeline(visit: Visit) -> Page:
    """An id in `around` is enough to find the session. A work log's leads to the turn it quotes."""
    around, mark, place = visit.fields.get("around"), visit.fields.get("mark", ""), {}
    if around and "session" not in visit.fields:
        item = (await _look_at(visit, around)).item
        place = {"project": item.project, "session": item.session}
        if isinstance(item, DistillationView):
            lines = [line for line in item.lines if line.turns]
            line = max(lines, key=lambda line: likeness(line.text, mark), default=None)
            around = line.turns[0] if line else item.first_turn
    names = ("project", "session", "after", "before")
    found = await visit.call(operations.TIMELINE, *names, **place, around=around, limit=TURNS)
    runs = [list(run) for _, run in groupby(found.turns, lambda turn: turn.role == "tool")]
    return {"timeline": found, "runs": runs, "chosen": around, "project": found.session.project}


async def sources(visit: Visit) -> Page:
    """The turns behind a line, which quotes them or a memory that came from them."""
    items: list[object] = []
    for name in visit.fields.get("ids", "").split()[:MOST_SOURCES]:
        shown = await _look_at(visit, name)
        turns = [source for source in shown.sources if isinstance(source, TurnView)]
        items += turns[:MOST_SOURCES] or [shown.item]
    return {"items": items}


async def search(visit: Visit) -> Page:
    asked = {"query": "", "limit": HITS, "timezone": visit.timezone}
    found, with_copies = [
        await visit.call(operations.RECALL, "query", "project", copies=copies, **asked)
        for copies in (False, True)
    ]
    kept = {(hit.id, hit.text) for hit in found.hits}
    copies = [hit for hit in with_copies.hits if (hit.id, hit.text) not in kept]
    found = with_copies if "copies" in visit.fields else found
    parts = [abs(part) for hit in found.hits for part in explained(hit.signals).values()]
    return {
        "found": found,
        "copies": copies,
        "strongest": max(parts, default=0),
        "known": await visit.memories(hit.id for hit in found.hits),
    }


async def memories(visit: Visit) -> Page:
    found = await visit.call(operations.MEMORIES, "project", "view", "before", limit=MEMORIES)
    known = {memory.id: memory for memory in (*found.memories, *found.related)}
    return {"found": found, "known": known, "conflicts": _conflicts(found)}


async def changes(visit: Visit) -> Page:
    return {"found": await visit.call(operations.CHANGES, "project", "before", limit=CHANGES)}


async def context(visit: Visit) -> Page:
    """What an agent's hook would give. With a session or a budget, what `memoryd context` would."""
    name, asked = visit.project or GLOBAL_PROJECT, visit.fields.keys() & {"session", "budget"}
    hooked = await visit.call(operations.PREVIEW, "agent", project=name)
    text, unknown_session = hooked.text, False
    try:
        if asked:
            built = await visit.call(
                operations.CONTEXT, *asked, project=name, budget=BUDGET, timezone=visit.timezone
            )
            text = built.text
    except NotFoundError:
        asked, unknown_session = set(), True
    return {
        "text": text,
        "tokens": count_tokens(text),
        "hooked": hooked,
        "is_the_hooks": not asked,
        "usual_budget": BUDGET,
        "unknown_session": unknown_session,
    }


async def item(visit: Visit) -> Page:
    shown = await visit.call(operations.SHOW, "id", revive=False)
    changed = await visit.call(operations.CHANGES, "id", limit=CHANGES)
    return {"shown": shown, "changes": changed.changes, "project": shown.item.project}


async def forget(visit: Visit) -> Page:
    going = await visit.call(operations.FORGET, "id", dry_run=True)
    page = {"going": going, "toll": toll(going), "lost": await visit.memories(going.ids)}
    try:
        strings = {
            string: await visit.call(operations.FORGET, text=string, dry_run=True)
            for string in _strings_in(going.excerpt or "")
        }
    except ForbiddenError:  # Only the owner may forget a string.
        strings = {}
    return page | {"strings": strings}


async def string(visit: Visit) -> Page:
    """Where a string stands. It is posted, since an address would stay in the browser's history."""
    text = visit.fields.get("string", "").strip()
    return {"string": text, "going": await visit.call(operations.FORGET, text=text, dry_run=True)}


async def overview(visit: Visit) -> Page:
    status, growth = await visit.call(operations.STATUS), await visit.call(operations.GROWTH)
    backlog = [(sample.at, sample.backlog) for sample in growth.backlog]
    if backlog:  # It ends at the figure of the table, which was counted a moment earlier.
        backlog[-1] = backlog[-1][0], sum(worker.backlog for worker in status.workers.values())
    charts = {
        "Turns": running_total([(d.first_at, d.last_at, d.turns) for d in growth.days]),
        "Memories": running_total([(d.first_at, d.last_at, d.memories) for d in growth.days]),
        "Backlog": level(backlog),
    }
    listed = (await visit.call(operations.PROJECTS)).projects
    return {"status": status, "charts": charts, "listed": listed}


async def live(visit: Visit) -> Page:
    """Plots cost more, so the script asks for them only when the figures have changed."""
    if "plots" in visit.fields:
        return await overview(visit)
    return {"status": await visit.call(operations.STATUS), "charts": {}, "listed": []}


PAGES: dict[str, Callable[[Visit], Awaitable[Page]]] = {
    page.__name__: page
    for page in (
        *(project, sessions, session, timeline, sources, search, memories),
        *(changes, context, item, forget, string, overview, live),
    )
}
# The script fetches these into another page.
FRAGMENTS = ("live", "sources")
# A form is sent to these, and changes nothing.
POSTED = ("string",)


async def _look_at(visit: Visit, name: str) -> Shown:
    return await visit.call(operations.SHOW, id=name, revive=False)


def _by_session(lines: list[BriefingLine]) -> list[list[BriefingLine]]:
    """Newest first: an agent reads sessions in their order, but a person looks for the last."""
    groups: list[list[BriefingLine]] = [[]]
    for line in lines:
        if line.session:
            groups.append([])
        groups[-1].append(line)
    return [group for group in reversed(groups) if group]


def _strings_in(text: str) -> list[str]:
    """What may be private in a text: first what has an @ or a digit, and then the longest."""
    found = [each for each in dict.fromkeys(_STRING.findall(text)) if not each.isalpha()]
    found.sort(key=lambda each: (not re.search(r"[@\d]", each), -len(each)))
    return found[:STRINGS_OFFERED]


def _conflicts(found: Memories) -> list[tuple[MemoryView, MemoryView]]:
    """Each pair once, under the one that was stored later. Within a pair, the newer is first."""
    known = {memory.id: memory for memory in (*found.memories, *found.related)}
    return [
        (memory, known[other]) if memory.at >= known[other].at else (known[other], memory)
        for memory in found.memories
        for other in memory.conflicts_with
        if other in known and int(other[1:]) < int(memory.id[1:])
    ]
