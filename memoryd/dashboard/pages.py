"""What each page asks of the service, and its plots. A page's template has its name."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import accumulate, count
from typing import NamedTuple

from memoryd.dashboard.rendering import Page, Visit
from memoryd.schemas import operations
from memoryd.schemas.records import GLOBAL_PROJECT
from memoryd.schemas.replies import DistillationView, TurnView
from memoryd.text.tokens import count_tokens

HITS = 20
MEMORIES = 50
SESSIONS = 200
TURNS = 200


class Plot(NamedTuple):
    points: str
    top: int
    """The value at the upper edge. The lower edge is 0."""
    latest: int
    start: str
    end: str


def running_total(days: Sequence[tuple[date, int]]) -> Plot | None:
    """From what each day added."""
    if not days:
        return None
    totals = list(accumulate((added for _, added in days), initial=0))
    steps: list[tuple[float, int]] = []
    # The total stays level over the days on which nothing came.
    for (day, added), total in zip(days, totals, strict=False):
        steps += [(day.toordinal() - 1, total), (day.toordinal(), total + added)]
    return _plot(steps, str(days[0][0]), str(days[-1][0]))


def level(samples: Sequence[tuple[datetime, int]]) -> Plot | None:
    if not samples:
        return None
    start, end = (f"{at.astimezone():%b %d %H:%M}" for at, _ in (samples[0], samples[-1]))
    return _plot(sorted((at.timestamp(), value) for at, value in samples), start, end)


def _plot(series: Sequence[tuple[float, int]], start: str, end: str) -> Plot:
    (first, _), (last, latest) = series[0], series[-1]
    if first == last:
        series, last = [(first, latest), (first + 1, latest)], first + 1
    top = _round_up(max(value for _, value in series))
    points = (
        f"{100 * (x - first) / (last - first):.2f},{100 - 100 * y / top:.2f}" for x, y in series
    )
    return Plot(" ".join(points), top, latest, start, end)


def _round_up(value: int) -> int:
    """A round number whose half is whole, for the middle line."""
    rounds = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in rounds if top >= value))


@dataclass
class Stretch:
    """Consecutive turns, and the distillations that begin with them."""

    turns: list[TurnView] = field(default_factory=list)
    distillations: list[DistillationView] = field(default_factory=list)


async def overview(visit: Visit) -> Page:
    status, growth = await visit.call(operations.STATUS), await visit.call(operations.GROWTH)
    charts = {
        "Turns": running_total([(d.day, d.turns) for d in growth.days]),
        "Memories": running_total([(d.day, d.memories) for d in growth.days]),
        "Backlog": level([(sample.at, sample.backlog) for sample in growth.backlog]),
    }
    return {"status": status, "charts": charts}


async def live(visit: Visit) -> Page:
    return {"status": await visit.call(operations.STATUS)}


async def search(visit: Visit) -> Page:
    found = await visit.call(operations.RECALL, "query", "project", query="", limit=HITS)
    strongest = max((abs(part) for hit in found.hits for part in hit.signals.values()), default=0)
    return {"found": found, "strongest": strongest, "projects": await _projects(visit)}


async def sessions(visit: Visit) -> Page:
    found = await visit.call(operations.SESSIONS, "project", "limit", limit=SESSIONS)
    full = str(len(found.sessions)) == visit.fields.get("limit", str(SESSIONS))
    return {"sessions": found.sessions, "full": full, "projects": await _projects(visit)}


async def timeline(visit: Visit) -> Page:
    found = await visit.call(operations.TIMELINE, "project", "session", "after", limit=TURNS)
    return {"timeline": found, "stretches": _stretches(found.turns, found.distillations)}


async def context(visit: Visit) -> Page:
    projects = await _projects(visit)
    project = visit.fields.get("project", projects[0])
    built = await visit.call(operations.CONTEXT, "session", "budget", project=project)
    tokens = count_tokens(built.text)
    return {"text": built.text, "tokens": tokens, "project": project, "projects": projects}


async def memories(visit: Visit) -> Page:
    found = await visit.call(operations.MEMORIES, "project", "view", "before", limit=MEMORIES)
    known = {memory.id: memory for memory in (*found.memories, *found.related)}
    return {"found": found, "known": known, "projects": await _projects(visit)}


async def item(visit: Visit) -> Page:
    return {"shown": await visit.call(operations.SHOW, "id")}


async def forget(visit: Visit) -> Page:
    return {"going": await visit.call(operations.FORGET, "id", dry_run=True)}


PAGES: dict[str, Callable[[Visit], Awaitable[Page]]] = {
    page.__name__: page
    for page in (overview, live, search, sessions, timeline, context, memories, item, forget)
}


async def _projects(visit: Visit) -> list[str]:
    """Their names, the one last worked on first."""
    projects = (await visit.call(operations.PROJECTS)).projects
    by_use = sorted(projects, key=lambda p: -p.last_at.timestamp() if p.last_at else 0)
    return [project.name for project in by_use] or [GLOBAL_PROJECT]


def _stretches(
    turns: Sequence[TurnView], distillations: Sequence[DistillationView]
) -> list[Stretch]:
    starts = {distillation.first_turn for distillation in distillations}
    ends = {distillation.last_turn for distillation in distillations}
    stretches = [Stretch()]
    stretch_of: dict[str, Stretch] = {}
    for turn in turns:
        so_far = stretches[-1].turns
        if so_far and (turn.id in starts or so_far[-1].id in ends):
            stretches.append(Stretch())
        stretches[-1].turns.append(turn)
        stretch_of[turn.id] = stretches[-1]
    for distillation in distillations:
        # One that began on an earlier page goes at the top.
        stretch_of.get(distillation.first_turn, stretches[0]).distillations.append(distillation)
    return stretches
