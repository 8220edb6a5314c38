"""Traps: failures that the project or its environment will cause again, each with its cure.

A failure that an edit to the code ended was the code's fault, and is not one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import TypeGuard

from memoryd.distill.extractors.findings import FIX, Finding
from memoryd.distill.handoff.exchanges import Edit, Exchange, Run
from memoryd.distill.handoff.messages import Statement, finish, read_statements
from memoryd.distill.handoff.outcomes import headline, summary
from memoryd.distill.handoff.shell import Step
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import is_specific, sentences, shorten, word_count
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines

_CURE_WITHIN = 8
_MOST_CURING_STEPS = 2
_SURE = 0.75
_POSSIBLE = 0.05
_EXPLAINED_WITHIN = 3
_CURE_CHARS = 200
_LONGEST = 300
_ERROR_CHARS = 160

# The agent's own slips at the shell: quoting, a wrong path, a wrong flag.
_SLIP = re.compile(
    r"syntax error|no such file|not found: \S*[/.]|did not match|unexpected eof|usage:|nothing to"
    r"|unknown (?:option|flag)|unrecognized (?:option|arguments)|timed out",
    re.IGNORECASE,
)
# A dotfile, a file with no extension such as a Makefile, or one in a format for settings.
_SETTINGS = re.compile(r"(?:^|[/\\])\.?[\w-]+$|\.(?:toml|ya?ml|jsonc?|ini|cfg|conf|config\.\w+)$")
_ERRORS_AND_FIXES = re.compile(r"errors and fixes", re.IGNORECASE)
_CURE = re.compile(
    r"\b(?:needs? to|ha(?:ve|s) to|must|instead|work(?:ing)? ?around|fixed (?:by|with)|so (?:we|i)"
    r"|fix(?:es|ed) (?:it|this|that)|use|set|run|add(?:ed)?|switch(?:ed)?)\b|需要|必须|改用",
    re.IGNORECASE,
)
# A product is the subject, and the verb says what it will not do or cannot do without.
_OF_A_TOOL = re.compile(
    r"(?!The|Th[ie]s|Th[ea]|It\b|We\b|You|Now|Both|All\b|My\b)"
    r"(?:[A-Z][\w.+#-]+ ){1,2}(?:also |still |always )?"
    r"(?:\w+n['’]t|does not|cannot|will not|only|never|needs|requires"
    r"|has its own|ignores|treats|caches|(?:fails|breaks|crashes) (?:because|without|unless))\b"
)
# A function, a class or a variable is the subject, so it is about the code in hand.
_OF_CODE = re.compile(r"(?:The |When |But )?`[^`/]*(?:\(|[a-z][A-Z_])|.*\b(?:[Tt]ests?|mocks?|I)\b")


def cured_commands(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    """Commands that failed, and then passed with no edit: after other steps, or put otherwise."""
    events = [e for exchange in exchanges for e in exchange.events if _changes_things(e)]
    for n, failure in enumerate(events):
        if not (isinstance(failure, Run) and _did_fail(failure)) or _SLIP.search(failure.error):
            continue
        between: list[Run] = []
        for event in events[n + 1 : n + 1 + _CURE_WITHIN]:
            if isinstance(event, Edit):
                break
            if pair := _same_job(failure, event):
                if event.passed and (cure := _cure(*pair, between, event)):
                    yield _cured(failure, pair[0], cure, [*between, event])
                    break
                if not _changes_git(pair[0]):  # Git is often tried again with less, at first.
                    break
            between += [event] if event.passed else []


def cured_settings(exchanges: Sequence[Exchange]) -> Iterator[Finding]:
    """Commands that failed for a reason that the agent gave, and passed once a setting changed."""
    events = [
        (exchange, event)
        for exchange in exchanges
        for event in exchange.events
        if isinstance(event, Turn) or _changes_things(event)
    ]
    for n, (_, failure) in enumerate(events):
        if not (isinstance(failure, Run) and _did_fail(failure)) or _SLIP.search(failure.error):
            continue
        between: list[Edit | Turn] = []
        for exchange, event in events[n + 1 : n + 1 + _CURE_WITHIN]:
            if not isinstance(event, Run):
                between.append(event)
            elif _same_job(failure, event):
                yield from _set_right(failure, between, event, exchange) if event.passed else ()
                break


def _set_right(
    failure: Run, between: Sequence[Edit | Turn], retry: Run, exchange: Exchange
) -> Iterator[Finding]:
    edits = [event for event in between if isinstance(event, Edit)]
    if not edits or exchange.overturned or not all(_SETTINGS.search(e.path) for e in edits):
        return
    later = [edit.path for edit in exchange.edits if edit.call.id > retry.call.id]
    if not (change := _change(edits)) or any(edit.path in later for edit in edits):
        return
    for message in (event for event in between if isinstance(event, Turn)):
        for cause in filter(_gives_reason, read_statements(message.text)):
            paths = [edit.path for edit in edits]
            turns = (*failure.turns, message.id, *(edit.call.id for edit in edits), *retry.turns)
            text = f"{finish(cause.text)}{FIX}{change}."
            error = shorten(failure.error, _ERROR_CHARS)
            yield Finding("error", text, retry.result.at, turns, error, paths)
            return


def _change(edits: Sequence[Edit]) -> str:
    """The lines that the edits put in, if those are few enough to quote."""
    changes = []
    for edit in edits:
        before, _, after = edit.call.text.partition("\nnew_string: ")
        new = [line.strip() for line in after.splitlines() if line.strip() not in before]
        new = new or re.findall(r"^\+(?!\+) *(.+)", before, re.MULTILINE)  # It is a patch.
        changes.append(f"`{' '.join(new)}` in {PureWindowsPath(edit.path).name}" if new else "")
    change = ", and ".join(changes)
    return change if all(changes) and len(change) <= _CURE_CHARS else ""


def _gives_reason(statement: Statement) -> bool:
    explains = cues.REASON.search(said := statement.raw.lower()) or cues.DIAGNOSIS.search(said)
    return bool(explains) and _stands_alone(statement) and not cues.ANNOUNCEMENT.match(said)


def _did_fail(run: Run) -> bool:
    """Older clients report a person's refusal as a failure, in that person's own words."""
    text = run.result.text
    return (
        run.result.failed
        and bool(run.error)
        and ("\n" in text or "\\n" in text or bool(error_lines(text)))
    )


def _changes_things(event: Run | Edit | Turn) -> TypeGuard[Run | Edit]:
    if isinstance(event, Run):
        return any(not step.is_utility or _changes_git(step) for step in event.steps)
    return isinstance(event, Edit)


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
    if any(word.startswith("-") and word not in after.words for word in before.words):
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
    error = finish(
        shorten(
            sentences(
                failure.error.replace("\\n", " ").partition(" | ")[0].partition(" hint: ")[0]
            )[0],
            _ERROR_CHARS,
        )
    )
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
        if exchange.did_not_help:
            continue
        found: list[Finding] = []
        for n, event in enumerate(exchange.events):
            recent = exchange.events[max(n - _EXPLAINED_WITHIN, 0) : n]
            trouble = next((e for e in reversed(recent) if isinstance(e, Run) and e.error), None)
            if isinstance(event, Turn) and event.form == "summary":
                yield from _summarised(event)
            elif isinstance(event, Turn) and (trouble or exchange.complains):
                found += _explained(exchange, n, event, trouble)
        # Of several explanations of one complaint, the earlier ones were guesses.
        yield from found[-1:] if exchange.complains else found


def _explained(exchange: Exchange, n: int, message: Turn, trouble: Run | None) -> list[Finding]:
    statements = exchange.report if message is exchange.closing else read_statements(message.text)
    place = next((place for place, s in enumerate(statements) if _is_cause(s)), None)
    if place is None:
        return []
    cause, done = statements[place], headline(exchange)
    edits = [event for event in exchange.events[n:] if isinstance(event, Edit)][:1]
    turns, text = [message.id], finish(cause.text)
    cure = _stated_cure(cause, statements[place + 1 : place + 3])
    # After a complaint, the closing message says best what was changed.
    if (
        exchange.complains
        and edits
        and done
        and exchange.closing
        and message is not exchange.closing
    ):
        cure = summary(exchange, exchange.report, _CURE_CHARS) or cure
        turns.append(exchange.closing.id)
    if not (cure or _holds_cure(cause)):
        return []
    turns += [*(trouble.turns if trouble else ()), *(edit.call.id for edit in edits)]
    error = shorten(trouble.error, _ERROR_CHARS) if trouble else ""
    text += f" {finish(cure)}" if cure else ""
    return [Finding("error", text, message.at, tuple(turns), error, [e.path for e in edits])]


def _summarised(message: Turn) -> Iterator[Finding]:
    """A compaction summary lists its errors with their fixes. Some are a tool's doing."""
    errors = False
    for item in read_statements(message.text):
        errors = bool(_ERRORS_AND_FIXES.match(item.raw)) if item.depth <= 1 else errors
        parts = [replace(item, raw=part) for part in sentences(item.raw.partition(": ")[2])]
        cured = (
            item.depth > 1
            and len(item.raw) <= _LONGEST
            and any(_CURE.search(p.raw) for p in parts[1:])
        )
        if errors and cured and _is_cause(parts[0]):
            yield Finding("error", finish(item.text), message.at, (message.id,))


def _stands_alone(statement: Statement) -> bool:
    text = statement.text
    if statement.role == "heading" or word_count(text) < 6 or len(text) > _LONGEST:
        return False
    return not (cues.DEPENDENT.match(text) or cues.HEDGE.search(text.lower()) or text.endswith("?"))


def _is_cause(statement: Statement) -> bool:
    text = statement.text
    if not _stands_alone(statement):
        return False
    if _OF_A_TOOL.match(text):
        return statement.tells["trap"] > _POSSIBLE
    return statement.tells["trap"] > _SURE and is_specific(text) and not _OF_CODE.match(text)


def _holds_cure(cause: Statement) -> bool:
    _, *rest = re.split(r"[,;:.—] |\bso\b|，", cause.text, maxsplit=1)
    return any(map(_CURE.search, rest))


def _stated_cure(cause: Statement, after: Sequence[Statement]) -> str:
    for statement in after:
        action = cues.ANNOUNCEMENT.sub("", statement.text, 1)
        cures = (
            _CURE.search(statement.text) or action != statement.text
        ) and not cues.LOOKING.match(action)
        near = statement.block == cause.block and len(action) <= _LONGEST
        if near and cures and word_count(action) >= 5 and not action.endswith("?"):
            return (
                action[0].upper() + action[1:]
                if cues.ANNOUNCEMENT.match(statement.text)
                else action
            )
    return ""
