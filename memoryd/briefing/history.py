"""A session's own history, for when it has been compacted: its goal, its state and its log."""

import asyncio
from collections.abc import Sequence

from memoryd.briefing.scope import Scope
from memoryd.distill.handoff import best_quotations
from memoryd.distill.worklog import write_history
from memoryd.reading.sentences import shorten, word_count
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.records import Distillation, Handoff, Session, Turn
from memoryd.store.tables import Tables
from memoryd.text.tokens import CHARS_PER_TOKEN

MOST_DISTILLATIONS = 200
RECENCY_WEIGHT = 0.7
IMPORTANCE_WEIGHT = 0.3
_OPENING_SHARE = 0.2
_PROMPTS_READ = 6
_REQUEST_CHARS = 240


async def session_history(
    tables: Tables, session: Session, handoff: Handoff | None, scope: Scope, budget: int
) -> list[str]:
    """The lines of the history, in at most `budget` tokens."""
    first = await tables.briefing.first_prompts(session.id, _PROMPTS_READ, scope.until)
    last = await tables.briefing.last_prompts(session.id, _PROMPTS_READ, scope.until)
    opening, room = [], budget * CHARS_PER_TOKEN * _OPENING_SHARE
    for line in _goal_and_state(first, last, handoff):
        if len(line) < room:
            opening.append(line)
            room -= len(line) + 1
    budget -= sum(len(line) + 1 for line in opening) // CHARS_PER_TOKEN + 1

    family = [member.id for member in await tables.sessions.family(session, scope.within)]
    if scope.in_the_past:  # A meta may stand for later turns too.
        ids = await tables.distillations.segments_until(family, scope.until)
    else:
        metas, segments = await tables.distillations.current(family)
        ids = metas + segments
    distillations = select_distillations(
        await tables.distillations.get(ids), scope.distillations or MOST_DISTILLATIONS
    )
    turns = await tables.turns.newest(family, scope.raw_tokens, scope.until)
    if scope.distillations:
        turns = [turn for turn in turns if turn.id > session.distilled_to]
    log = await asyncio.to_thread(write_history, distillations, turns, budget, scope.zone)
    return [*opening, *log.split("\n")]


def _goal_and_state(
    first: Sequence[Turn], last: Sequence[Turn], handoff: Handoff | None
) -> list[str]:
    # A session may open with a question about earlier work, before it is given its task.
    goals = sorted(_requests(first), key=lambda request: request[1].endswith(("?", "？")))
    requests = dict([*goals[:1], *_requests(last)[-1:]])
    labels = ("Goal", "Latest request")
    lines = [f"{a}: {text} (t{n})" for a, (n, text) in zip(labels, requests.items(), strict=False)]
    if handoff:
        reports = [quote for quote in handoff.quotes if quote.speaker == "agent"]
        last_report = [quote for quote in reports if quote.turn == reports[-1].turn]
        said = best_quotations(last_report, _REQUEST_CHARS)
        lines += [f'Last said: "{each.text}" (t{each.first.turn})' for each in said]
        lines += [f"Last commit: {p.text} (t{p.turns[-1]})" for p in handoff.proved("commit")[-1:]]
        lines += [f"Open: {p.text} (t{p.turns[-1]})" for p in handoff.proved("failing", "plan")]
    return lines


def _requests(prompts: Sequence[Turn]) -> list[tuple[int, str]]:
    """Those that say enough to stand alone, unlike "continue"."""
    typed = ((turn.id, " ".join(typed_sentences(turn))) for turn in prompts)
    return [(n, shorten(text, _REQUEST_CHARS)) for n, text in typed if word_count(text) > 3]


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
