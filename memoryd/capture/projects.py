"""Which project a folder belongs to, and whether it is excluded from capture."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from memoryd import git
from memoryd.capture.folders import MAX_LENGTH, name_and_keys, outside_worktree, place_of
from memoryd.schemas.requests import ProjectIdentity, ProjectRef

# Tools that keep the worktrees of all repositories in one place, under the repository's name.
_POOLED_WORKTREE = re.compile(
    r"/(?:\.codex/worktrees/[^/]+|\.cursor/worktrees|conductor/workspaces)/([^/]+)"
    r"|/([^/.][^/]*)[-_]worktrees/."
)


def identify(folder: str | Path, remote: str | None = None) -> ProjectIdentity:
    """Identify the project of a folder, which may be gone or from another machine.

    A `Path` is a place on this machine. A string is as a transcript recorded it, so a relative
    one is not looked up. A recorded `remote` outranks the one that the folder has today.
    """
    name, keys = name_and_keys(folder, remote)
    return ProjectIdentity(name=name, keys=keys)


def identify_elsewhere(root: str, remote: str | None) -> ProjectIdentity:
    """Identify a project by what another machine says of it, reading nothing on this one."""
    place = PurePosixPath(outside_worktree(root[:MAX_LENGTH]))
    address = git.normalise_remote(remote or "")
    keys = [f"remote:{address}"] if address else []
    name = address.rpartition("/")[2] if address else place.name
    return ProjectIdentity(name=name.strip() or "root", keys=(*keys, f"path:{place}"))


def likely_merges(keys: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For each project that only a path's name shows to be a worktree, its likely repository.

    `keys` holds each project's keys by its name. One that git has identified is left alone.
    """
    paths = {
        name: [key.removeprefix("path:") for key in its if key.startswith("path:")]
        for name, its in keys.items()
    }
    owners = {path: name for name, its in paths.items() for path in its}
    merges = {}
    for name, its in paths.items():
        for path in its if len(its) == len(keys[name]) else ():
            pooled = _POOLED_WORKTREE.search(path)
            likely = [pooled[1] or pooled[2]] if pooled else []
            likely.append(owners.get(outside_worktree(path), ""))  # Filed by an older release.
            if not os.path.lexists(path):  # `git worktree add ../shop-fix` is the usual way.
                likely += [owners.get(path[: cut.start()], "") for cut in re.finditer("-", path)]
            if others := [other for other in likely if other in keys and other != name]:
                merges[name] = others[0]
    return merges


def is_excluded(patterns: Sequence[str], project: ProjectRef, folder: str | None = None) -> bool:
    """A pattern is a project's name, or a folder with all that is under it. `*` is a wildcard."""
    name, keys = (project, ()) if isinstance(project, str) else (project.name, project.keys)
    # A worktree may lie anywhere, but its `git:` key is inside the repository.
    places = [key.partition(":")[2] for key in keys if key.startswith(("path:", "git:"))]
    places += [folder, place_of(folder).as_posix()] if folder else []
    for pattern in patterns:
        root = os.path.expanduser(pattern).rstrip("/")  # noqa: PTH111 - Path's can raise.
        roots = {root, os.path.realpath(root)} if root.startswith("/") else set()
        if fnmatchcase(name, pattern) or any(
            fnmatchcase(f"{place}/", f"{root}/*") for place in places for root in roots
        ):
            return True
    return False
