"""The commands that passed in a session, and those that still stand over several."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from memoryd.reading.exchanges import Action, Reading
from memoryd.reading.paths import file_name, is_absolute, is_outside, relative_to
from memoryd.reading.programs import Job
from memoryd.reading.shell import Step
from memoryd.schemas.records import Command, Handoff

PURPOSES = ("test", "lint", "build", "run")
_MOST_COMMANDS = 24
_LONGEST = 140
_NARROWING = ("-k", "-t", "-run", "--grep", "--testNamePattern", "--test")
_GONE = ("not found", "not recognized", "missing script", "no rule to make", "no such command")
_NEWER_COUNTS_FOR = 0.9
_AN_HOUR = 3600


def commands_of(reading: Reading) -> tuple[Command, ...]:
    """The widest and latest spelling of each job that passed, and each job that is no more."""
    best: dict[object, Command] = {}
    uses = Counter[object]()
    for run in reading.runs:
        for step in filter(_can_be_passed_on, run.call.steps):
            folder = relative_to(reading.root, step.folder)
            elsewhere = is_absolute(folder) or is_outside(folder, reading.root)
            gone = _is_gone(run, step)
            if elsewhere or not (gone or run.passed):
                continue
            key, job = (folder, step.job.name), step.job
            uses[key] += 1
            command = Command(
                step.text, folder, job.purpose or "", job.name, narrowed_to(job), uses[key],
                run.turn.at, run.turns, gone,
            )  # fmt: skip
            kept = best.get(key)
            wider = kept and not (kept.gone or gone or kept.narrowed_to) and command.narrowed_to
            best[key] = kept._replace(uses=uses[key]) if kept and wider else command
    return tuple(sorted(best.values(), key=lambda command: -command.uses)[:_MOST_COMMANDS])


def standing_commands(handoffs: Sequence[Handoff]) -> list[Command]:
    """Of sessions given newest first, the commands that nothing has replaced, best first."""
    chosen: dict[object, Command] = {}
    weights = defaultdict[object, float](float)
    first_used: dict[object, float] = {}
    for age, handoff in enumerate(handoffs):
        for command in handoff.commands:
            key = command.folder, command.job
            newer = chosen.setdefault(key, command)
            # A run of one file says less than an older one of the whole suite.
            if newer.narrowed_to and not (newer.gone or command.gone or command.narrowed_to):
                chosen[key] = command
            weights[key] += command.uses**0.5 * _NEWER_COUNTS_FOR**age
            first_used[key] = command.at
    live = {key: command for key, command in chosen.items() if not command.gone}
    standing = [
        command
        for command in live.values()
        if not any(_outdoes(other, command, first_used[key]) for key, other in live.items())
    ]
    standing.sort(key=lambda command: -weights[command.folder, command.job])
    ranks = Counter[str]()
    placed = []
    for command in standing:  # One of each purpose goes before a second of any.
        placed.append((ranks[command.purpose], PURPOSES.index(command.purpose), command))
        ranks[command.purpose] += 1
    return [command for *_, command in sorted(placed, key=lambda entry: entry[:2])]


def narrowed_to(job: Job) -> tuple[str, ...]:
    """The files or the names of tests to which a job is limited."""
    words = [word.strip("'\"") for word in job.arguments]
    names = [
        file_name(word.partition("::")[0])
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-") and not (before.startswith("-") and len(before) == 2)
    ]
    files = [name for name in names if "." in name.strip(".") and "*" not in name]
    return (*files, *(word for word in words if word in _NARROWING))


def _outdoes(other: Command, command: Command, other_since: float) -> bool:
    """Whether another command does the same job more widely, or has taken this one's place."""
    if other is command or other.purpose != command.purpose:
        return False
    if other.job == command.job:
        return not other.folder
    if command.narrowed_to and not other.narrowed_to:
        return True
    # A project has one way to test, build or run in a folder, but may have many linters.
    rival = other.folder == command.folder and other.job[0] != command.job[0]
    later = other_since > command.at + _AN_HOUR and not other.narrowed_to
    return rival and later and command.purpose != "lint"


def _can_be_passed_on(step: Step) -> bool:
    """It must be on the allow list, and the same when it is put on one line and run again."""
    text = step.text
    whole = text == " ".join(text.split()) and len(text) <= _LONGEST
    unrepeatable = any(mark in text for mark in ("/tmp", "[REDACTED", "<", "`", "$("))
    return step.job.purpose in PURPOSES and step.decides and whole and not unrepeatable


def _is_gone(run: Action, step: Step) -> bool:
    said = run.error.lower()
    return len(run.call.steps) == 1 and step.job.name[-1] in said and any(w in said for w in _GONE)
