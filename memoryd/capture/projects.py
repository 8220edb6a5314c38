"""Which project a folder belongs to, and whether it is excluded from capture."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from memoryd import git
from memoryd.capture.folders import AGENT_WORKTREES, MAX_LENGTH, name_and_keys
from memoryd.schemas.requests import ProjectIdentity, ProjectRef


def identify(folder: str | Path, remote: str | None = None) -> ProjectIdentity:
    """Identify the project of a folder, which may be gone or from another machine.

    A `Path` is a place on this machine. A string is as a transcript recorded it, so a relative
    one is not looked up. A recorded `remote` outranks the one that the folder has today.
    """
    name, keys = name_and_keys(folder, remote)
    return ProjectIdentity(name=name, keys=keys)


def identify_elsewhere(root: str, remote: str | None) -> ProjectIdentity:
    """Identify a project by what another machine says of it, reading nothing on this one."""
    place = PurePosixPath(root[:MAX_LENGTH].partition(AGENT_WORKTREES)[0])
    address = git.normalise_remote(remote or "")
    keys = [f"remote:{address}"] if address else []
    name = address.rpartition("/")[2] if address else place.name
    return ProjectIdentity(name=name.strip() or "root", keys=(*keys, f"path:{place}"))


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
