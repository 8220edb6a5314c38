"""Telling what ended a failure from the attempts that did not, by what happened after each."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memoryd.distill.handoff.exchanges import Edit, Exchange, Run, cut_exchanges
from memoryd.recall.questions import subject_of
from memoryd.schemas.records import Turn
from memoryd.text.terms import index_terms, query_terms

_ASKS_FIX = re.compile(
    r"\b(?:fix(?:e[sd]|ing)?|(?:re)?solv(?:e[sd]?|ing)|(?:re)?solution|work(?:ed)? ?around|cured?"
    r"|remed(?:y|ied)|repair(?:ed)?|sort(?:ed)? out|dealt? with|g[eo]t (?:past|around|rid of)"
    r"|(?:go|went) away|worked|(?:finally|eventually|in the end)"
    r"|(?:make|made|g[eo]t) .{1,40} (?:pass|work|green)(?:ing)?)\b",
    re.IGNORECASE,
)
_TROUBLE = re.compile(r"\b(?:error|fail|fix|issue|problem|warning|bug)", re.IGNORECASE)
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


class Fix(NamedTuple):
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


def find_fix(turns: Sequence[Turn], subject: frozenset[str]) -> tuple[float, Fix] | None:
    """Return the fix that is most about the subject, and how sure that is, from 0 to 1."""
    exchanges = cut_exchanges(turns)
    best = None
    for fix in (*_after_complaints(exchanges), *_after_failed_runs(exchanges)):
        named = _share(subject, fix.problem)
        told = _share(subject, " ".join([fix.problem, *(_start(turn) for turn in fix.worked)]))
        if (share := (named + told) / 2) >= _LEAST_SHARE and (best is None or share >= best[0]):
            best = share, fix
    if best is None and (last := _last_attempt(exchanges, subject)):
        return _LEAST_SHARE / 2, last
    return best


def _last_attempt(exchanges: Sequence[Exchange], subject: frozenset[str]) -> Fix | None:
    """The last edit made about the subject, for when no output shows a pass, as a pipe may not."""
    attempts: list[tuple[str, Turn, Edit]] = []
    run: Run | None = None
    said: Turn | None = None
    for event in (event for exchange in exchanges for event in exchange.events):
        if isinstance(event, Run):
            run, said = event, None
        elif isinstance(event, Turn):
            said = event
        elif run and said:
            about = (
                f"{_start(run.call)}\n{run.error or run.result.text[:_BRIEF_CHARS]}\n{_start(said)}"
            )
            troubled = attempts or not run.passed or _TROUBLE.search(_start(said))
            if troubled and _share(subject, about) >= _LEAST_SHARE:
                attempts.append((about, said, event))
            run = None
    if not attempts:
        return None
    about, said, edit = attempts[-1]
    return Fix(about, [said, edit.call], range(attempts[0][1].id, said.id))


def _share(subject: frozenset[str], text: str) -> float:
    return len(subject.intersection(index_terms(text))) / len(subject)


def _start(turn: Turn) -> str:
    return turn.text[:_READ_CHARS]


def _after_failed_runs(exchanges: Sequence[Exchange]) -> Iterator[Fix]:
    """Yield a fix for each job that failed, once or many times, and then passed."""
    events = [event for exchange in exchanges for event in exchange.events]
    failures: dict[tuple[str, ...], list[tuple[int, Run]]] = {}
    for n, run in enumerate(events):
        if not isinstance(run, Run) or not (job := _job(run)):
            continue
        if not run.passed:
            failures.setdefault(job, []).append((n, run))
        elif failed := failures.pop(job, None):
            yield from _fixes_of(events, [*failed, (n, run)])


def _fixes_of(events: Sequence[Run | Edit | Turn], runs: list[tuple[int, Run]]) -> Iterator[Fix]:
    """Each error of a job ends with the run that no longer has it, even if another follows."""
    first = runs[0][1]
    for (start, failure), (end, retry) in zip(runs, runs[1:], strict=False):  # noqa: RUF007
        if not retry.passed and _words(retry.error) == _words(failure.error):
            continue
        between = events[start + 1 : end]
        said = [e for e in between if isinstance(e, Turn)][-1:]
        verdict = [e for e in events[end + 1 : end + 2] if isinstance(e, Turn) and retry.passed]
        changes = [e.call for e in between if isinstance(e, Edit)] or [
            e.call for e in between if isinstance(e, Run) and e.passed and _job(e)
        ]
        if retry.call.text.partition("\n")[0] != failure.call.text.partition("\n")[0]:
            changes = changes or [retry.call]
        problem = f"{_start(failure.call)}\n{failure.error}\n{failure.result.text[-_READ_CHARS:]}"
        if changes:
            worked = _most_telling([*verdict, *said], changes[-_MOST_CHANGES:][::-1])
            yield Fix(problem, worked, range(first.result.id + 1, failure.call.id))
        first = retry


def _most_telling(messages: list[Turn], changes: list[Turn]) -> list[Turn]:
    """A message goes first if it names something that the change has, unlike "Now it passes"."""
    changed = set(index_terms(" ".join(_start(turn) for turn in changes)))
    shared = {m.id: len(changed & subject_of(_start(m))) for m in messages}
    telling = [m for m in messages if shared[m.id] > 1 and len(m.text.split()) >= _FEWEST_WORDS]
    return sorted(telling, key=lambda m: -shared[m.id])[:1] + changes


def _after_complaints(exchanges: Sequence[Exchange]) -> Iterator[Fix]:
    """Yield a fix for each complaint: the first answer to it that drew no other."""
    first: Turn | None = None
    for exchange in exchanges:
        if not (exchange.prompt and exchange.complains):
            first = None
            continue
        # "Still broken" goes on with the last complaint, and one with a new subject does not.
        if first is None or not _goes_on(first, exchange.prompt):
            first = exchange.prompt
        after = exchange.following
        again = after and after.complains and after.prompt and _goes_on(first, after.prompt)
        if exchange.closing and exchange.edits and not again:
            tried = range(first.id + 1, exchange.prompt.id)
            yield Fix(_start(first), [exchange.closing], tried)


def _goes_on(complaint: Turn, later: Turn) -> bool:
    before, after = (subject_of(_start(turn)) for turn in (complaint, later))
    return len(after - before) <= max(2, len(after) // 2)


def _job(run: Run) -> tuple[str, ...]:
    return next((step.job[:2] for step in reversed(run.steps) if not step.is_utility), ())


def _words(error: str) -> list[str]:
    """Line numbers and counts change while the error stays."""
    return re.findall(r"[^\W\d]+", error)
