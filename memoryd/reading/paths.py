"""Paths as a session's tools gave them, on any system."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

_NEARLY_ALL = 0.9


def relative_to(root: str | None, path: str) -> str:
    """A path as seen from the session's folder, if it is inside that."""
    path = path.replace("\\", "/").removeprefix("./").rstrip("/")
    root = (root or "").replace("\\", "/").rstrip("/")
    if root and f"{path}/".lower().startswith(f"{root}/".lower()):
        return path[len(root) + 1 :]
    return "" if path == "." else path


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] in (":/", ":\\")


def is_outside(path: str, root: str | None) -> bool:
    """Whether a path from `relative_to` lies outside the project, as an agent's own plans do."""
    return path.startswith(("/tmp/", "~", "..")) or bool(root and is_absolute(path))


def common_root(folders: Iterable[str]) -> str | None:
    """The deepest folder that holds nearly all of the absolute ones."""
    places = [PurePosixPath(relative_to(None, folder)) for folder in folders if is_absolute(folder)]
    counts = Counter(folder for place in places for folder in (place, *place.parents))
    holding = [folder for folder, count in counts.items() if count >= _NEARLY_ALL * len(places)]
    root = max(holding, key=lambda folder: len(folder.parts), default=None)
    return str(root) if root and len(root.parts) > 2 else None


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
