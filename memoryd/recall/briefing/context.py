"""Context: text for an agent's prompt, built with no query."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from memoryd.distill.worklog import write_history
from memoryd.recall.briefing.standing import weigh_focus, what_stands
from memoryd.schemas.records import DAY, Distillation, Memory, Session
from memoryd.schemas.settings import Settings
from memoryd.store.tables import Tables
from memoryd.text.quoting import CLOSING, OPENING, defuse, one_line, wrap
from memoryd.text.times import day
from memoryd.text.tokens import CHARS_PER_TOKEN

RAW_TURN_TOKENS = 300_000
MOST_DISTILLATIONS = 200
RECENT_SESSIONS = 5
LONGEST_MEMORY = 600

RECENCY_WEIGHT = 0.7
IMPORTANCE_WEIGHT = 0.3


@dataclass(frozen=True)
class ContextScope:
    projects: tuple[int, ...]
    session: Session | None
    budget: int
    when: float
    in_the_past: bool = False
    distillations: int | None = None
    """The most to draw on. With a limit, only the turns that none stands for yet are read."""
    within: tuple[int, ...] | None = None
    """The only projects in which to look for the session's subagents."""

    def of(self, session: Session | None) -> "ContextScope":
        return replace(self, session=session)

    @property
    def end_of_day(self) -> float:
        """Ages are counted to here, so that the same store and day give the same bytes."""
        return (self.when // DAY + 1) * DAY - 0.001

    @property
    def until(self) -> float:
        return self.end_of_day if self.in_the_past else float("inf")


class _Page:
    """Tagged blocks of lines, within a number of characters."""

    def __init__(self, budget: int) -> None:
        self.size = self.room = budget * CHARS_PER_TOKEN - len(OPENING) - len(CLOSING) - 1
        self.blocks: list[str] = []

    def room_inside(self, tag: str, share: float = 1) -> int:
        return min(self.room, int(self.size * share)) - len(f"<{tag}>\n</{tag}>\n")

    def add(self, tag: str, lines: Iterable[str], share: float = 1) -> None:
        room, kept = self.room_inside(tag, share), []
        for line in lines:
            if len(line) < room:
                kept.append(defuse(line))
                room -= len(line) + 1
        if any(kept):
            self.blocks.append("\n".join([f"<{tag}>", *kept, f"</{tag}>"]))
            self.room -= len(self.blocks[-1]) + 1


async def build_context(tables: Tables, scope: ContextScope, settings: Settings) -> str:
    known = await what_stands(tables, scope.projects, settings.decay, scope.end_of_day, scope.until)
    rules = [m for m in known.current if m.reflection_kind == "inherit"]
    derived = [m for m in known.current if m.reflection_kind == "derive"]
    others = [m for m in known.current if m.reflection_kind is None]
    restated = await tables.memories.duplicates([m.id for m in derived])
    focus = weigh_focus(derived, restated, scope.end_of_day, settings.reflection)
    page = _Page(scope.budget)
    # A session's own history is what a reader of its context needs most.
    page.add("inherited-rules", map(memory_line, rules), 0.3 if scope.session else 0.5)
    focus_lines = map(known.mark_outdated, map(memory_line, focus))
    page.add("derived-focus", focus_lines, 0.08 if scope.session else 0.2)
    if scope.session:
        # What this session yielded is in its history already.
        others = [m for m in others if m.session_id != scope.session.id]
        page.add("key-memories", map(memory_line, others), 0.12)
        budget = (page.room_inside("session-history") - 1 - known.marking_room) // CHARS_PER_TOKEN
        history = await _history(tables, scope.session, scope, budget) if budget > 0 else ""
        page.add("session-history", map(known.mark_outdated, history.split("\n")))
    else:
        sessions = await _recent_sessions(tables, scope)
        page.add("key-memories", map(memory_line, others), 0.5)
        page.add("recent-sessions", map(known.mark_outdated, sessions))
    return wrap("\n".join(page.blocks))


def memory_line(memory: Memory) -> str:
    return f"- {one_line(memory.text, LONGEST_MEMORY)} (m{memory.id}, {day(memory.at)})"


async def _history(tables: Tables, session: Session, scope: ContextScope, budget: int) -> str:
    family = [member.id for member in await tables.sessions.family(session, scope.within)]
    if scope.in_the_past:  # A meta may stand for later turns too.
        ids = await tables.distillations.segments_until(family, scope.until)
    else:
        metas, segments = await tables.distillations.current(family)
        ids = metas + segments
    distillations = select_distillations(
        await tables.distillations.get(ids), scope.distillations or MOST_DISTILLATIONS
    )
    turns = await tables.turns.newest(family, RAW_TURN_TOKENS, scope.until)
    if scope.distillations:
        turns = [turn for turn in turns if turn.id > session.distilled_to]
    return await asyncio.to_thread(write_history, distillations, turns, budget)


async def _recent_sessions(tables: Tables, scope: ContextScope) -> list[str]:
    sessions = await tables.sessions.newest(
        scope.projects, RECENT_SESSIONS, top_level=True, until=scope.until
    )
    openings = await tables.turns.openings([session.id for session in sessions])
    return [
        f"- {day(s.started_at)}, session {one_line(s.name, 80)}: {one_line(openings[s.id], 200)}"
        for s in sessions
    ]


def select_distillations(distillations: Sequence[Distillation], limit: int) -> list[Distillation]:
    """Every meta first, then segments by recency and importance; returned in time order."""
    ordered = sorted(distillations, key=_time)
    metas = [d for d in reversed(ordered) if d.generation]
    segments = [d for d in ordered if not d.generation]
    newest = max(len(segments) - 1, 1)
    worth = {
        segment.id: RECENCY_WEIGHT * n / newest + IMPORTANCE_WEIGHT * segment.importance
        for n, segment in enumerate(segments)
    }
    segments.sort(key=lambda segment: worth[segment.id], reverse=True)
    return sorted([*metas, *segments][:limit], key=_time)


def _time(distillation: Distillation) -> tuple[float, int]:
    return distillation.started_at, distillation.first_turn
