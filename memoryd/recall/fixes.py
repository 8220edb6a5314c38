"""Answering "how did we fix it?": what ended a failure, and which attempts did not."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.reading.exchanges import Action, Message, Reading, read_session
from memoryd.reading.fixes import Fix, find_fixes
from memoryd.recall.questions import has_phrase, subject_of
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines
from memoryd.text.terms import index_terms

_LEAST_SHARE = 0.6
_READ_CHARS = 4000
_BRIEF_CHARS = 400
_FEWEST_WORDS = 6
_MOST_CHANGES = 2
_COMPLAINT = 0.35
_REASONS = """because, since, cause, reason, due to, so that, turn out,
which is why, issue is, issue was, problem is, problem was, bug is, bug was, culprit"""


class Answer(NamedTuple):
    problem: str
    """The command and its error, or the person's complaint."""
    worked: list[Turn]
    """What the agent said of it, and what it changed last."""
    abandoned: range
    """The ids of the turns after the first failure and before the last."""


def find_fix(turns: Sequence[Turn], subject: frozenset[str]) -> tuple[float, Answer] | None:
    """Return the fix that is most about the subject, and how sure that is, from 0 to 1."""
    reading = read_session(turns)
    runs = filter(None, (_of_run(fix, reading) for fix in find_fixes(reading)))
    best = None
    for answer in (*_after_complaints(reading), *runs):
        named = _share(subject, answer.problem)
        told = _share(subject, " ".join([answer.problem, *map(_start, answer.worked)]))
        if (share := (named + told) / 2) >= _LEAST_SHARE and (best is None or share >= best[0]):
            best = share, answer
    if best is None and (last := _last_attempt(reading, subject)):
        return _LEAST_SHARE / 2, last
    return best


def explains(text: str) -> bool:
    """Whether the text gives a reason for something."""
    return has_phrase(text, _REASONS)


def _of_run(fix: Fix, reading: Reading) -> Answer | None:
    failure, retry = fix.failure, fix.retry
    changes = [edit.call.turn for edit in fix.edits] or [run.call.turn for _, run in fix.steps]
    if not changes and retry.call.subject != failure.call.subject:
        changes = [retry.call.turn]
    if not changes:
        return None
    following = reading.events[reading.events.index(retry) + 1 :][:1] if retry.passed else []
    said = [e.turn for e in (*following, *fix.messages[-1:]) if isinstance(e, Message)]
    problem = f"{_start(failure.call.turn)}\n{failure.error}\n{failure.turn.text[-_READ_CHARS:]}"
    worked = _most_telling(said, changes[-_MOST_CHANGES:][::-1])
    return Answer(problem, worked, range(fix.first.turn.id + 1, failure.call.turn.id))


def _most_telling(messages: list[Turn], changes: list[Turn]) -> list[Turn]:
    """A message goes first if it names something that the change has, unlike "Now it passes"."""
    changed = set(index_terms(" ".join(map(_start, changes))))
    shared = {m.id: len(changed & subject_of(_start(m))) for m in messages}
    telling = [m for m in messages if shared[m.id] > 1 and len(m.text.split()) >= _FEWEST_WORDS]
    return sorted(telling, key=lambda m: -shared[m.id])[:1] + changes


def _last_attempt(reading: Reading, subject: frozenset[str]) -> Answer | None:
    """The last edit made about the subject, for when no output shows a pass, as a pipe may not."""
    attempts: list[tuple[str, Turn, Action]] = []
    run: Action | None = None
    said: Turn | None = None
    for event in reading.events:
        if isinstance(event, Message):
            said = event.turn
        elif event.is_run:
            run, said = event, None
        elif event.is_edit and run and said:
            printed = run.error or run.turn.text[:_BRIEF_CHARS]
            about = f"{_start(run.call.turn)}\n{printed}\n{_start(said)}"
            if _share(subject, about) >= _LEAST_SHARE:
                attempts.append((about, said, event))
            run = None
    if not attempts:
        return None
    about, said, edit = attempts[-1]
    return Answer(about, [said, edit.call.turn], range(attempts[0][1].id, said.id))


def _after_complaints(reading: Reading) -> Iterator[Answer]:
    """Yield an answer for each complaint: the first reply to it that drew no other."""
    first: Turn | None = None
    for exchange, after in pairwise([*reading.exchanges, None]):
        if not (exchange and exchange.prompt):
            first = None
            continue
        prompt, complains = exchange.prompt.turn, _complaint(exchange.prompt)
        # "Still broken" goes on with the last complaint, and one with a new subject does not.
        if first is None or not (complains and _goes_on(first, prompt)):
            first = prompt
        if (again := _complaint(after.prompt) if after else None) and _goes_on(first, again):
            continue
        reply = exchange.closing.turn if exchange.closing else None
        if complains and reply and (exchange.edits or explains(_start(reply))):
            yield Answer(_start(first), [reply], range(first.id + 1, prompt.id))
        first = first if complains else None


def _complaint(prompt: Message | None) -> Turn | None:
    """The prompt, if it says that something does not work, or shows its error."""
    if prompt is None:
        return None
    odds = (classifier("prompt_kinds").judge(each.text) for each in prompt.statements[:2])
    worded = any(each["complaint"] > _COMPLAINT for each in odds)
    return prompt.turn if worded or error_lines(_start(prompt.turn)) else None


def _goes_on(complaint: Turn, later: Turn) -> bool:
    before, after = (subject_of(_start(turn)) for turn in (complaint, later))
    return len(after - before) <= max(2, len(after) // 2)


def _share(subject: frozenset[str], text: str) -> float:
    return len(subject.intersection(index_terms(text))) / len(subject)


def _start(turn: Turn) -> str:
    return turn.text[:_READ_CHARS]
