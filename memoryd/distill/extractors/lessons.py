"""The decisions, and the errors with their fixes, that make sense outside their session."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import is_specific
from memoryd.schemas.records import Line, MemoryType, Turn

_LEAST_SCORE = 0.6
_MOST_OF_A_TYPE = 3
_SETTLED = re.compile(
    r"decided|decision|chose|opted|settled on|switched .{1,80} to |entschieden|决定"
)


@dataclass(frozen=True, slots=True)
class Finding:
    type: MemoryType
    text: str
    at: float
    turns: tuple[int, ...]


def lasting(turns: Sequence[Turn], lines: Sequence[Line]) -> list[Finding]:
    """A segment's newest few decisions and fixed errors, in time order."""
    said = {turn.id for turn in turns if turn.form == "message"}
    decisions = {
        line.text: Finding("decision", line.text, line.at, line.turns)
        for line in lines
        if said.issuperset(line.turns) and _is_decision(line)
    }
    found = list(decisions.values())[-_MOST_OF_A_TYPE:] + list(_errors(lines))[-_MOST_OF_A_TYPE:]
    return sorted(found, key=lambda finding: finding.at)


def _is_decision(line: Line) -> bool:
    if line.kind != "decided" or line.score < _LEAST_SCORE:
        return False
    text = line.text.lower()
    if cues.DEPENDENT.match(text) or cues.HEDGE.search(text) or text.endswith((":", "?", "…")):
        return False
    if _SETTLED.search(text):
        return True
    explained = cues.REASON.search(text) or cues.CONTRAST.search(text)
    return bool(explained and cues.DECISION.search(text) and is_specific(line.text))


def _errors(lines: Sequence[Line]) -> Iterator[Finding]:
    failures: dict[int, Line] = {}
    for line in sorted(lines, key=lambda line: line.score):
        if line.kind == "failed" and line.turns and line.score >= _LEAST_SCORE:
            failures[line.turns[0]] = line
    for fix in lines:
        if fix.kind == "fixed" and fix.turns[1:] and (failure := failures.get(fix.turns[0])):
            yield Finding("error", f"{failure.text}\nFix: {fix.text}", fix.at, fix.turns)
