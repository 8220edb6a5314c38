"""Finds the decisions and fixed errors worth keeping, and recognises an error that recurs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import is_specific
from memoryd.schemas.records import Line, MemoryType, Turn
from memoryd.text.failures import clip, error_lines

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
    """Find a segment's newest few decisions and fixed errors, in time order."""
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


_LONGEST_OUTPUT = 20_000
_MOST_LINES = 8
_LEAST_WORDS = 3
_SUCCEEDED = re.compile(r"^(?:Exit code:?|Process exited with code) 0$", re.MULTILINE)
_COMMAND = re.compile(r"\A`.{1,500}?`: ")
_WORD = re.compile(r"\w+")
# Line numbers, counts, durations and addresses differ each time the same error happens.
_MEASURE = re.compile(r"\d+(?:m?s)?|0x[0-9a-f]+")


def errors_of(output: str) -> list[str]:
    """The last few lines that say why a command failed."""
    if _SUCCEEDED.search(output, 0, 300):
        return []
    return error_lines(clip(output, _LONGEST_OUTPUT))[-_MOST_LINES:]


def describes(memory: str, errors: list[str]) -> bool:
    """Whether an error memory is about these error lines.

    It compares words, not vectors: two missing modules look alike, but need different fixes.
    """
    problem = _COMMAND.sub("", memory.partition("\nFix: ")[0])
    if problem.endswith("…"):
        problem = problem.rpartition(" ")[0]
    known, lines = _words(problem), [_words(line) for line in errors]
    if len(known) >= _LEAST_WORDS and known <= set().union(*lines):
        return True
    return any(len(line) >= _LEAST_WORDS and line <= known for line in lines)


def _words(text: str) -> set[str]:
    """Return the words, without numbers or absolute paths' folders, which vary between runs."""
    parts = [p.rpartition("/")[2] if p.lstrip("'\"(").startswith("/") else p for p in text.split()]
    return {word for word in _WORD.findall(" ".join(parts).lower()) if not _MEASURE.fullmatch(word)}
