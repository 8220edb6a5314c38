"""Which project a folder belongs to, read from git's own files."""

import os
import re
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from memoryd.schemas.requests import ProjectIdentity

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]*://([^/]*)/(.*)", re.IGNORECASE)
_SCP_ADDRESS = re.compile(r"([^/\\]{2,}?):(?!//)(.*)")
_REMOTE_SECTION = re.compile(r'\[\s*remote\s+"([^"]*)"\s*\]', re.IGNORECASE)
_URL_SETTING = re.compile(r'url\s*=\s*(?:"([^"]*)"|([^#;]*))', re.IGNORECASE)
_AGENT_WORKTREES = "/.claude/worktrees/"
_LONGEST = 4000
_LOCAL_CLONE_HOPS = 4


class _Repository(NamedTuple):
    root: Path
    common_dir: Path
    """Where the repository's own data is, which its worktrees share."""


def identify(folder: str | Path, remote: str | None = None) -> ProjectIdentity:
    """Identify the project of a folder, which may be gone or from another machine.

    A `Path` is a place on this machine. A string is as a transcript recorded it, so a relative
    one is not looked up. A recorded `remote` outranks the one that the folder has today.
    """
    place = _place(folder)
    repository = _enclosing_repository(place) if isinstance(place, Path) else None
    address = _normalise_remote(remote) if remote else None
    common_dirs: list[Path] = []
    if repository:
        place = repository.root
        common_dirs, origin = _lineage(repository)
        address = address or origin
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
        name=(name or "root")[:_LONGEST], keys=tuple(key[:_LONGEST] for key in keys)
    )


def identify_elsewhere(root: str, remote: str | None) -> ProjectIdentity:
    """Identify a project by what another machine says of it, reading nothing on this one."""
    place = PurePosixPath(root[:_LONGEST].partition(_AGENT_WORKTREES)[0])
    address = _normalise_remote(remote) if remote else None
    keys = [f"remote:{address}"] if address else []
    name = address.rpartition("/")[2] if address else place.name
    return ProjectIdentity(name=name.strip() or "root", keys=(*keys, f"path:{place}"))


def _place(folder: str | Path) -> PurePath:
    """A `Path` if the folder can be looked for on this machine, and otherwise a pure one."""
    text = str(folder)[:_LONGEST]
    if isinstance(folder, Path) or Path(text).is_absolute():
        try:
            return Path(os.path.realpath(text))
        except (OSError, ValueError):
            return PurePosixPath(text)
    if _WINDOWS_PATH.match(text):
        return PureWindowsPath(text[0].upper() + text[1:])
    return PurePosixPath(text)


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace").strip() if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def _follow(base: Path, pointer: str) -> Path:
    return Path(os.path.realpath(base / pointer.replace("\0", "")))


def _repository_at(root: Path) -> _Repository | None:
    git_dir = root / ".git"
    if (link := _read(git_dir)).startswith("gitdir:"):
        git_dir = _follow(root, link.removeprefix("gitdir:").strip())
    elif not _read(git_dir / "HEAD"):
        return None
    return _Repository(root, _follow(git_dir, _read(git_dir / "commondir")))


def _enclosing_repository(folder: Path) -> _Repository | None:
    return next(filter(None, map(_repository_at, (folder, *folder.parents))), None)


def _lineage(repository: _Repository) -> tuple[list[Path], str | None]:
    """Follow local clones to their source. Gives the common dirs, source first, and its remote."""
    common_dirs = [repository.common_dir]
    for _ in range(_LOCAL_CLONE_HOPS):
        url = _remote_url(repository.common_dir)
        if not url:
            break
        if address := _normalise_remote(url):
            return common_dirs, address
        source = _follow(repository.root, url.removeprefix("file://"))
        repository = _repository_at(source) or _Repository(source, source)  # Bare, or gone.
        if repository.common_dir in common_dirs:
            break
        common_dirs.insert(0, repository.common_dir)
    return common_dirs, None


def _remote_url(common_dir: Path) -> str | None:
    """The URL of `origin`, or else of the first remote."""
    urls: dict[str, str] = {}
    section = None
    for line in map(str.strip, _read(common_dir / "config").splitlines()):
        if line.startswith("["):
            section = _REMOTE_SECTION.match(line)
        elif section and (setting := _URL_SETTING.match(line)):
            urls.setdefault(section[1], (setting[1] or setting[2] or "").strip())
    return urls.get("origin") or next(iter(urls.values()), None)


def _normalise_remote(url: str) -> str | None:
    """`host/path`, the same for every protocol, port and login. None for a local path."""
    url = url.strip()[:_LONGEST]
    # The login goes first, since a password may hold any of the marks that divide a URL.
    scheme, separator, rest = url.rpartition("://")
    if separator or not url.startswith(("/", ".")):
        url = scheme + separator + rest.rpartition("@")[2]
    parts = _URL.fullmatch(url) or _SCP_ADDRESS.fullmatch(url)
    if not parts:
        return None
    host = re.sub(r":\d*$", "", parts[1])
    path = re.split(r"[?#]", parts[2])[0].strip("/").removesuffix(".git")
    return f"{host}/{path}".lower() if host and path else None
