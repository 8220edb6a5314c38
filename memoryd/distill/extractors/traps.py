"""Traps: failures that the project or its environment will cause again, each with its cure.

A failure that an edit to the code ended was the code's fault, and is not one.
"""

import re
from collections.abc import Iterator, Sequence

from memoryd.distill.extractors.findings import FIX, Finding
from memoryd.distill.handoff.exchanges import Edit, Exchange, Run
from memoryd.distill.handoff.messages import Statement, finish, read_statements
from memoryd.distill.handoff.outcomes import headline
from memoryd.distill.handoff.shell import Step
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import shorten, word_count
from memoryd.schemas.records import Turn

_CURE_WITHIN = 8
_MOST_CURING_STEPS = 2
_SURE = 0.6
_LONGEST = 300
_ERROR_CHARS = 160

# The agent's own slips at the shell: quoting, a wrong path, a wrong flag.
_SLIP = re.compile(
    r"syntax error|no such file|not found: \S*[/.]|did not match|unexpected eof|usage:|nothing to"
    r"|unknown (?:option|flag)|unrecognized (?:option|arguments)|timed out",
    re.IGNORECASE,
)
_CURE = re.compile(
    r"\b(?:needs? to|ha(?:ve|s) to|must|instead|work(?:ing)? ?around|fixed (?:by|with)|so (?:we|i)"
    r"|use|set|run|add(?:ed)?|switch(?:ed)?)\b|需要|必须|改用",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"`|\b[A-Z][a-z]*[A-Z.]\w|\w[_./]\w|(?<!^)\b[A-Z][a-z]"
    r"|^[A-Z]\w+(?:['’]s)? (?:\w+n['’]t|\w+s|only|will|can)\b"
)


def cured_commands(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    """Commands that failed, and then passed with no edit: after other steps, or put otherwise."""
    events = [e for exchange in exchanges for e in exchange.events if not isinstance(e, Turn)]
    for n, failure in enumerate(events):
        if not (isinstance(failure, Run) and failure.error) or _SLIP.search(failure.error):
            continue
        between: list[Run] = []
        for event in events[n + 1 : n + 1 + _CURE_WITHIN]:
            if isinstance(event, Edit):
                break
            if pair := _same_job(failure, event):
                if event.passed and (cure := _cure(*pair, between, event)):
                    yield _cured(failure, pair[0], cure, [*between, event])
                break
            between += [event] if event.passed else []


def _same_job(failure: Run, retry: Run) -> tuple[Step, Step] | None:
    """The step that failed and its retry. Of several, the one that changed is the culprit."""
    pairs = [
        (before, after)
        for before in failure.steps
        for after in retry.steps
        if before.job[:2] == after.job[:2] and (not before.is_utility or _changes_git(before))
    ]
    changed = [(before, after) for before, after in pairs if _added(before, after)]
    return next(iter(changed or pairs[::-1]), None)


def _changes_git(step: Step) -> bool:
    return step.job[:1] == ("git",) and step.job[1:2] in [
        ("add",),
        ("commit",),
        ("push",),
        ("pull",),
    ]


def _added(before: Step, after: Step) -> bool:
    """Whether the retry has a new flag, variable or launcher, and does no less than before."""
    new = [word for word in after.text.split() if word not in before.text.split()]
    if not new or {*new} & {"-k", "-m", "--deselect", "--ignore", "--no-verify", "--amend"}:
        return False
    return any(w.startswith("-") or "=" in w for w in new) or after.text.endswith(f" {before.text}")


def _cure(before: Step, after: Step, between: Sequence[Run], retry: Run) -> str:
    if _added(before, after):
        return f"run `{_brief(after)}`" if after.is_safe or _changes_git(after) else ""
    steps = [step for run in between for step in run.steps]
    steps += retry.steps[: retry.steps.index(after)]
    if not (cures := [step for step in steps if not step.is_utility]):
        return ""
    if len(cures) > _MOST_CURING_STEPS or not all(step.is_safe for step in cures):
        return ""
    return "first run " + ", then ".join(f"`{_brief(step)}`{_place(step)}" for step in cures)


def _cured(failure: Run, step: Step, cure: str, runs: Sequence[Run]) -> Finding:
    error = finish(shorten(failure.error.replace("\\n", " ").partition(" | ")[0], _ERROR_CHARS))
    name = " ".join(step.job[:2]) if _changes_git(step) else _brief(step)
    turns = tuple(turn for run in (failure, *runs) for turn in run.turns)
    return Finding("error", f"`{name}` fails with: {error}{FIX}{cure}.", runs[-1].result.at, turns)


def _brief(step: Step) -> str:
    return shorten(step.text, 100)


def _place(step: Step) -> str:
    return f" in {step.folder.rstrip('/').rpartition('/')[2]}/" if step.folder else ""


def explained_traps(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    """What the agent found out about a tool when something went wrong, with what it then did."""
    for exchange in exchanges:
        trouble: Run | None = None
        for n, event in enumerate(exchange.events):
            if isinstance(event, Run):
                trouble = event if event.error else trouble
            elif isinstance(event, Turn) and (
                trouble or exchange.complains or event.form == "summary"
            ):
                yield from _explained(exchange, n, event, trouble)


def _explained(exchange: Exchange, n: int, message: Turn, trouble: Run | None) -> Iterator[Finding]:
    statements = exchange.report if message is exchange.closing else read_statements(message.text)
    edits = [event for event in exchange.events[n:] if isinstance(event, Edit)][:2]
    for place, cause in enumerate(statements):
        if not _is_cause(cause):
            continue
        turns, text = [message.id], finish(cause.text)
        if cure := _stated_cure(cause, statements[place + 1 : place + 3]):
            text += f" {finish(cure)}"
        elif not _holds_cure(cause):
            if not (edits and exchange.closing and (done := headline(exchange))):
                continue
            text += f" {finish(done.text)}"
            turns.append(exchange.closing.id)
        seen = trouble if trouble and message.id - trouble.result.id <= 2 else None
        turns += [*(seen.turns if seen else ()), *(edit.call.id for edit in edits)]
        error = shorten(seen.error, _ERROR_CHARS) if seen else ""
        yield Finding("error", text, message.at, tuple(turns), error, [edit.path for edit in edits])
        if message.form != "summary":
            return


def _is_cause(statement: Statement) -> bool:
    text = statement.text
    if statement.role == "heading" or word_count(text) < 6 or len(text) > _LONGEST:
        return False
    adrift = cues.DEPENDENT.match(text) or cues.HEDGE.search(text.lower()) or text.endswith("?")
    return not adrift and bool(_NAME.search(text)) and statement.tells["trap"] > _SURE


def _holds_cure(cause: Statement) -> bool:
    _, *rest = re.split(r"[,;:.—] |\bso\b|，", cause.text, maxsplit=1)
    return any(map(_CURE.search, rest))


def _stated_cure(cause: Statement, after: Sequence[Statement]) -> str:
    for statement in after:
        action = cues.ANNOUNCEMENT.sub("", statement.text, 1)
        cures = _CURE.search(action) and not cues.LOOKING.match(action)
        near = statement.block == cause.block and len(action) <= _LONGEST
        if near and cures and word_count(action) >= 5 and not action.endswith("?"):
            return (
                action[0].upper() + action[1:]
                if cues.ANNOUNCEMENT.match(statement.text)
                else action
            )
    return ""
