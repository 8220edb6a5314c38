"""Which lines of a history in a repository came from other people."""

import json
import re
from pathlib import Path

from memoryd.git import find_root
from memoryd.git.running import Git, UnansweredError, literal

_SECONDS = 30
_BLAMED = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")


def lines_by_others(path: Path) -> set[str]:
    """The lines that someone other than the user committed, without the space around them."""
    path = path.resolve()
    if not find_root(str(path.parent)):
        return set()
    git = Git(str(path.parent), _SECONDS)
    try:
        if not git.run("ls-tree", "--name-only", "HEAD", "--", literal(path.name)):
            return set()
    except UnansweredError:  # There is no commit yet, or no git.
        return set()
    try:
        blame = git.run_unfiltered("blame", "--incremental", "--no-textconv", "-w", "--", path.name)
        numbers = _numbers_by_others(blame, _own_marks(git))
    except UnansweredError as error:
        raise OSError("git did not say who committed it") from error
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="replace", newline="\n") as lines:  # As git counts.
        return {line.strip() for number, line in enumerate(lines, 1) if number in numbers}


def _own_marks(git: Git) -> set[str]:
    """The lines by which `git blame` names the user. A host may commit under another address."""
    name, email = (
        git.run("config", "--default=", key).strip() for key in ("user.name", "user.email")
    )
    marks = {name and f"author {name}", email and f"author-mail <{email}>"}
    return {mark.casefold() for mark in marks if mark}


def _numbers_by_others(blame: str, own_marks: set[str]) -> set[int]:
    spans: list[tuple[str, range]] = []
    own_commits = set()
    for line in blame.split("\n"):
        if span := _BLAMED.fullmatch(line):
            spans.append((span[1], range(int(span[2]), int(span[2]) + int(span[3]))))
        elif line.casefold() in own_marks:
            own_commits.add(spans[-1][0])
    # What is not committed yet has a commit of zeros.
    theirs = (span for commit, span in spans if commit.strip("0") and commit not in own_commits)
    return {number for span in theirs for number in span}
