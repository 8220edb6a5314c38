"""Answering "how did we fix it?": what ended a failure, and which attempts did not."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.reading.exchanges import Message, Reading, read_session
from memoryd.reading.fixes import Fix, find_fixes
from memoryd.reading.reasons import explains
from memoryd.recall.questions import share_of, subject_of
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines

_LEAST_SHARE = 0.6
_READ_CHARS = 4000
_MOST_CHANGES = 2
_COMPLAINT = 0.35


class Repair(NamedTuple):
    problem: str
    """The command and its error, or the person's complaint."""
    worked: list[Turn]
    """What the agent said of it, and what it changed last."""
    abandoned: range
    """The ids of the turns after the first failure and before the last."""


def find_repairs(turns: Sequence[Turn], subject: frozenset[str]) -> list[tuple[float, Repair]]:
    """Return the repairs that are about the subject, each with how much of it they have."""
    reading, found = read_session(turns), []
    for repair in *_after_complaints(reading), *(_of_run(f, reading) for f in find_fixes(reading)):
        told = " ".join([repair.problem, *map(_start, repair.worked)])
        share = (share_of(subject, repair.problem) + share_of(subject, told)) / 2
        if repair.worked and share >= _LEAST_SHARE:
            found.append((share, repair))
    return found


def _of_run(fix: Fix, reading: Reading) -> Repair:
    failure, retry = fix.failure, fix.retry
    changes = [edit.call.turn for edit in fix.edits] or [run.call.turn for _, run in fix.steps]
    if not changes and retry.call.subject != failure.call.subject:
        changes = [retry.call.turn]
    changes = changes[-_MOST_CHANGES:][::-1]
    following = reading.events[reading.events.index(retry) + 1 :][:1] if retry.passed else []
    said = [e.turn for e in (*following, *fix.messages[-1:]) if isinstance(e, Message)]
    # A message goes first if it names something that the change has, unlike "Now it passes".
    changed = subject_of(" ".join(map(_start, changes)))
    telling = [turn for turn in said if len(changed & subject_of(_start(turn))) > 1]
    problem = f"{_start(failure.call.turn)}\n{failure.error}\n{failure.turn.text[-_READ_CHARS:]}"
    abandoned = range(fix.first.turn.id + 1, failure.call.turn.id)
    return Repair(problem, telling[:1] + changes, abandoned)


def _after_complaints(reading: Reading) -> Iterable[Repair]:
    """Return a repair for each complaint: the first reply to it that drew no other."""
    first, repairs = None, dict[int, Repair]()
    for exchange in reading.exchanges:
        if not (prompt := exchange.prompt):
            continue
        complains, reply = _complains(prompt), exchange.closing
        if not (first and complains and _goes_on(first, prompt.turn)):
            first = prompt.turn
        repairs.pop(first.id, None)
        if complains and reply and (exchange.edits or explains(_start(reply.turn))):
            tried = range(first.id + 1, prompt.turn.id)
            repairs[first.id] = Repair(_start(first), [reply.turn], tried)
    return repairs.values()


def _complains(prompt: Message) -> bool:
    """Whether the prompt says that something does not work, or shows its error."""
    odds = (classifier("prompt_kinds").judge(each.text) for each in prompt.statements[:2])
    return any(o["complaint"] > _COMPLAINT for o in odds) or bool(error_lines(_start(prompt.turn)))


def _goes_on(complaint: Turn, later: Turn) -> bool:
    """Whether the later one has little that is new, as "still broken" has."""
    before, after = (subject_of(_start(turn)) for turn in (complaint, later))
    return len(after - before) <= max(2, len(after) // 2)


def _start(turn: Turn) -> str:
    return turn.text[:_READ_CHARS]
