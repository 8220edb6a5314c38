"""A file's story within one session: each request that changed it, and the commit that followed."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memoryd.distill.handoff.exchanges import Edit, Exchange, Run, cut_exchanges
from memoryd.distill.handoff.outcomes import summary
from memoryd.distill.handoff.writing import relative_to
from memoryd.distill.worklog.tools import commit_in
from memoryd.recall.questions import is_routine
from memoryd.schemas.records import Turn

_COMMIT = re.compile(r"\[\S+ (?:\(root-commit\) )?(\w+)\] (.+)")
_OUTCOME_CHARS = 200


class Change(NamedTuple):
    edits: list[Edit]
    why: str
    outcome: str
    commit: str
    """Its short hash and its subject."""


def is_same_file(file: str, edited: str, folder: str | None) -> bool:
    """Whether an edited path is the file, which may be given whole or by the end of its path."""
    whole = relative_to(None, edited)
    if folder and not re.match(r"[/~]|[A-Za-z]:", whole):
        whole = f"{relative_to(None, folder)}/{whole}"
    return f"/{whole}".endswith("/" + relative_to(None, file).lstrip("/"))


def changes_to(file: str, turns: Sequence[Turn], folder: str | None) -> list[Change]:
    exchanges = cut_exchanges(turns)
    runs = [run for exchange in exchanges for run in exchange.runs]
    commits = [(run, c) for run in runs if (c := _COMMIT.match(commit_in(run.result.text) or ""))]
    asking: Exchange | None = None
    changes = []
    for exchange in exchanges:
        # "Go ahead" gives no reason, so the request before it stands.
        if exchange.request and (asking is None or not is_routine(" ".join(exchange.request))):
            asking = exchange
        if edits := [edit for edit in exchange.edits if is_same_file(file, edit.path, folder)]:
            later = (
                c
                for run, c in commits
                if run.call.id > edits[-1].call.id and _takes(run, edits[-1], runs)
            )
            commit = next(later, None)
            # A prompt that is mostly a paste has no sentence that counts as a request.
            prompt = exchange.prompt.text if exchange.prompt else ""
            change = Change(
                edits,
                " ".join(asking.request) if asking else prompt,
                summary(exchange, exchange.report, _OUTCOME_CHARS),
                " ".join(commit.groups()) if commit else "",
            )
            changes.append(change)
    return changes


def _takes(commit: Run, edit: Edit, runs: Sequence[Run]) -> bool:
    """Whether a commit has the edit: it does, unless only other paths were staged since."""
    since = [run for run in runs if edit.call.id < run.call.id <= commit.call.id]
    steps = [step.words for run in since for step in run.steps if step.words[0] == "git"]
    if any("commit" in words and {"-a", "-am", "--all"} & {*words} for words in steps):
        return True
    staged = [words[words.index("add") + 1 :] for words in steps if "add" in words[:4]]
    path = f"/{relative_to(None, edit.path)}/"
    for words in staged:
        names = [relative_to(None, word.strip("'\"")) for word in words if word[0] != "-"]
        if not names or any("*" in n or not n or f"/{n.lstrip('/')}/" in path for n in names):
            return True
    return not staged
