"""Paths as a session's tools gave them, on any system."""

from collections import Counter
from collections.abc import Iterable

_NEARLY_ALL = 0.9
# Counting the root or the drive. A folder such as /home is no project's.
_LEAST_DEPTH = 3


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
    places = Counter(filter(is_absolute, folders))
    counts = Counter[tuple[str, ...]]()
    for place, times in places.items():
        parts = tuple(relative_to(None, place).split("/"))
        for depth in range(_LEAST_DEPTH, len(parts) + 1):
            counts[parts[:depth]] += times
    holding = [parts for parts, count in counts.items() if count >= _NEARLY_ALL * places.total()]
    return max(map("/".join, holding), key=len, default=None)


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
