"""The projects of which nothing is captured."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from memoryd.schemas.requests import ProjectRef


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
