"""Which project a folder belongs to, and whether it is excluded from capture."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from memoryd import git
from memoryd.capture.folders import MAX_LENGTH, name_and_keys, outside_worktree, place_of
from memoryd.schemas.requests import ProjectIdentity, ProjectRef
from memoryd.store.project_keys import Keys, doubt, names, of_kind

# Tools that keep the worktrees of all repositories in one place, under the repository's name.
_POOLED_WORKTREE = re.compile(
    r"/(?:\.codex/worktrees/[^/]+|\.cursor/worktrees|conductor/workspaces)/([^/]+)"
    r"|/([^/.][^/]*)[-_]worktrees/."
)


def identify(
    folder: str | Path, remote: str | None = None, *, patient: bool = False
) -> ProjectIdentity:
    """Identify the project of a folder, which may be gone or from another machine.

    A `Path` is a place on this machine. A string is as a transcript recorded it, so a relative
    one is not looked up. A recorded `remote` outranks the one that the folder has today.
    A caller that is `patient` waits for git to walk a long history.
    """
    name, keys = name_and_keys(folder, remote, patient=patient)
    return ProjectIdentity(name=name, keys=keys)


def repository_under(folder: str, file: str) -> str | None:
    """The top of the repository that holds a file, if it lies somewhere below `folder`."""
    above, place = place_of(folder), place_of(f"{folder}/{file}" if file[:1] != "/" else file)
    root = git.find_root(str(place)) if isinstance(place, Path) else None
    return root if root and above in Path(root).parents else None


def identify_elsewhere(
    root: str, remote: str | None, first_commit: str | None = None
) -> ProjectIdentity:
    """Identify a project by what another machine says of it, reading nothing on this one."""
    place = PurePosixPath(outside_worktree(root[:MAX_LENGTH]))
    address = git.normalise_remote(remote or "")
    keys = [f"remote:{address}"] if address else []
    keys += [f"path:{place}", *([f"history:{first_commit}"] if first_commit else [])]
    name = address.rpartition("/")[2] if address else place.name
    return ProjectIdentity(name=name.strip() or "root", keys=tuple(keys))


def may_be(keys: Keys, other_name: str, others: Keys) -> str | None:
    """Why a folder's project may be the same as another, as the end of a sentence about that."""
    if reason := doubt(keys, others):
        return reason
    if of_kind(others, "history") and of_kind(keys, "history"):
        return None
    if not (paths := of_kind(others, "path")):
        return "has this folder's name" if other_name.lower() in names(keys) else None
    has_moved = names(keys) & names(others) and not any(map(os.path.lexists, paths))
    if has_moved and not (of_kind(keys, "remote") and of_kind(others, "remote")):
        return f"was in {min(paths)}, which is not on this machine now"
    return None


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


def merge_command(project: str, into: str) -> str:
    names_follow = ["--"] if "-" in (project[0], into[0]) else []
    return shlex.join(["memoryd", "projects", "merge", *names_follow, project, into])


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
