"""What a session's structure proves: commits, edits, a failing check, a plan's rest, and cures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from memoryd.distill.commands import narrowed_to
from memoryd.reading.exchanges import Action, Reading
from memoryd.reading.fixes import Fix, find_fixes
from memoryd.reading.paths import file_name, is_absolute, is_outside, relative_to
from memoryd.reading.programs import CHECKS
from memoryd.reading.sentences import shorten, without_folders
from memoryd.reading.shell import Step
from memoryd.schemas.records import Command, Proof

MOST_COMMITS = 8
MOST_FILES = 40
CENTRAL_FILES = 5
_ERROR_CHARS = 180
_CURE_CHARS = 200
_MOST_CURING_STEPS = 2
_CURE_WITHIN = 10
_SHELL_STAYS_SECONDS = 300
_SETTINGS_FORMATS = (".toml", ".yaml", ".yml", ".json", ".jsonc", ".ini", ".cfg", ".conf", ".env")
# The agent's own slips at the shell, which the project will not cause again.
_SLIPS = ("syntax error", "no such file", "did not match", "usage:", "unknown option", "timed out")


def proofs_of(reading: Reading) -> tuple[Proof, ...]:
    return (*_commits(reading), *_central_files(reading), *_failing(reading), *_plan(reading))


def edited_files(reading: Reading) -> tuple[str, ...]:
    """The most edited first."""
    counts = Counter(file for edit in reading.edits for file in reading.files(edit))
    # A file that is written whole takes one call, but is more work than an edit.
    counts.update(f for e in reading.edits if e.call.kind == "write" for f in reading.files(e))
    return tuple(file for file, _ in counts.most_common(MOST_FILES))


def _commits(reading: Reading) -> list[Proof]:
    commits: dict[str, Proof] = {}
    folder, moved_at = "", 0.0
    for run in reading.runs:
        # A shell stays where it last went, which may be another repository, but not for long.
        if places := [step.folder for step in run.call.steps if is_absolute(step.folder)]:
            folder, moved_at = places[-1], run.turn.at
        folder = folder if run.turn.at - moved_at < _SHELL_STAYS_SECONDS else ""
        if commit := run.commit:
            # Where the session's folder is only a guess, nothing is known to lie outside it.
            away = reading.folder and is_outside(relative_to(reading.root, folder), reading.root)
            text = f"{commit.hash} {commit.subject}" + (
                f" (in {file_name(folder)}/)" if away else ""
            )
            if any("--amend" in step.words for step in run.call.steps) and commits:
                commits.popitem()
            commits[commit.hash] = Proof("commit", text, run.turn.at, run.turns, commit.branch)
    return list(commits.values())[-MOST_COMMITS:]


def _central_files(reading: Reading) -> Iterator[Proof]:
    files = edited_files(reading)
    if central := files[:CENTRAL_FILES]:
        last = {file: edit for edit in reading.edits for file in reading.files(edit)}
        turns = tuple(sorted({last[file].call.turn.id for file in central}))
        more = f" and {len(last) - len(central)} more" if len(last) > len(central) else ""
        names = ", ".join(map(without_folders, central))
        yield Proof("files", names + more, reading.edits[-1].turn.at, turns)


def _failing(reading: Reading) -> Iterator[Proof]:
    """The last check that failed, if no edit followed it and no later run of its kind passed."""
    edited = reading.edits[-1].turn.id if reading.edits else 0
    passed = set[object]()
    for run in reversed([run for run in reading.runs if run.turn.id > edited]):
        checks = [step for step in run.call.steps if step.job.purpose in CHECKS]
        if run.passed:
            passed.update(step.job.purpose for step in checks)
        elif (step := failed_check(run)) and step.job.purpose not in passed and run.error:
            text = f"`{step.text}` was failing when the session ended: {_error_of(run)}"
            yield Proof("failing", text, run.turn.at, run.turns)
            return


def failed_check(run: Action) -> Step | None:
    """The check that a failed run is to be blamed on, if it did nothing else."""
    acting = run.call.acting
    only = acting[0] if len(acting) == 1 and acting[0].job.purpose in CHECKS else None
    return only if only and len(only.text) <= _CURE_CHARS and not _is_slip(run) else None


def clears(passed: Command, failed: Step, error: str) -> bool:
    """Whether a command that passed covers a check that had failed, however each is spelt."""
    # Linters do not stand in for each other, as two ways to run the tests do.
    alike = passed.purpose == failed.job.purpose != "lint" or passed.job == failed.job.name
    names = passed.narrowed_to
    covers = not names or names == narrowed_to(failed.job) or any(name in error for name in names)
    return alike and covers and not passed.gone


def _plan(reading: Reading) -> Iterator[Proof]:
    """The plan's remaining steps, unless work went on without the plan being kept up."""
    if not (left := [step.text.rstrip(".") for step, _ in reading.steps_left]):
        return
    last = max((action for _, action in reading.plan), key=lambda action: action.turn.id)
    after = [action for action in reading.actions if action.turn.id > last.turn.id]
    worked_on = any(action.is_edit or action.is_run for action in after)
    reported = any(e.closing and e.closing.turn.id > last.turn.id for e in reading.exchanges)
    # An agent that reports with only its last step open has mostly just not ticked that off.
    if not reported or (not worked_on and len(left) > 1):
        text = f"Not ticked off the agent's plan: {shorten('; '.join(left), 400)}"
        turns = sorted({action.call.turn.id for _, action in reading.steps_left})
        yield Proof("plan", text, last.turn.at, tuple(turns))


def cures(reading: Reading) -> Iterator[tuple[Proof, list[str]]]:
    """Each failure that a changed command or setting cured, with the files that were changed.

    One that an edit to the code ended was the code's fault, and will not come again.
    """
    seen = set[str]()
    for fix in reversed(list(find_fixes(reading))):
        error, near = _error_of(fix.failure), len(fix.between) <= _CURE_WITHIN
        sound = fix.retry.passed and fix.failure.turn.failed and not _is_slip(fix.failure)
        if not (error and near and sound) or error in seen:
            continue
        cure, evidence = _by_setting(fix, reading) if fix.edits else _by_command(fix)
        if cure and len(cure) <= 2 * _CURE_CHARS and len(fix.before.text) <= _CURE_CHARS:
            seen.add(error)
            text = f'`{fix.before.text}` failed with "{error}". {cure}.'
            turns = sorted({turn for a in (fix.failure, *evidence, fix.retry) for turn in a.turns})
            files = [file for edit in fix.edits for file in reading.files(edit)]
            yield Proof("cure", text, fix.retry.turn.at, tuple(turns)), files


def _by_command(fix: Fix) -> tuple[str, Sequence[Action]]:
    before, after = fix.before, fix.after
    relaunched = before.words != after.words == before.words[-len(after.words) :]
    if after.job.purpose and (relaunched or _only_adds(before, after)):
        return f"It passed as `{after.text}`", []
    steps = fix.steps
    known = all(step.job.purpose in ("setup", "run", "build") for step, _ in steps)
    if before.words != after.words or not (known and 0 < len(steps) <= _MOST_CURING_STEPS):
        return "", []
    ran = (f"`{s.text}`" + (f" in {file_name(s.folder)}/" if s.folder else "") for s, _ in steps)
    return f"It passed after {', then '.join(ran)}", [run for _, run in steps]


def _only_adds(before: Step, after: Step) -> bool:
    """Whether the retry has a new flag, variable or launcher, and does no less than before."""
    old, new = before.text.split(), after.text.split()
    added = [word for word in new if word not in old]
    same_scope = narrowed_to(before.job) == narrowed_to(after.job) and set(old) <= set(new)
    skips = any(
        word.startswith(("--deselect", "--ignore", "--skip", "--exclude")) for word in added
    )
    changes = any(w.startswith("-") or "=" in w for w in added) or new[-len(old) :] == old
    return bool(added) and same_scope and changes and not skips


def _by_setting(fix: Fix, reading: Reading) -> tuple[str, Sequence[Action]]:
    later = {f for e in reading.edits if e.turn.id > fix.retry.turn.id for f in e.call.paths}
    changes = []
    for edit in fix.edits:
        lines, [path, *others] = " ".join(edit.call.added), edit.call.paths or [""]
        # A linter that names the file found a fault in it, like any other in the code.
        at_fault = fix.before.job.purpose == "lint" and file_name(path) in fix.failure.turn.text
        brief = 0 < len(lines) <= _CURE_CHARS and "`" not in lines
        if others or path in later or at_fault or not (brief and _holds_settings(path)):
            return "", []
        changes.append(f"`{lines}` was put in {file_name(path)}")
    return f"It passed after {', and '.join(changes)}", fix.edits


def _holds_settings(path: str) -> bool:
    """Whether it is a dotfile, a file such as a Makefile, or in a format for settings."""
    file = PurePosixPath(file_name(path))
    return bool(path) and (file.suffix in ("", *_SETTINGS_FORMATS) or ".config." in file.name)


def _is_slip(run: Action) -> bool:
    return any(words in run.error.lower() for words in _SLIPS)


def _error_of(run: Action) -> str:
    """As many whole lines of the error as fit."""
    error = run.error
    end = error.rfind(" | ", 0, _ERROR_CHARS) if len(error) > _ERROR_CHARS else -1
    return error[:end] if end > 0 else shorten(error, _ERROR_CHARS)
