"""A repository as it is now, as plain data that a hook can send to a daemon.

`memoryd.schemas.repository` describes the fields. What git does not tell in time is left out.
"""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from memoryd.git import branches
from memoryd.git.files import find_holder, find_origin
from memoryd.git.identity import own_root
from memoryd.git.running import PLAIN_DIFF, Git, UnansweredError, literal

State = dict[str, object]

COMMAND_SECONDS = 2.0
MOST_COMMITS = 300
MOST_PATHS = 5000
_MOST_NAMES = 20
_SUBJECT_CHARS = 200
# A folder with one of these is a package of its own.
_MANIFESTS = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"),
    *("build.gradle", "build.gradle.kts", "*.csproj", "Gemfile", "composer.json", "mix.exs"),
    *("pubspec.yaml", "Package.swift"),
)
_NAMES = (*PLAIN_DIFF, "--name-status", "--find-renames", "-l500", "-z")


def read_state(folder: str, seconds: float, wanted: Collection[str] | None = None) -> State | None:
    """The state of the repository that holds a folder, or None if there is none.

    Finding what became of a branch is the slow part, which can be limited to those `wanted`.
    """
    if not os.path.isabs(folder) or not (root := own_root(os.path.realpath(folder))):
        return None
    git = Git(root, seconds)
    state: State = {"root": root}
    if holder := find_holder(root):
        state["holder"] = {"root": holder, "origin": find_origin(holder)[1]}

    def read(*readers: Callable[[Git, State], None]) -> None:
        for reader in readers:
            with suppress(UnansweredError):
                reader(git, state)

    # The working tree and the history can each be slow, and neither should cost the other.
    groups = [(_read_uncommitted, _read_parts), (_read_changes, _read_unpushed)]
    threads = [threading.Thread(target=read, args=group) for group in groups]
    for thread in threads:
        thread.start()
    read(partial(_read_history, wanted=wanted))
    for thread in threads:
        thread.join()
    return state


def former_names(root: str, file: str) -> dict[str, float | None]:
    """The earlier paths of a file, each with the time of its rename, if that is committed."""
    git, found = Git(root, COMMAND_SECONDS), dict[str, float | None]()
    with suppress(UnansweredError):
        staged = git.run("diff-index", "--cached", *_NAMES, "HEAD", "--")
        if old := _renamed_to(file, staged):
            found[old], file = None, old
        # A step at a time, unlike `log --follow`, so that a deadline keeps the later renames.
        start, adding = "HEAD", ("log", "-1", "--diff-filter=A", "--no-renames", "--format=%H %ct")
        while len(found) < _MOST_NAMES and (added := git.run(*adding, start, "--", literal(file))):
            commit, at = added.split()
            changes = git.run("diff-tree", "-r", "--no-commit-id", *_NAMES, commit)
            if not (old := _renamed_to(file, changes)):
                break
            found.setdefault(old, int(at))
            file, start = old, f"{commit}^"
    return found


def _renamed_to(file: str, changes: str) -> str | None:
    return next((paths[0] for _, _, paths in _name_changes(changes) if paths[1:] == [file]), None)


def _read_history(git: Git, state: State, wanted: Collection[str] | None) -> None:
    current = git.run("branch", "--show-current").strip() or None
    state["branch"] = current
    log = git.lines("log", f"-{MOST_COMMITS}", "--format=%H%x00%ct%x00%an%x00%s", "HEAD", "--")
    commits = [
        {"id": commit, "at": int(at or 0), "author": author, "subject": _shortened(subject)}
        for commit, at, author, subject in (line.split("\0", 3) for line in log)
    ]
    state["commits"] = commits
    fates = dict[str, str]()
    try:
        fates.update(branches.fates(git, current, {str(c["id"]) for c in commits}, wanted))
    finally:
        if 0 < len(fates) <= MOST_PATHS:
            state["branches"] = fates


def _read_changes(git: Git, state: State) -> None:
    log = git.run("log", f"-{MOST_COMMITS}", "--format=%ct", *_NAMES, "HEAD", "--")
    changes = [*_name_changes(log)]
    kept = changes[:MOST_PATHS]
    staged = git.run("diff-index", "--cached", *_NAMES, "HEAD", "--")
    moved: dict[str, str | None] = {}
    # Newest first, so that where a file went next is known when its earlier name comes up.
    for _, status, paths in [*_name_changes(staged)][:MOST_PATHS] + kept:
        moved.setdefault(paths[-1], None if status == "D" else paths[-1])
        if status == "R":
            moved.setdefault(paths[0], moved[paths[-1]])
    state["moved"] = {old: new for old, new in moved.items() if old != new}
    state["changed"] = {path: at for at, _, paths in reversed(kept) for path in paths}
    if kept:
        state["changed_since"] = kept[-1][0]


def _read_uncommitted(git: Git, state: State) -> None:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    entries = git.run_unfiltered("status", *options, "--ignore-submodules=all").split("\0")[:-1]
    if len(entries) <= MOST_PATHS:
        state["uncommitted"] = [entry[3:] for entry in entries]


def _read_unpushed(git: Git, state: State) -> None:
    if git.run("for-each-ref", "--count=1", "refs/remotes"):
        walk = ("rev-list", f"-{MOST_COMMITS}", "HEAD", "--not", "--remotes", "--")
        state["unpushed"] = git.lines(*walk)


def _read_parts(git: Git, state: State) -> None:
    files = git.run("ls-files", "-z", "--", *(f"*/{name}" for name in _MANIFESTS)).split("\0")
    state["parts"] = sorted({os.path.dirname(file) for file in files if file})[:MOST_PATHS]


def _name_changes(output: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each change's time, its letter, and its path or, for a rename, both paths."""
    fields, at = iter(output.split("\0")), 0
    for field in map(str.strip, fields):
        if field.isdigit():
            at = int(field)
        elif field:
            yield at, field[0], [next(fields, "") for _ in range(2 if field[0] in "RC" else 1)]


def _shortened(subject: str) -> str:
    """Cut between words, since half of a secret would not be recognised."""
    if len(subject) <= _SUBJECT_CHARS:
        return subject
    return subject[:_SUBJECT_CHARS].rpartition(" ")[0] + "…"
