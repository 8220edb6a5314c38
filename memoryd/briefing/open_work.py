"""The open work that a briefing gives: notes by their weight, and how the last sessions ended."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memoryd.briefing.page import Line, memory_line
from memoryd.briefing.recent import Recent, since_last_edit
from memoryd.briefing.repository import Checkout
from memoryd.briefing.scope import Scope
from memoryd.briefing.sessions import proof_line, quotation_line
from memoryd.distill.handoff import quotations
from memoryd.schemas.records import DAY, Memory, Quote
from memoryd.schemas.settings import ReflectionSettings
from memoryd.store.tables import Tables
from memoryd.text.quoting import one_line

MOST_READ = 60
MOST_TO_DOS = 4


class OpenWork(NamedTuple):
    notes: list[Memory]
    """The weightiest first."""
    faded: int
    """How many more are still open, but too old to be volunteered."""


async def open_work(
    tables: Tables,
    scope: Scope,
    settings: ReflectionSettings,
    recent: Sequence[Recent],
    checkout: Checkout,
    reopened: Sequence[Memory],
) -> OpenWork:
    notes = await tables.briefing.reflections(scope.projects, "derive", scope.until, MOST_READ)
    notes = await checkout.memories(
        [n for n in (*notes, *reopened) if not scope.own or n.session_id != scope.own]
    )
    fresh = await unfaded(tables, notes, recent, scope.end_of_day, settings) if notes else []
    return OpenWork(fresh, len(notes) - len(fresh))


async def unfaded(
    tables: Tables,
    notes: Sequence[Memory],
    recent: Sequence[Recent],
    now: float,
    settings: ReflectionSettings,
) -> list[Memory]:
    """That of the last session which did anything stays, however long the person has been away."""
    restated = await tables.memories.duplicates([note.id for note in notes])
    weights = _weigh(notes, restated, now, settings)
    last = {each.session.id for each in since_last_edit(recent)}
    kept = {m.duplicate_of or m.id for m in (*notes, *restated) if m.session_id in last}
    fresh = [n for n in notes if n.id in kept or weights[n.id] >= settings.least_weight]
    return sorted(fresh, key=lambda note: (note.id not in kept, -weights[note.id]))


def _weigh(
    notes: Sequence[Memory], restated: Sequence[Memory], now: float, settings: ReflectionSettings
) -> dict[int, float]:
    """The weight of each piece of open work. Each time that it was found still open adds to it."""
    weights: dict[int, float] = defaultdict(float)
    for row in (*notes, *(duplicate for duplicate in restated if duplicate.at <= now)):
        base = settings.fallback_weight if row.fallback else 1
        age_days = 0 if row.pinned else max(now - row.at, 0) / DAY
        exponent = settings.steepness * (age_days - settings.midpoint_days)
        # Beyond 700, exp overflows.
        weights[row.duplicate_of or row.id] += base / (1 + math.exp(min(exponent, 700)))
    return weights


def note_line(note: Memory) -> Line:
    return memory_line(note, f"on {one_line(note.branch, 60)}" if note.branch else "")


def faded_line(count: int) -> Line:
    pieces = "1 more piece" if count == 1 else f"{count} more pieces"
    return Line(f"Not shown: {pieces} of open work. `memoryd notes` lists all.")


def to_dos(recent: Sequence[Recent]) -> list[Quote]:
    """What a speaker called a to-do, as long as no file has been edited since."""
    return [
        quote
        for each in since_last_edit(recent)
        for quote in each.handoff.quotes
        if quote.to_do and not each.is_noted(quote.turn) and quote.at >= _last_edit(each)
    ][-MOST_TO_DOS:]


def loose_ends(recent: Sequence[Recent]) -> Iterator[Line]:
    """What the last sessions were in the middle of, where no note says so."""
    for each in since_last_edit(recent):
        # A failing check becomes a note when its session ends.
        handoff = each.handoff
        proofs = handoff.proved("plan") if handoff.final else handoff.proved("failing", "plan")
        yield from (proof_line(proof) for proof in proofs if not each.is_noted(proof.turns[-1]))
    yield from map(quotation_line, quotations(to_dos(recent)))


def _last_edit(recent: Recent) -> float:
    return max((proof.at for proof in recent.handoff.proved("files")), default=-math.inf)
