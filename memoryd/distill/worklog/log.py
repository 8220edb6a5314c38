"""Choosing the lines of a work log within a budget, and writing it out for a context."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from heapq import heapify, heappop, heappush, nlargest
from itertools import groupby

from memoryd.distill.worklog.actions import action_lines
from memoryd.distill.worklog.ledger import build_ledger, merge_spans
from memoryd.distill.worklog.names import names_by_file
from memoryd.distill.worklog.prose import message_lines
from memoryd.reading.exchanges import Reading, read_session
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.records import Distillation, Ledger, Line, Turn
from memoryd.text.times import day
from memoryd.text.tokens import CHARS_PER_TOKEN

_OVERHEAD = len("changed: \n")


def distil(turns: Sequence[Turn], budget: int) -> list[Line]:
    """Summarise a segment's turns as lines in time order, within `budget` tokens."""
    return fold(_candidates(_read(turns)), budget)


def fold(lines: Sequence[Line], budget: int) -> list[Line]:
    """Keep the best lines that fit `budget` tokens, in time order."""
    selection = Selection(_OVERHEAD)
    selection.take(lines, budget * CHARS_PER_TOKEN)
    return selection.in_time_order()


def as_text(lines: Sequence[Line]) -> str:
    return "\n".join(f"{line.kind}: {line.text}" for line in lines)


def importance(lines: Sequence[Line]) -> float:
    """Rate a segment from 0 to 1, as the mean of its ten best scores. Missing ones count as 0."""
    return round(sum(nlargest(10, (line.score for line in lines))) / 10, 3)


def _read(turns: Sequence[Turn]) -> list[Reading]:
    """The turns may be of a session and its subagents, and each of those is read by itself."""
    ordered = sorted(turns, key=lambda turn: (turn.session_id, turn.id))
    sessions = groupby(ordered, key=lambda turn: turn.session_id)
    return [read_session(list(session)) for _, session in sessions]


def _candidates(readings: Sequence[Reading]) -> list[Line]:
    return [line for each in readings for line in (*action_lines(each), *message_lines(each))]


# A longer word, a number, or one character of a script that has no spaces.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{3,}|\d+")
_USUAL_LENGTH = 150
# Requests score highest, but a log of them alone tells no story. Past a share they are worth less.
_ASKED_SHARE = 0.4
_CROWDED = 0.4


class Selection:
    """Picks lines greedily by score, discounting those that repeat what is already picked."""

    def __init__(self, overhead: int) -> None:
        """Each line costs `overhead` characters beside its text."""
        self._overhead = overhead
        self._taken: dict[str, Line] = {}
        self._place: dict[str, int] = {}
        self._said = set[tuple[str, str]]()
        self._asked = self._spent = 0  # In characters.

    def take(self, lines: Sequence[Line], room: int) -> None:
        """Add the best of the lines, up to `room` more characters."""
        for line in lines:
            self._place.setdefault(line.text, len(self._place))
        # Of equal lines the later goes first: it is nearer to how things stand.
        queue = [(-_worth(line), -line.at, n) for n, line in enumerate(lines)]
        heapify(queue)
        whole = self._spent + room
        while queue:
            _, age, n = heappop(queue)
            line = lines[n]
            cost = len(line.text) + self._overhead
            if cost > room or line.text in self._taken:
                continue
            phrases = _phrases(line.text)
            novelty = len(phrases - self._said) / len(phrases) if phrases else 1
            worth = _worth(line) * (0.3 + 0.7 * novelty**0.5)
            if line.kind == "asked" and self._asked > whole * _ASKED_SHARE:
                worth *= _CROWDED
            if queue and worth < -queue[0][0]:
                heappush(queue, (-worth, age, n))
            elif novelty or line.kind == "asked":
                self._taken[line.text] = line
                self._said |= phrases
                if line.kind == "asked":
                    self._asked += cost
                self._spent += cost
                room -= cost

    def in_time_order(self) -> list[Line]:
        lines = self._taken.values()
        return sorted(lines, key=lambda line: (line.at, line.turns[-1:], self._place[line.text]))


def _worth(line: Line) -> float:
    return line.score * float(min(_USUAL_LENGTH / max(len(line.text), 1), 1) ** 0.2)


def _phrases(text: str) -> set[tuple[str, str]]:
    words = _WORD.findall(text.lower())
    return set(zip(["", *words], words, strict=False))


_LEDGER_SHARE = 0.16
# A small budget gives the ledger more: a name is the cheapest thing to keep.
_LEDGER_LEAST_CHARS = 4200
_LEDGER_MOST_SHARE = 0.28
# The share of the log reserved for the meta, and again for the newest work.
_RESERVED_SHARE = 0.15
_NEWEST_LINES = 40
_RECENCY = 0.1
_ONE_LINE = 400
_DATE_CHARS = len("2000-01-01\n")


def write_history(
    distillations: Sequence[Distillation],
    turns: Sequence[Turn],
    budget: int,
    zone: tzinfo | None = None,
) -> str:
    """Write a session's work log and most used identifiers, in at most `budget` tokens.

    The turns may overlap the distillations. Dates are those of `zone`, or else this machine's.
    """
    room = max(budget, 0) * CHARS_PER_TOKEN
    distillations = sorted(distillations, key=lambda d: (d.ended_at, d.last_turn))
    ledger = _ledger(distillations, turns)
    whole_ledger = sum(len(name) + 2 for name in ledger) + _ONE_LINE
    share = max(room * _LEDGER_SHARE, min(room * _LEDGER_MOST_SHARE, _LEDGER_LEAST_CHARS))
    ledger_room = min(int(share), whole_ledger)
    readings = _read(turns)
    log = _log(distillations, readings, room - ledger_room, zone)
    # Spare room does not go to the ledger, whose lowest entries are noise.
    return (log + names_by_file(ledger, log, readings, min(room - len(log), int(share)))).lstrip()


def _log(
    distillations: Sequence[Distillation],
    readings: Sequence[Reading],
    room: int,
    zone: tzinfo | None,
) -> str:
    if not (lines := _lines(distillations, readings)):
        return ""
    folded = {line.text for d in distillations if d.generation for line in d.lines}
    # Selection assumes each line's longest rendering, so later rounds fill the room left over.
    selection = Selection(_DATE_CHARS + max(len(_opening(line)) + 1 for line in lines))
    reserved = max(int(room * _RESERVED_SHARE), min(room // 3, _ONE_LINE))
    selection.take(lines[-_NEWEST_LINES:], reserved)
    selection.take([line for line in lines if line.text in folded], reserved)
    log = _render(selection.in_time_order(), zone)
    for _ in range(3):
        selection.take(lines, room - len(log))
        fuller = _render(selection.in_time_order(), zone)
        if len(fuller) > room:  # A new line can part two that shared a lead-in.
            break
        log = fuller
    return log


def _lines(distillations: Sequence[Distillation], readings: Sequence[Reading]) -> list[Line]:
    """Return the readings' and distillations' lines in time order, later ones scored higher."""
    lines = _candidates(readings)
    fresh = {line.text for line in lines}
    # What a distillation left open stands until its session next says what is left.
    restated = [(d.session_id, d.last_turn) for d in distillations if _has_open_work(d)]
    plans = (action.call.turn for each in readings for action in each.actions if action.call.plan)
    restated += [(turn.session_id, turn.id) for turn in plans]
    last_restated = dict(sorted(restated))
    for distillation in distillations:
        outdated = distillation.last_turn < last_restated.get(distillation.session_id, 0)
        stored = (line for line in distillation.lines if line.text not in fresh)
        lines += [line for line in stored if not (outdated and line.kind == "open")]
    lines.sort(key=lambda line: (line.at, line.turns[-1:]))
    step = _RECENCY / max(len(lines), 1)
    return [replace(line, score=line.score * (1 + n * step)) for n, line in enumerate(lines)]


def _has_open_work(distillation: Distillation) -> bool:
    return any(line.kind == "open" for line in distillation.lines)


def _render(lines: Sequence[Line], zone: tzinfo | None) -> str:
    rows: list[str] = []
    last, last_date = None, ""
    for line in lines:
        if (date := day(line.at, zone)) != last_date:
            rows.append(date)
        if last and last.at == line.at and _opening(last) == _opening(line):
            rows.append(f"  {_without_lead_in(line.text, last.text)}")
        else:
            rows.append(_opening(line) + line.text)
        last, last_date = line, date
    return "\n".join(rows)


def _opening(line: Line) -> str:
    return "".join(f"t{turn} " for turn in line.turns[-1:]) + f"{line.kind}: "


def _without_lead_in(text: str, previous: str) -> str:
    """Drop the opening words, up to a colon, that the text shares with the previous line."""
    colons = [at + 2 for at in range(len(text)) if text.startswith(": ", at)]
    return text[max((end for end in colons if previous.startswith(text[:end])), default=0) :]


def _ledger(distillations: Sequence[Distillation], turns: Sequence[Turn]) -> Ledger:
    distilled_to = {
        d.session_id: d.last_turn for d in sorted(distillations, key=lambda d: d.last_turn)
    }
    fresh = [turn for turn in turns if turn.id > distilled_to.get(turn.session_id, 0)]
    spans = [(d.ledger, d.source_tokens) for d in distillations]
    spans.append((build_ledger(fresh), sum(reading_tokens(t.role, t.text) for t in fresh)))
    return merge_spans(spans)
