"""Finds the work that a session leaves open, and whether later turns complete it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memoryd.distill.worklog import cues
from memoryd.distill.worklog.actions import PLAN_OPENING, is_plan, plan_steps
from memoryd.distill.worklog.statements import word_count
from memoryd.distill.worklog.tools import ToolCall, failure_in, read_call
from memoryd.schemas.records import Line, Turn

_MOST_ITEMS = 3
_LAST_TURNS = 40
_FEWEST_WORDS = 6
_READ_CHARS = 4000
_SHARED_TERMS = 0.7
_FAILING = "Still failing: "
_UNANSWERED = "Unanswered request: "

_CHECK = re.compile(r"(?:test|build|lint|check)s?(?![\w/.-])|\b(?:make|tsc|mypy|jest|rspec)\b")
_SENTENCE_END = re.compile(r"[.!](?:\s|$)|[\n。]")
_DONE = re.compile(
    r"\b(?:done|completed?|finished|fixed|resolved|implemented|added|updated|wrote|written|removed"
    r"|created|migrated|merged|pass(?:es|ed)?|erledigt|behoben|fertig)\b|\[x\]|完成|已修复|修复了"
)
_NOT_DONE = re.compile(
    r"\b(?:not|never|still|will|should|once|when|if|until|needs?|next|let me|nicht|noch)\b"
    r"|n't|'ll|\?|\[ \]|未|没"
)
_HOW_IT_FAILS = re.compile(r"(?<=\S) (?:is |are )?still fail(?:s|ing)?\b")
_TERM = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{3,}|\d+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")
_FRAMING = re.compile(
    r"\b(?:the|and|for|with|that|next|steps?|still|needs?|todo|remaining|not|yet|failing"
    r"|unanswered request|please)\b|下一步|还需要|尚未"
)


def open_work(turns: Sequence[Turn], lines: Sequence[Line]) -> list[Line]:
    """The newest few things that a session's last turns leave undone."""
    ending = turns[-_LAST_TURNS:]
    recent = {turn.id for turn in ending}
    items = [
        line
        for line in lines
        if line.kind == "open"
        and (line.text.startswith(PLAN_OPENING) or (recent & set(line.turns) and _stands(line)))
    ]
    items += _failing(ending, lines)
    items += _unanswered(turns, lines)
    done = completed([(item.text, item.at) for item in items], turns)
    left = {item.text: item for item, closed in zip(items, done, strict=True) if not closed}
    return sorted(left.values(), key=lambda item: item.at)[-_MOST_ITEMS:]


def completed(items: Sequence[tuple[str, float]], turns: Sequence[Turn]) -> list[bool]:
    """For each item, with its time, whether a later turn shows that it is done."""
    if not items:
        return []
    passes = {call.label: result.at for call, result, passed in _runs(turns) if passed}
    reports = list(_reports(turns))

    def is_done(text: str, since: float) -> bool:
        if any(at > since and text.startswith(_FAILING + label) for label, at in passes.items()):
            return True
        later = [terms for at, terms in reports if at > since]
        # "X still fails with Y" is settled by "X passes", which need not repeat the error.
        parts = [_HOW_IT_FAILS.split(text, 1)[0] if not text.startswith(_FAILING) else text]
        if text.startswith(PLAN_OPENING):
            parts = text.removeprefix(PLAN_OPENING).split("; ")
        return all(_is_reported(_terms(part), later) for part in parts)

    return [is_done(text, since) for text, since in items]


def _is_reported(wanted: set[str], reports: Sequence[set[str]]) -> bool:
    needed = max(_SHARED_TERMS * len(wanted), 1)
    return any(len(wanted & terms) >= needed for terms in reports)


def _stands(line: Line) -> bool:
    leans = cues.DEPENDENT.match(line.text) or line.text.endswith((":", "?"))
    return word_count(line.text) >= _FEWEST_WORDS and not leans


def _failing(turns: Sequence[Turn], lines: Sequence[Line]) -> Iterator[Line]:
    """Yield the last test or build if it failed. Earlier ones were often rerun in another form."""
    checks = [result for call, result, _ in _runs(turns) if _CHECK.search(call.command)]
    for result in checks[-1:]:
        failures = [line for line in lines if line.kind == "failed" and result.id in line.turns]
        for line in failures[:1]:
            yield replace(line, kind="open", text=_FAILING + line.text)


def _unanswered(turns: Sequence[Turn], lines: Sequence[Line]) -> Iterator[Line]:
    asked = [line for line in lines if line.kind == "asked" and turns[-1].id in line.turns]
    for line in asked[:1]:
        if word_count(line.text) >= _FEWEST_WORDS and not cues.DEPENDENT.match(line.text):
            yield replace(line, kind="open", text=_UNANSWERED + line.text)


def _runs(turns: Sequence[Turn]) -> Iterator[tuple[ToolCall, Turn, bool]]:
    """Each command that does something, its result, and whether it passed."""
    waiting: dict[str | None, Turn] = {}
    for turn in turns:
        if turn.form == "call":
            waiting[turn.call_id] = turn
        elif turn.form == "result":
            call = read_call(waiting.pop(turn.call_id, None), turn.tool)
            if call.command and not call.incidental and not call.command.startswith("git "):
                yield call, turn, not (turn.failed or failure_in(turn))


def _reports(turns: Sequence[Turn]) -> Iterator[tuple[float, set[str]]]:
    """The terms of each sentence or plan item that calls something done."""
    for turn in turns:
        if is_plan(turn):
            yield from ((turn.at, _terms(step)) for step in plan_steps(turn, "completed"))
        elif turn.form == "message":
            for sentence in _SENTENCE_END.split(turn.text[:_READ_CHARS].lower()):
                ticked = "[x]" in sentence
                if ticked or (_DONE.search(sentence) and not _NOT_DONE.search(sentence)):
                    yield turn.at, _terms(sentence)


def _terms(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in _TERM.findall(_FRAMING.sub(" ", text.lower()))}
