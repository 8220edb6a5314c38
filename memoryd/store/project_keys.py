"""Whether two sets of keys are one project: surely, or only perhaps.

| Key | What it holds |
|---|---|
| `remote:` | The host and path of the repository's remote |
| `git:`, `path:` | Its git directory, and its folder |
| `checkout:` | A mark of that directory, which a move keeps |
| `history:` | Its first commit. Forks, and repositories that began as one template, share it |
| `name:` | A name that the project once had |
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

Keys = Collection[str]
T = TypeVar("T")

# These differ within one project, after a copy or a rewritten history, and so rule nothing out.
_SUPPORTING = ("checkout:", "history:")


def of_kind(keys: Keys, *kinds: str) -> set[str]:
    """The values of the keys of those kinds."""
    return {value for kind, _, value in (key.partition(":") for key in keys) if kind in kinds}


def plain_folder(keys: Keys) -> str | None:
    """The folder, if it is not known to be in a repository."""
    if of_kind(keys, "remote", "git", "history"):
        return None
    return min(of_kind(keys, "path"), default=None)


def recognise(keys: Sequence[str], known: Mapping[T, Keys]) -> T | None:
    """The known project that has these keys, which come strongest first."""
    places = [key for key in keys if not key.startswith(_SUPPORTING)]
    for strength, key in enumerate(places):
        # A folder can be reused for another repository: a stronger key that differs says so.
        stronger = tuple(other.partition(":")[0] + ":" for other in places[:strength])
        for project, its in known.items():
            if key in its and not any(other.startswith(stronger) for other in its):
                return project
    moved = [project for project, its in known.items() if _share(keys, its, "checkout")]
    related = [project for project, its in known.items() if _is_same_repository(keys, its)]
    return next(iter(moved + related), None)


def doubt(keys: Keys, others: Keys) -> str | None:
    """Why two projects may be one, as the end of a sentence about the other."""
    if _share(keys, others, "history"):
        return "has the same first commit"
    if of_kind(keys, "history") and of_kind(others, "history"):
        return None
    if _share(keys, others, "git", "path"):
        return "was in the same folder"
    if _remote_paths(keys) & _remote_paths(others):
        return "has the same path on another host"
    return None


def doubts_among(projects: Mapping[str, Keys]) -> Iterator[tuple[str, str, str]]:
    """Each project that may be an earlier one, that one, and why."""
    seen: dict[str, str] = {}
    for name, keys in projects.items():
        signs = sorted(of_kind(keys, "history", "git", "path") | _remote_paths(keys))
        for other in dict.fromkeys(seen[sign] for sign in signs if sign in seen):
            if reason := doubt(keys, projects[other]):
                yield name, other, reason
        for sign in signs:
            seen.setdefault(sign, name)


def names(keys: Keys) -> set[str]:
    """What its folders and its remotes are called."""
    return {value.rpartition("/")[2].lower() for value in of_kind(keys, "remote", "path")}


def _is_same_repository(keys: Keys, others: Keys) -> bool:
    """One history is not enough: a second sign must agree with it."""
    if not _share(keys, others, "history"):
        return False
    if _share(keys, others, "git", "path"):
        return True
    if of_kind(keys, "remote") and of_kind(others, "remote"):
        return bool(_remote_paths(keys) & _remote_paths(others))  # An SSH alias, or a mirror.
    return bool(names(keys) & names(others))


def _share(keys: Keys, others: Keys, *kinds: str) -> bool:
    return bool(of_kind(keys, *kinds) & of_kind(others, *kinds))


def _remote_paths(keys: Keys) -> set[str]:
    return {address.partition("/")[2] for address in of_kind(keys, "remote")}
