"""Work-log lines from tool calls: commands that failed or passed, edits, and the agent's plan."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from memoryd.distill.worklog.statements import shorten
from memoryd.distill.worklog.tools import ToolCall, commit_in, failure_in, gist_of, read_call
from memoryd.schemas.records import Line, Turn

# Past this many turns, that a command passes says little about why it once failed.
_FIX_WITHIN = 60
_FILES_TO_A_LINE = 8
_WEAK_GIST = 0.4
_REFUSAL_CHARS = 400
_NAMES_ERROR = re.compile(r"\bE[A-Z]{4,}\b|[a-z]Error\b|(?i:denied|read-only|no space)")
_WORD = re.compile(r"[^\s\"']+")


@dataclass(frozen=True)
class _Run:
    """A tool's call and its result."""

    call: ToolCall
    at: float
    turns: tuple[int, ...]


@dataclass
class _Failure:
    run: _Run
    place: int
    edited: dict[str, _Run] = field(default_factory=dict)
    ran: list[_Run] = field(default_factory=list)


def action_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    """Yield lines for commands and edits.

    A line cites the call and the result of each run that it quotes. Its last turn is the result
    that it reports, and a `fixed` line begins with the turns of the failure.
    """
    waiting: dict[str | None, Turn] = {}
    failing: dict[str, _Failure] = {}
    edits: dict[str, _Run] = {}
    for place, turn in enumerate(turns):
        if turn.form == "call":
            waiting[turn.call_id] = turn
        elif turn.form == "result":
            asked = waiting.pop(turn.call_id, None)
            cited = (asked.id, turn.id) if asked else (turn.id,)
            run = _Run(read_call(asked, turn.tool), turn.at, cited)
            failing = {c: f for c, f in failing.items() if place - f.place <= _FIX_WITHIN}
            if run.call.edits and not turn.failed:
                edits |= dict.fromkeys(run.call.edits, run)
                for failure in failing.values():
                    failure.edited |= dict.fromkeys(run.call.edits, run)
            else:
                yield from _outcome(run, turn, place, failing)
        elif turn.role == "user":
            yield from _changed(edits)
            edits = {}
    for turn in waiting.values():
        run = _Run(read_call(turn, turn.tool), turn.at, (turn.id,))
        edits |= dict.fromkeys(run.call.edits, run)
    yield from _changed(edits)


def _cited(runs: Iterable[_Run]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(turn for run in runs for turn in run.turns))


def _changed(edits: dict[str, _Run]) -> Iterator[Line]:
    files = list(edits)
    for start in range(0, len(files), _FILES_TO_A_LINE):
        names = files[start : start + _FILES_TO_A_LINE]
        runs = sorted((edits[name] for name in names), key=lambda run: run.turns[-1])
        at = max(run.at for run in runs)
        yield Line("changed", "Edited " + ", ".join(names), at, 0.5, _cited(runs))


def _outcome(run: _Run, result: Turn, place: int, failing: dict[str, _Failure]) -> Iterator[Line]:
    call = run.call
    if call.incidental and not result.failed:
        return
    # A refused edit changed nothing, and unless it names an error it is the harness's boilerplate.
    if call.edits and not _NAMES_ERROR.search(result.text[:_REFUSAL_CHARS]):
        return
    reports = failure_in(result)
    for report in reports:
        # A slip of the agent's (a stale edit, a wrong path) teaches less than a failing command.
        score = round(report.score * (0.4 if call.incidental else 1), 3)
        yield Line("failed", f"{call.label}: {report.text}", run.at, score, run.turns)
    if not call.command or call.incidental:
        return
    if reports and not call.command.endswith("…"):  # Scripts that open alike may differ.
        failing[call.command] = _Failure(run, place)
    elif not (reports or result.failed):
        if line := _success(run, result, place, failing):
            yield line
        for failure in failing.values():
            failure.ran.append(run)


def _success(run: _Run, result: Turn, place: int, failing: dict[str, _Failure]) -> Line | None:
    gist = gist_of(result.text)
    outcome = f": {gist.text}" if gist else ""
    if commit := commit_in(result.text):
        return Line("changed", f"Committed {commit}", run.at, 0.65, run.turns)
    if fix := _fix(run.call, place, failing):
        how, quoted = fix
        proof = outcome if gist and gist.score > _WEAK_GIST else ""
        return Line("fixed", how + proof, run.at, 0.6, _cited([*quoted, run]))
    if run.call.routine:
        return None
    score = gist.score if gist else 0.25
    return Line("found", f"Ran {run.call.label}{outcome}", run.at, score, run.turns)


def _fix(call: ToolCall, place: int, failing: dict[str, _Failure]) -> tuple[str, list[_Run]] | None:
    """Say what made a failed command pass, if known, and give the runs that this quotes."""
    if failure := failing.pop(call.command, None):
        if call.command.startswith("git "):
            return None
        if edited := dict(list(failure.edited.items())[-4:]):
            files = ", ".join(edited)
            return f"{call.label} passed after edits to {files}", [failure.run, *edited.values()]
        if not 0 < len(failure.ran) <= 2:  # With more steps between, it is unclear which helped.
            return None
        steps = " and ".join(run.call.label for run in failure.ran)
        return f"{call.label} passed after running {steps}", [failure.run, *failure.ran]
    words = set(_WORD.findall(call.command))
    for command, failure in failing.items():
        # Only additions count: with a word dropped or swapped, it may be a different job.
        retried = place - failure.place <= 4 and not failure.edited
        if retried and set(_WORD.findall(command)) < words and _adds_option(command, call.command):
            del failing[command]
            return f"{call.label} worked where `{shorten(command, 60)}` had failed", [failure.run]
    return None


def _adds_option(before: str, after: str) -> bool:
    """Whether a flag, a variable or a step was added, rather than a narrower target."""
    added = set(_WORD.findall(after)) - set(_WORD.findall(before))
    return any(word.startswith("-") or "=" in word or word in ("|", "&&") for word in added)


PLAN_OPENING = "Left on the plan: "

_PLANS = re.compile(r"todo_?write|write_?todos|update_plan", re.IGNORECASE)
_STEP = re.compile(r"^(?:content|step|description): (.+)", re.MULTILINE)
_STATUS = re.compile(r"^status: (.+)", re.MULTILINE)
_PURPOSE = re.compile(r"^(?:justification|explanation|instruction): (.{20,})", re.MULTILINE)
_CONSTANT = re.compile(
    r"^(?:new\w+: |content: |\+)?((?:export |pub )?(?:const |static )?"
    r"[A-Z][A-Z\d_]{2,40} = (?:\d[\w.]{0,20}|'[^'\n]{1,60}'|\"[^\"\n]{1,60}\"));?$",
    re.MULTILINE,
)
_OLD_TEXT = re.compile(
    r"^old_?(?:string|text): .*?(?=^new_?(?:string|text): |\Z)", re.M | re.S | re.I
)
_READ_CHARS = 16_000


def is_plan(turn: Turn) -> bool:
    return turn.form == "call" and bool(_PLANS.fullmatch(turn.tool or ""))


def intent_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    """Yield lines from calls' arguments: an edit's purpose, constants set, and the plan."""
    failed = {turn.call_id for turn in turns if turn.failed}
    for turn in turns:
        if turn.form == "call" and turn.call_id not in failed:
            yield from _edit_details(turn)
    plan = next(filter(is_plan, reversed(turns)), None)
    if plan and (steps := plan_steps(plan, "pending", "in_progress")):
        yield Line("open", PLAN_OPENING + shorten("; ".join(steps), 400), plan.at, 0.6, (plan.id,))


def _edit_details(call: Turn) -> Iterator[Line]:
    if not (files := read_call(call, call.tool).edits):
        return
    where = ", ".join(file.rpartition("/")[2] for file in files[:3])
    if purpose := _PURPOSE.search(call.text[-1000:]):
        yield Line("changed", f"{where}: {shorten(purpose[1], 200)}", call.at, 0.3, (call.id,))
    text = call.text[:_READ_CHARS]
    values = _CONSTANT.findall(_OLD_TEXT.sub("", text)) if " = " in text else []
    if values := [value for value in values if text.count(value) == 1][:4]:
        settings = ", ".join(f"`{value}`" for value in values)
        yield Line("changed", f"{where}: set {settings}", call.at, 0.36, (call.id,))


def plan_steps(plan: Turn, *states: str) -> list[str]:
    """Return the plan's steps that are in one of the states."""
    steps = zip(_STEP.findall(plan.text), _STATUS.findall(plan.text), strict=False)
    return [step.rstrip(".") for step, state in steps if state in states]
