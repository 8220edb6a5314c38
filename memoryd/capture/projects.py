"""Which project a folder belongs to, and whether it is excluded from capture."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from memoryd import git
from memoryd.schemas.requests import ProjectIdentity, ProjectRef

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_AGENT_WORKTREES = "/.claude/worktrees/"
_MAX_LENGTH = 4000


def identify(folder: str | Path, remote: str | None = None) -> ProjectIdentity:
    """Identify the project of a folder, which may be gone or from another machine.

    A `Path` is a place on this machine. A string is as a transcript recorded it, so a relative
    one is not looked up. A recorded `remote` outranks the one that the folder has today.
    """
    place = _place(folder)
    address = git.normalise_remote(remote or "")
    common_dirs: list[Path] = []
    if isinstance(place, Path) and (root := git.find_root(str(place))):
        git_dirs, origin = git.find_origin(root)
        place, common_dirs = Path(root), [Path(git_dir) for git_dir in git_dirs]
        address = address or git.normalise_remote(origin or "")
    else:
        # An agent's scratch worktree belongs to the folder that holds it, even once both are gone.
        place = PurePosixPath(place.as_posix().partition(_AGENT_WORKTREES)[0])

    keys = [f"remote:{address}"] if address else []
    keys += [f"git:{common_dir.as_posix()}" for common_dir in common_dirs]
    keys.append(f"path:{place.as_posix()}")
    if address:
        name = address.rpartition("/")[2]
    elif common_dirs and common_dirs[0].name == ".git":
        name = common_dirs[0].parent.name
    else:
        name = place.name
    return ProjectIdentity(
        name=(name or "root")[:_MAX_LENGTH], keys=tuple(key[:_MAX_LENGTH] for key in keys)
    )


def identify_elsewhere(root: str, remote: str | None) -> ProjectIdentity:
    """Identify a project by what another machine says of it, reading nothing on this one."""
    place = PurePosixPath(root[:_MAX_LENGTH].partition(_AGENT_WORKTREES)[0])
    address = git.normalise_remote(remote or "")
    keys = [f"remote:{address}"] if address else []
    name = address.rpartition("/")[2] if address else place.name
    return ProjectIdentity(name=name.strip() or "root", keys=(*keys, f"path:{place}"))


def _place(folder: str | Path) -> PurePath:
    """A `Path` if the folder can be looked for on this machine, and otherwise a pure one."""
    text = str(folder)[:_MAX_LENGTH]
    if isinstance(folder, Path) or Path(text).is_absolute():
        try:
            return Path(os.path.realpath(text))
        except (OSError, ValueError):
            return PurePosixPath(text)
    if _WINDOWS_PATH.match(text):
        return PureWindowsPath(text[0].upper() + text[1:])
    return PurePosixPath(text)


def is_excluded(patterns: Sequence[str], project: ProjectRef, folder: str | None = None) -> bool:
    """A pattern is a project's name, or a folder with all that is under it. `*` is a wildcard."""
    name, keys = (project, ()) if isinstance(project, str) else (project.name, project.keys)
    # A worktree may lie anywhere, but its `git:` key is inside the repository.
    places = [key.partition(":")[2] for key in keys if key.startswith(("path:", "git:"))]
    places += [folder] if folder else []
    for pattern in patterns:
        root = os.path.expanduser(pattern).rstrip("/")  # noqa: PTH111 - Path's can raise.
        roots = {root, os.path.realpath(root)} if root.startswith("/") else set()
        if fnmatchcase(name, pattern) or any(
            fnmatchcase(f"{place}/", f"{root}/*") for place in places for root in roots
        ):
            return True
    return False
