"""A session's part of a context: its work log, then the top of its ledger."""

from collections.abc import Sequence
from datetime import UTC, datetime

from memoryd.schemas.records import Distillation, Ledger, Line, Turn
from memoryd.text.tokens import CHARS_PER_TOKEN
from memoryd.text.worklog.distilling import candidates
from memoryd.text.worklog.ledger import build_ledger, merge_ledgers, names_in
from memoryd.text.worklog.selection import choose

_LEDGER_SHARE = 0.2
_LEDGER_HEADING = "Other names in use:"


def write_history(distillations: Sequence[Distillation], turns: Sequence[Turn], budget: int) -> str:
    room = budget * CHARS_PER_TOKEN
    lines = candidates(turns) + [line for d in distillations for line in d.lines]
    log = _log(choose(lines, int(room * (1 - _LEDGER_SHARE)), 15))
    done = max((d.last_turn for d in distillations), default=0)
    ledger = merge_ledgers(
        [*(d.ledger for d in distillations), build_ledger([t for t in turns if t.id > done])]
    )
    return (log + _names(ledger, log, room - len(log)))[:room]


def _log(lines: Sequence[Line]) -> str:
    rows, today = [], ""
    for line in lines:
        if (day := f"{datetime.fromtimestamp(line.at, UTC):%Y-%m-%d}") != today:
            rows.append(today := day)
        rows.append(f"t{line.turns[-1]} {line.kind}: {line.text}")
    return "\n".join(rows)


def _names(ledger: Ledger, log: str, room: int) -> str:
    shown = names_in(log)
    text = f"\n{_LEDGER_HEADING}"
    for name in ledger:
        if name not in shown and len(text) + len(name) < room:
            text += f" {name}"
    return text
