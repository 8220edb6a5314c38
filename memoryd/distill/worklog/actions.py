"""Work-log lines from tool calls: commands that failed or passed, edits, and the agent's plan.

A line cites the call and the result of each action that it quotes. Its last turn is the one that
it reports, and a `fixed` line begins with the turns of the failure.
"""

import re
from collections.abc import Iterable, Iterator

from memoryd.reading.calls import reason_for
from memoryd.reading.exchanges import Action, Reading
from memoryd.reading.fixes import Fix, find_fixes
from memoryd.reading.outputs import content, excerpt, installed_in, tally_in, warning_in
from memoryd.reading.paths import file_name
from memoryd.reading.sentences import shorten, without_folders
from memoryd.reading.shell import Step
from memoryd.schemas.records import Line, LineKind
from memoryd.text.failures import error_lines

_FILES_TO_A_LINE = 8
_SHORT_OUTPUT = 120
_CONSTANT = re.compile(
    r"(?:[a-z]+ ){0,3}[A-Z][A-Z\d_]{2,40} = (?:\d[\w.]{0,20}|'[^']{1,60}'|\"[^\"]{1,60}\");?"
)


def action_lines(reading: Reading) -> Iterator[Line]:
    fixed = {line.turns[-1]: line for fix in find_fixes(reading) if (line := _fixed(reading, fix))}
    for exchange in reading.exchanges:
        for action in exchange.actions:
            yield from _failed(reading, action)
            if commit := action.commit:
                text = f"Committed [{commit.branch} {commit.hash}] {commit.subject}"
                yield _line("changed", text, 0.65, [action])
            elif action.turn.id in fixed:
                yield fixed[action.turn.id]
            elif action.passed or (action.call.kind == "process" and not action.errors):
                yield from _ran(reading, action)
            elif action.is_edit:
                yield from _edit_details(action)
        yield from _edited(reading, exchange.edits)
    if left := reading.steps_left:
        steps = shorten("; ".join(step.text.rstrip(".") for step, _ in left), 400)
        changes = sorted({action.call.turn.id: action.call.turn.at for _, action in left}.items())
        cited = tuple(turn for turn, _ in changes)
        yield Line("open", f"Left on the plan: {steps}", changes[-1][1], 0.6, cited)


def _line(kind: LineKind, text: str, score: float, quoted: Iterable[Action]) -> Line:
    actions = sorted(quoted, key=lambda action: action.turn.id)
    turns = dict.fromkeys(turn for action in actions for turn in action.turns)
    return Line(kind, text, actions[-1].turn.at, round(score, 3), tuple(turns))


def _failed(reading: Reading, action: Action) -> Iterator[Line]:
    # A refused edit changed nothing, and unless it names an error it is the harness's boilerplate.
    if not action.errors or (action.call.edits and not error_lines(action.turn.text[:400])):
        return
    is_output = action.call.kind == "process" or action.turn is action.call.turn
    # A slip of the agent's (a stale edit, a wrong path) teaches less than a failing command.
    score = 0.7 if action.call.acting or is_output else 0.29
    label = _label(reading, action)
    for n, error in enumerate(action.errors):
        yield _line("failed", f"{label}: {error}", score / 2 if n else score, [action])


def _ran(reading: Reading, run: Action) -> Iterator[Line]:
    """Tell a command by its count of tests, its installs, a warning, or its whole output."""
    steps = run.call.acting
    if not (run.result and (steps or run.call.kind == "process")):
        return
    output = run.result.text
    if gist := tally_in(output):
        score = 0.45
    elif gist := installed_in(output) or warning_in(output):
        score = 0.4
    elif not steps:
        return
    else:
        whole = excerpt(" ".join(content(output)), 600) if len(output) < 600 else ""
        gist = whole if len(whole) <= _SHORT_OUTPUT else ""
        # A silent chore, such as making a folder, is worth the least.
        score = 0.28 if gist or any(step.job.purpose for step in steps) else 0.15
    yield _line("found", f"Ran {_label(reading, run)}: {gist}".removesuffix(": "), score, [run])


def _fixed(reading: Reading, fix: Fix) -> Line | None:
    """Say what made a failed command pass, if that is known."""
    if not fix.retry.passed:
        return None
    before, after = set(fix.before.words), set(fix.after.words)
    # Scripts that are fed to a program may differ where the command does not.
    same = before == after and not any(word.startswith("<<") for word in after)
    # With a word dropped or swapped, or a narrower target, it may be a different job.
    adds_option = before < after and any(w.startswith("-") or "=" in w for w in after - before)
    edited = dict(list(_files(reading, fix.edits).items())[-4:])
    if same and edited:
        how, quoted = f"passed after edits to {', '.join(edited)}", [*edited.values()]
    elif same and 0 < len(fix.steps) <= 2:  # With more steps, it is unclear which helped.
        how = f"passed after running {_commands([step for step, _ in fix.steps])}"
        quoted = [run for _, run in fix.steps]
    elif adds_option and not fix.edits:
        how, quoted = f"worked where {_commands([fix.before])} had failed", []
    else:
        return None
    # In a script, the count may be another step's.
    tally = tally_in(fix.retry.turn.text) if len(fix.retry.call.acting) == 1 else ""
    text = f"{_commands([fix.after])} {how}: {tally}".removesuffix(": ")
    return _line("fixed", text, 0.6, [fix.failure, *quoted, fix.retry])


def _edited(reading: Reading, edits: list[Action]) -> Iterator[Line]:
    files = _files(reading, edits)
    for start in range(0, len(files), _FILES_TO_A_LINE):
        names = list(files)[start : start + _FILES_TO_A_LINE]
        yield _line("changed", "Edited " + ", ".join(names), 0.5, (files[name] for name in names))


def _edit_details(edit: Action) -> Iterator[Line]:
    """Yield the reason that came with an edit, and the constants that it set."""
    call = edit.call
    where = ", ".join(map(file_name, call.paths[:3])) or "A file"
    if reason := reason_for(call):
        yield _line("changed", f"{where}: {shorten(reason, 200)}", 0.3, [edit])
    if settings := [line for line in call.added if " = " in line and _CONSTANT.fullmatch(line)]:
        values = ", ".join(f"`{setting.rstrip(';')}`" for setting in settings[:4])
        yield _line("changed", f"{where}: set {values}", 0.36, [edit])


def _files(reading: Reading, edits: list[Action]) -> dict[str, Action]:
    """Each file that the edits changed, with its last edit."""
    paths = ((reading.relative(path), edit) for edit in edits for path in edit.call.paths)
    return {shorten(without_folders(path).removeprefix("…/"), 100): edit for path, edit in paths}


def _label(reading: Reading, action: Action) -> str:
    call = action.call
    if call.steps:
        return _commands(call.acting or call.steps)
    if call.edits:
        return f"Editing {', '.join(list(_files(reading, [action]))[:3]) or 'a file'}"
    if call.kind == "process":
        return "a command in the background"
    return shorten(f"{call.turn.tool or 'A command'} {without_folders(call.subject)}", 100)


def _commands(steps: Iterable[Step]) -> str:
    """A script's last steps are what it was run for."""
    texts = list(dict.fromkeys(step.text for step in steps))[-2:]
    return " and ".join(f"`{shorten(without_folders(text), 100)}`" for text in texts)
