"""Where the files that a session named are in the repository now."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from memoryd.capture.folders import outside_worktree
from memoryd.schemas.records import Session
from memoryd.schemas.repository import Repository


def from_top(git: Repository, session: Session | None, paths: Iterable[str]) -> list[str]:
    """Paths that a session gave from its own folder, without those outside the repository."""
    folder = _same_place(git, (session and session.folder) or git.root)
    whole = (posixpath.normpath(posixpath.join(folder, path)) for path in paths)
    return [path[len(git.root) + 1 :] for path in whole if _holds(git.root, path)]


def is_uncommitted(git: Repository, file: str) -> bool:
    return any(_holds(path, file) for path in git.uncommitted or ())


def moves(git: Repository, files: Iterable[str], since: float) -> Iterator[str]:
    """A remark on each file that has been renamed or deleted since then."""
    for file in dict.fromkeys(files):
        if file in git.moved and (git.changed.get(file, 0) >= since or is_uncommitted(git, file)):
            now = git.moved[file]
            yield f"{file} is now {now}" if now else f"{file} has been deleted"


def part_of(git: Repository, session: Session | None, files: Sequence[str]) -> str:
    """The package of a monorepo that has all the files or, with none, the session's folder."""
    paths = files or from_top(git, session, [""])
    parts = git.parts if len(git.parts) > 1 and paths else ()
    return max((p for p in parts if all(_holds(p, path) for path in paths)), key=len, default="")


def _same_place(git: Repository, folder: str) -> str:
    """What stands for a session's folder in this checkout. It may have run in another."""
    outer, inner = sorted((git.root, folder), key=len)
    around = outside_worktree(inner)
    if _holds(outer, inner) and (around == inner or len(around) < len(outer)):
        return folder
    parts = (part for part in git.parts if folder.endswith(f"/{part}"))
    return posixpath.join(git.root, max(parts, key=len, default=""))


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
