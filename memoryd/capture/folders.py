"""The name and the keys of a folder's project. This imports no schema, so it loads at once."""

import os
import re
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from memoryd import git
from memoryd.agents import AGENTS
from memoryd.git.identity import checkout_mark, first_commit, own_root

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_WORKTREE_FOLDERS = [".git/worktrees", *(a.worktrees for a in AGENTS.values() if a.worktrees)]
# REPO/.worktrees/NAME, REPO.worktrees/NAME, and REPO/FOLDER/NAME for each of the folders above.
_WORKTREE = re.compile(rf"(?:/?\.worktrees|/(?:{'|'.join(map(re.escape, _WORKTREE_FOLDERS))}))/")
MAX_LENGTH = 4000


def name_and_keys(
    folder: str | Path, remote: str | None = None, *, patient: bool = False
) -> tuple[str, tuple[str, ...]]:
    place = place_of(folder)
    if not (isinstance(place, Path) and os.path.lexists(place)):
        # A worktree belongs to the folder that holds it, even once both are gone.
        place = place_of(outside_worktree(place.as_posix()))
    address = git.normalise_remote(remote or "")
    common_dirs: list[Path] = []
    marks: dict[str, str | None] = {}
    if isinstance(place, Path) and (root := own_root(str(place))):
        git_dirs, origin = git.find_origin(root)
        place, common_dirs = Path(root), [Path(git_dir) for git_dir in git_dirs]
        present = git.normalise_remote(origin or "")
        if address in (None, present):  # Or else the folder may hold another repository by now.
            history = first_commit(root, patient=patient)
            address, marks = present, {"checkout": checkout_mark(root), "history": history}
    else:
        place = PurePosixPath(outside_worktree(place.as_posix()))

    keys = [f"remote:{address}"] if address else []
    keys += [f"git:{common_dir.as_posix()}" for common_dir in common_dirs]
    keys.append(f"path:{place.as_posix()}")
    keys += [f"{kind}:{mark}" for kind, mark in marks.items() if mark]
    if address:
        name = address.rpartition("/")[2]
    elif checkouts := [git_dir.parent for git_dir in common_dirs if git_dir.name == ".git"]:
        name = checkouts[0].name
    else:
        name = place.name
    return (name or "root")[:MAX_LENGTH], tuple(key[:MAX_LENGTH] for key in keys)


def outside_worktree(path: str) -> str:
    return _WORKTREE.split(path, maxsplit=1)[0] or path


def place_of(folder: str | Path) -> PurePath:
    """A `Path` if the folder can be looked for on this machine, and otherwise a pure one."""
    text = str(folder)[:MAX_LENGTH]
    if isinstance(folder, Path) or Path(text).is_absolute():
        try:
            return Path(os.path.realpath(text))
        except (OSError, ValueError):
            return PurePosixPath(text)
    if _WINDOWS_PATH.match(text):
        return PureWindowsPath(text[0].upper() + text[1:])
    return PurePosixPath(text)
