"""A file's story within one session: each request that changed it, and the commit that followed."""

from collections.abc import Sequence
from typing import NamedTuple

from memoryd.distill.handoff import best_quotations
from memoryd.distill.quoting import quotes_of
from memoryd.reading.exchanges import Action, Exchange, Reading, read_session
from memoryd.reading.paths import is_absolute, relative_to
from memoryd.recall.questions import is_routine
from memoryd.schemas.records import Turn

_OUTCOME_CHARS = 200


class FileChange(NamedTuple):
    path: str
    edits: list[Action]
    why: str
    outcome: str
    commit: str
    """Its short hash and its subject."""


def is_same_file(file: str, edited: str, folder: str | None) -> bool:
    """Whether an edited path is the file, which may be given whole or by the end of its path."""
    whole = relative_to(None, edited)
    if folder and not is_absolute(whole):
        whole = f"{relative_to(None, folder)}/{whole}"
    return f"/{whole}".endswith("/" + relative_to(None, file).lstrip("/"))


def changes_to(file: str, turns: Sequence[Turn], folder: str | None) -> list[FileChange]:
    reading = read_session(turns, folder)
    request, changes = "", []
    for exchange in reading.exchanges:
        typed = exchange.prompt.typed if exchange.prompt else ""
        # "Go ahead" gives no reason, so the request before it stands.
        if typed and not (request and is_routine(typed)):
            request = typed
        edits = [
            (path, edit)
            for edit in exchange.edits
            for path in edit.call.paths
            if is_same_file(file, path, folder)
        ]
        if edits:
            path, last = edits[-1]
            # A prompt that is mostly a paste has no sentence that counts as a request.
            why = request or (exchange.prompt.turn.text if exchange.prompt else "")
            outcome, commit = _outcome(exchange), _commit_of(path, last, reading.runs)
            changes.append(FileChange(path, [edit for _, edit in edits], why, outcome, commit))
    return changes


def _outcome(exchange: Exchange) -> str:
    closing = exchange.closing.turn.id if exchange.closing else None
    quotes = [quote for quote in quotes_of(Reading([exchange])) if quote.turn == closing]
    return next((each.text for each in best_quotations(quotes, _OUTCOME_CHARS)), "")


def _commit_of(path: str, edit: Action, runs: Sequence[Action]) -> str:
    later = [run for run in runs if run.call.turn.id > edit.call.turn.id]
    for count, run in enumerate(later, 1):
        if run.commit and _takes(path, later[:count]):
            return f"{run.commit.hash} {run.commit.subject}"
    return ""


def _takes(path: str, since: Sequence[Action]) -> bool:
    """Whether a commit has the file: it does, unless only other paths were staged since."""
    steps = [step.words for run in since for step in run.call.steps if step.words[0] == "git"]
    if any("commit" in words and {"-a", "-am", "--all"} & {*words} for words in steps):
        return True
    staged = [words[words.index("add") + 1 :] for words in steps if "add" in words[:4]]
    path = f"/{relative_to(None, path)}/"
    for words in staged:
        names = [relative_to(None, word.strip("'\"")) for word in words if word[0] != "-"]
        if not names or any("*" in n or not n or f"/{n.lstrip('/')}/" in path for n in names):
            return True
    return not staged
