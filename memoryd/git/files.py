"""Finding a folder's repository and its remote, from git's own files."""

import os
import re

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]*://([^/]*)/(.*)", re.IGNORECASE)
_SCP_ADDRESS = re.compile(r"([^/\\]{2,}?):(?!//)(.*)")
_REMOTE_SECTION = re.compile(r'\[\s*remote\s+"([^"]*)"\s*\]', re.IGNORECASE)
_URL_SETTING = re.compile(r'url\s*=\s*(?:"([^"]*)"|([^#;]*))', re.IGNORECASE)
_MAX_URL_LENGTH = 4000
_MAX_LOCAL_CLONES = 4


def find_root(folder: str) -> str | None:
    """The top of the working tree that holds `folder`, which is an absolute path."""
    while not common_dir(folder):
        if folder == (parent := os.path.dirname(folder)):
            return None
        folder = parent
    return folder


def find_origin(root: str) -> tuple[list[str], str | None]:
    """Follow a repository through any local clones to its source.

    Returns the git directories on the way, source first, and the remote's URL without its login.
    """
    git_dirs = [common_dir(root) or root]
    for _ in range(_MAX_LOCAL_CLONES):
        if not (url := _remote_url(git_dirs[0])):
            break
        if normalise_remote(url):
            return git_dirs, _without_login(url)
        root = _resolve(root, url.removeprefix("file://"))
        git_dir = common_dir(root) or root  # The source may be bare, or gone.
        if git_dir in git_dirs:
            break
        git_dirs.insert(0, git_dir)
    return git_dirs, None


def find_holder(root: str) -> str | None:
    """The top of the repository that has this one as a submodule."""
    holder = find_root(os.path.dirname(root)) if root != "/" else None
    if holder is None:
        return None
    path = re.escape(os.path.relpath(root, holder))
    listed = re.compile(rf'^[ \t]*path *= *"?{path}"?[ \t]*$', re.MULTILINE)
    return holder if listed.search(_read(f"{holder}/.gitmodules")) else None


def normalise_remote(url: str) -> str | None:
    """`host/path`, the same for every protocol, port and login. None for a local path."""
    # The login is removed first, since a password may contain `/`, `:` or `#`.
    url = _without_login(url)
    parts = _URL.fullmatch(url) or _SCP_ADDRESS.fullmatch(url)
    if not parts:
        return None
    host = re.sub(r":\d*$", "", parts[1])
    path = re.split(r"[?#]", parts[2])[0].strip("/").removesuffix(".git")
    return f"{host}/{path}".lower() if host and path else None


def _without_login(url: str) -> str:
    url = url.strip()[:_MAX_URL_LENGTH]
    scheme, separator, rest = url.rpartition("://")
    is_path = not separator and url.startswith(("/", "."))
    return url if is_path else scheme + separator + rest.rpartition("@")[2]


def common_dir(root: str) -> str | None:
    """The git directory that all worktrees share. None if `root` is not a working tree's top."""
    git_dir = os.path.join(root, ".git")
    if (link := _read(git_dir)).startswith("gitdir:"):
        git_dir = _resolve(root, link.removeprefix("gitdir:").strip())
    elif not _read(f"{git_dir}/HEAD"):
        return None
    return _resolve(git_dir, _read(f"{git_dir}/commondir"))


def _remote_url(git_dir: str) -> str | None:
    """The URL of `origin`, or else of the first remote."""
    urls: dict[str, str] = {}
    section = None
    for line in map(str.strip, _read(f"{git_dir}/config").splitlines()):
        if line.startswith("["):
            section = _REMOTE_SECTION.match(line)
        elif section and (setting := _URL_SETTING.match(line)):
            urls.setdefault(section[1], (setting[1] or setting[2] or "").strip())
    return urls.get("origin") or next(iter(urls.values()), None)


def _resolve(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path.replace("\0", "")))


def _read(path: str) -> str:
    if not os.path.isfile(path):  # Opening a pipe would block.
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
