"""What tells one repository from another, beside its remote and its place."""

import os

from memoryd.git.files import common_dir, find_root

_SECONDS, _PATIENT_SECONDS = 0.25, 10.0
# Pack indexes of this size list some 70,000 objects, or about 10,000 commits.
_LARGE_INDEX_BYTES = 2_000_000
_first_commits: dict[tuple[str, str | None], str] = {}


def own_root(folder: str) -> str | None:
    """The top of the repository that a folder is part of.

    A repository of dotfiles lies above all of a user's folders, and has only those that it tracks.
    """
    root = find_root(folder)
    home = os.path.realpath(os.path.expanduser("~"))
    if root is None or root == folder or not f"{home}/".startswith(f"{root.rstrip('/')}/"):
        return root
    return root if _ask(root, _SECONDS, "ls-files", "--", f":(literal){folder}") else None


def first_commit(root: str, *, patient: bool = False) -> str | None:
    """The commit that the history begins with. A shallow clone does not have it.

    Finding it means walking the whole history, so a long one is left to a `patient` caller.
    The answer is then kept for the others in this process.
    """
    git_dir = common_dir(root)
    if git_dir is None or os.path.exists(f"{git_dir}/shallow"):
        return None
    key = git_dir, _stamp(f"{git_dir}/config")  # Another repository may take the folder.
    if key not in _first_commits and (patient or not _is_large(git_dir)):
        seconds = _PATIENT_SECONDS if patient else _SECONDS
        walk = ("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
        if found := _ask(root, seconds, *walk):
            _first_commits[key] = found
    return _first_commits.get(key)


def checkout_mark(root: str) -> str | None:
    """What stays the same when a repository's folder is moved, and differs in any copy of it."""
    # Git writes this file when it makes the repository, and never again.
    return _stamp(f"{common_dir(root)}/description")


def _stamp(path: str) -> str | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_ino:x}-{status.st_mtime_ns:x}"


def _is_large(git_dir: str) -> bool:
    try:
        with os.scandir(f"{git_dir}/objects/pack") as files:
            sizes = [file.stat().st_size for file in files if file.name.endswith(".idx")]
    except OSError:
        return False
    return sum(sizes) > _LARGE_INDEX_BYTES


def _ask(root: str, seconds: float, *arguments: str) -> str:
    from memoryd.git.running import Git, UnansweredError  # `subprocess` loads slowly.

    try:
        return Git(root, seconds).run(*arguments).strip()
    except UnansweredError:
        return ""
