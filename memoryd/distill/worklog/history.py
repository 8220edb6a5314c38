"""A session's part of a context: its work log, then the top of its ledger."""

from collections.abc import Sequence
from dataclasses import replace

from memoryd.distill.worklog.candidates import candidates
from memoryd.distill.worklog.intents import PLAN_OPENING, is_plan
from memoryd.distill.worklog.ledger import build_ledger, merge_spans, names_in
from memoryd.distill.worklog.reading import reading_tokens
from memoryd.distill.worklog.selection import Selection
from memoryd.schemas.records import DAY, Distillation, Ledger, Line, Turn
from memoryd.text.times import day
from memoryd.text.tokens import CHARS_PER_TOKEN

_LEDGER_SHARE = 0.16
# A small budget gives the ledger more: a name is the cheapest thing to keep.
_LEDGER_LEAST_CHARS = 4200
_LEDGER_MOST_SHARE = 0.28
_LEDGER_HEADING = "\nOther names in use:"
# The meta and the newest work are each sure of this much of the log. The rest goes by merit.
_SURE_SHARE = 0.15
_NEWEST_LINES = 40
_RECENCY = 0.1
_ONE_LINE = 400
_DATE_CHARS = len("2000-01-01\n")


def write_history(distillations: Sequence[Distillation], turns: Sequence[Turn], budget: int) -> str:
    """The history in at most `budget` tokens. The turns may overlap the distillations."""
    room = max(budget, 0) * CHARS_PER_TOKEN
    distillations = sorted(distillations, key=lambda d: (d.ended_at, d.last_turn))
    ledger = _ledger(distillations, turns)
    whole_ledger = len(_LEDGER_HEADING) + sum(len(name) + 1 for name in ledger)
    share = max(room * _LEDGER_SHARE, min(room * _LEDGER_MOST_SHARE, _LEDGER_LEAST_CHARS))
    ledger_room = min(int(share), whole_ledger)
    log = _log(distillations, turns, room - ledger_room)
    # The ledger gets no more when there is room to spare: its tail is noise.
    return (log + _names(ledger, log, min(room - len(log), int(share)))).lstrip()


def _log(distillations: Sequence[Distillation], turns: Sequence[Turn], room: int) -> str:
    if not (lines := _lines(distillations, turns)):
        return ""
    folded = {line.text for d in distillations if d.generation for line in d.lines}
    # A line is charged the most that it could cost, so each round may leave room for another.
    selection = Selection(_DATE_CHARS + max(len(_opening(line)) + 1 for line in lines))
    sure = max(int(room * _SURE_SHARE), min(room // 3, _ONE_LINE))
    selection.take(lines[-_NEWEST_LINES:], sure)
    selection.take([line for line in lines if line.text in folded], sure)
    log = _render(selection.in_time_order())
    for _ in range(3):
        selection.take(lines, room - len(log))
        fuller = _render(selection.in_time_order())
        if len(fuller) > room:  # A new line can part two that shared a lead-in.
            break
        log = fuller
    return log


def _lines(distillations: Sequence[Distillation], turns: Sequence[Turn]) -> list[Line]:
    """All the lines on offer, in time order, the later scored a little higher."""
    lines = candidates(turns)
    fresh = {line.text for line in lines}
    # Only a session's last plan says what is left.
    replanned = {turn.session_id for turn in turns if is_plan(turn)}
    for distillation in reversed(distillations):
        for line in distillation.lines:
            plan = line.text.startswith(PLAN_OPENING)
            if line.text not in fresh and not (plan and distillation.session_id in replanned):
                lines.append(line)
            if plan:
                replanned.add(distillation.session_id)
    lines.sort(key=lambda line: (line.at, line.turns[-1:]))
    step = _RECENCY / max(len(lines), 1)
    return [replace(line, score=line.score * (1 + n * step)) for n, line in enumerate(lines)]


def _render(lines: Sequence[Line]) -> str:
    rows: list[str] = []
    last = None
    for line in lines:
        if last is None or line.at // DAY != last.at // DAY:
            rows.append(day(line.at))
        if last and last.at == line.at and _opening(last) == _opening(line):
            rows.append(f"  {_without_lead_in(line.text, last.text)}")
        else:
            rows.append(_opening(line) + line.text)
        last = line
    return "\n".join(rows)


def _opening(line: Line) -> str:
    return "".join(f"t{turn} " for turn in line.turns[-1:]) + f"{line.kind}: "


def _without_lead_in(text: str, previous: str) -> str:
    """Each part of a long list repeats its lead-in, which one under the other need not."""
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


def _names(ledger: Ledger, log: str, room: int) -> str:
    shown = names_in(log)
    text = _LEDGER_HEADING
    for name in ledger:
        if name not in shown and len(text) + len(name) < room:
            text += f" {name}"
    return text if text != _LEDGER_HEADING else ""
