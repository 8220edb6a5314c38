"""Answering "how did we fix it?": what ended a failure, and which attempts did not."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.reading.exchanges import Action, Message, Reading, read_session
from memoryd.reading.fixes import Fix, find_fixes
from memoryd.recall.questions import subject_of
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines
from memoryd.text.terms import index_terms, query_terms

_ASKS_FIX = re.compile(
    r"\b(?:fix(?:e[sd]|ing)?|(?:re)?solv(?:e[sd]?|ing)|(?:re)?solution|work(?:ed)? ?around|cured?"
    r"|remed(?:y|ied)|repair(?:ed)?|sort(?:ed)? out|dealt? with|g[eo]t (?:past|around|rid of)"
    r"|(?:go|went) away|worked|(?:finally|eventually|in the end)"
    r"|(?:make|made|g[eo]t) .{1,40} (?:pass|work|green)(?:ing)?)\b",
    re.IGNORECASE,
)
_FIX_WORDS = frozenset(
    query_terms(
        "solve resolve solution resolution workaround around cure remedy repair sort deal dealt"
        " get past rid went away finally eventually end made pass green bug failure warning"
    )
)
_LEAST_SHARE = 0.6
_READ_CHARS = 4000
_BRIEF_CHARS = 400
_FEWEST_WORDS = 6
_MOST_CHANGES = 2
_COMPLAINT = 0.5


class Answer(NamedTuple):
    problem: str
    """The command and its error, or the person's complaint."""
    worked: list[Turn]
    """What the agent said of it, and what it changed last."""
    abandoned: range
    """The ids of the turns after the first failure and before the last."""


def fix_subject(query: str) -> frozenset[str]:
    """Return the terms of the failure whose fix the query asks for, if it asks for one."""
    if not _ASKS_FIX.search(query):
        return frozenset()
    # In "how did we fix the build?", the everyday word is all the subject that there is.
    plain = frozenset(query_terms(query)) & frozenset(query_terms("build test lint"))
    return subject_of(query) - _FIX_WORDS or plain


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
        if not (exchange and (complaint := _complaint(exchange.prompt))):
            first = None
            continue
        # "Still broken" goes on with the last complaint, and one with a new subject does not.
        if first is None or not _goes_on(first, complaint):
            first = complaint
        again = _complaint(after.prompt) if after else None
        if exchange.closing and exchange.edits and not (again and _goes_on(first, again)):
            yield Answer(_start(first), [exchange.closing.turn], range(first.id + 1, complaint.id))


def _complaint(prompt: Message | None) -> Turn | None:
    """The prompt, if it says that something does not work, or shows its error."""
    if prompt is None:
        return None
    judge = classifier("prompt_kinds").judge
    worded = (judge(each.text)["complaint"] > _COMPLAINT for each in prompt.statements[:2])
    return prompt.turn if error_lines(_start(prompt.turn)) or any(worded) else None


def _goes_on(complaint: Turn, later: Turn) -> bool:
    before, after = (subject_of(_start(turn)) for turn in (complaint, later))
    return len(after - before) <= max(2, len(after) // 2)


def _share(subject: frozenset[str], text: str) -> float:
    return len(subject.intersection(index_terms(text))) / len(subject)


def _start(turn: Turn) -> str:
    return turn.text[:_READ_CHARS]
