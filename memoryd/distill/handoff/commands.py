"""The commands that worked in a session, and those that still stand over several."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from memoryd.distill.handoff.exchanges import Exchange, Run
from memoryd.distill.handoff.shell import Step
from memoryd.schemas.records import Handoff, Note

MOST_COMMANDS = 24
_LONGEST = 120
_MOST_VARIANTS = 3
# A project has one way to do each of these in a folder, but may have many linters.
_EXCLUSIVE = ("test", "build", "run")
_ORDER = ("test", "lint", "build", "run", "setup", "other")
_SELECTORS = ("-m", "--filter", "-F", "--workspace", "-w", "-p", "--project")
_NARROWING = {
    "-k",
    "-t",
    "-l",
    "-run",
    "--grep",
    "--collect-only",
    "--markers",
    "--version",
    "--list",
}
_GONE = ("not found", "not recognized", "missing script", "no rule to make", "no such command")


def commands(exchanges: Sequence[Exchange], relative: Callable[[str], str]) -> list[Note]:
    """The best spelling of each job that passed. A note's key is `purpose|folder|job|variant`.

    A job that turned out not to exist has a note with no score, which overrules older sessions.
    """
    named = " ".join(e.closing.text for e in exchanges if e.closing)
    runs = [run for exchange in exchanges for run in exchange.runs]
    best: dict[str, tuple[tuple[bool, bool], Note]] = {}
    uses = defaultdict[str, int](int)
    for run in runs:
        for step in filter(_is_worth_telling, run.steps):
            folder = relative(step.folder)
            if not (run.passed or _is_missing(run)) or folder.startswith(("/", "~", "..")):
                continue
            key = "|".join([step.purpose, folder, " ".join(step.job), _variant(step)])
            text = f"`{step.text}`" + (f" in {folder}/" if folder else "")
            note = Note("command", text, run.result.at, run.passed, run.turns, key)
            uses[key] += 1
            # The whole suite is more use to the next session than one file of it.
            merit = (not _is_narrow(step), step.text in named)
            if not run.passed or key not in best or merit >= best[key][0] or not best[key][1].score:
                best[key] = merit, note
    notes = [
        note._replace(score=note.score * (uses[key] ** 0.5 + mentioned) * (1 if broad else 0.3))
        for key, ((broad, mentioned), note) in best.items()
        if not key.startswith("other")
        or (broad and (uses[key] > 1 or (mentioned and " " in note.text)))
    ]
    return sorted(notes, key=lambda note: -note.score)[:MOST_COMMANDS]


def standing_commands(handoffs: Sequence[Handoff]) -> list[Note]:
    """Of sessions given newest first, the commands that nothing has replaced, best first."""
    newest: dict[str, Note] = {}
    total = defaultdict[str, float](float)
    first_used: dict[str, float] = {}
    for age, handoff in enumerate(handoffs):
        for note in handoff.of_kind("command"):
            # A newer run of a single file says less than an older one of the whole suite.
            if note.key not in newest or 0 < newest[note.key].score < 1 <= note.score:
                newest[note.key] = note
            total[note.key] += note.score * 0.9**age
            first_used[note.key] = note.at
    kept = [n for n in newest.values() if n.score and not _is_replaced(n, newest, first_used)]
    kept = [note for note in kept if not _is_local(note, newest, total[note.key])]
    kept.sort(key=lambda note: -total[note.key])
    return list(_one_of_each_purpose_first(kept))


def purpose_of(note: Note) -> str:
    return note.key.partition("|")[0]


def _is_local(note: Note, newest: dict[str, Note], use: float) -> bool:
    """Whether a subfolder's command is also the whole project's, or was a one-off install."""
    purpose, folder, rest = note.key.split("|", 2)
    at_the_root = newest.get(f"{purpose}||{rest}")
    return bool(
        folder and ((at_the_root and at_the_root.score) or (purpose == "setup" and use <= 1))
    )


def _is_replaced(note: Note, newest: dict[str, Note], first_used: dict[str, float]) -> bool:
    """Whether another program has done the job, and only it, since a later session."""
    purpose, folder, job, _ = note.key.split("|", 3)
    rivals = (key for key in newest if key.startswith(f"{purpose}|{folder}|") and newest[key].score)
    return purpose in _EXCLUSIVE and any(
        first_used[key] > note.at + 3600 and not {*key.split("|")[2].split()} & {*job.split()}
        for key in rivals
    )


def _one_of_each_purpose_first(notes: Sequence[Note]) -> Iterable[Note]:
    ranks, variants = defaultdict[str, int](int), defaultdict[str, int](int)
    broad = {purpose_of(note) for note in notes if note.score >= 1}
    placed = []
    for note in notes:
        purpose, job = purpose_of(note), note.key.rpartition("|")[0]
        variants[job] += 1
        if variants[job] <= _MOST_VARIANTS and (note.score >= 1 or purpose not in broad):
            placed.append((ranks[purpose], _ORDER.index(purpose), note))
            ranks[purpose] += 1
    return (note for *_, note in sorted(placed, key=lambda entry: entry[:2]))


def _is_missing(run: Run) -> bool:
    gone = len(run.steps) == 1 and any(words in run.error.lower() for words in _GONE)
    return gone and run.steps[0].job[0] in run.error


def _is_worth_telling(step: Step) -> bool:
    return (
        not step.is_utility
        and step.is_safe
        and len(step.text) <= _LONGEST
        and "/tmp" not in step.text
    )


def _is_narrow(step: Step) -> bool:
    files = [t for t in step.targets if "::" in t or "." in t.rpartition("/")[2].strip(".")]
    # Such an argument is an issue's id, a version or the like, and differs each time.
    numbered = step.purpose == "other" and bool(
        re.search(r"\d|[a-z]-[a-z]+$", " ".join(step.job[2:] + step.words[len(step.job) + 1 :]))
    )
    return bool(files) or numbered or any(word in _NARROWING for word in step.words)


def _variant(step: Step) -> str:
    """The part of a suite or workspace that it selects."""
    pairs = zip(step.words, step.words[1:], strict=False)
    return " ".join(b for a, b in pairs if a in _SELECTORS and b not in step.job).replace("|", " ")
