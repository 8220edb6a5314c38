"""The folders of VS Code and of Cursor, which is built on it: where they are, and what is whose."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from memoryd.capture.formats.values import mapping, mappings, string
from memoryd.text import jsonc

WORKSPACES = "workspaceStorage"
# Each has a folder for every project or session, of which one entry holds the conversations.
_CLUTTER = re.compile(
    r"/\.cursor/projects/[^/]+/(?!agent-transcripts(?:/|$))"
    r"|/session-state/[0-9a-f-]{36}/(?!events\.jsonl$)"
    rf"|/{WORKSPACES}/[^/]+/(?!chatSessions(?:/|$))"
)
_URI = re.compile(r"[\w+.-]+://[^/]*(/.*)", re.DOTALL)


def user_folder(editor: str, env: Mapping[str, str]) -> Path | None:
    """Where the editor keeps its user's data. Only `env` says where home is."""
    home = env.get("HOME")
    if sys.platform == "darwin":
        folder = home and f"{home}/Library/Application Support"
    else:
        folder = env.get("XDG_CONFIG_HOME") or (home and f"{home}/.config")
    return Path(folder, editor, "User") if folder else None


def is_clutter(path: Path) -> bool:
    """Whether an editor or one of its extensions keeps this beside the conversations."""
    if not _CLUTTER.search(path.as_posix()):
        return False
    # In a remote window the chats stay on the user's machine, and these are all that there is.
    if path.match(f"{WORKSPACES}/*/*/transcripts/*.jsonl"):
        return (path.parents[2] / "workspace.json").exists()
    return True


def project_folder(workspace: Path) -> str:
    """The folder that an entry of `workspaceStorage` stands for, or the first of several."""
    described = _settings(workspace / "workspace.json")
    if not (file := path_of(described.get("workspace"))):
        return path_of(described.get("folder"))
    first = next(iter(mappings(_settings(Path(file)).get("folders"))), {})
    return path_of(first.get("uri")) or str(PurePosixPath(file).parent / string(first.get("path")))


def path_of(uri: object) -> str:
    """The path in a URI, which an editor saves as a string or in parts."""
    whole = _URI.fullmatch(string(uri))
    path = unquote(whole[1]) if whole else string(mapping(uri).get("path"))
    return path[1:] if re.match(r"/[A-Za-z]:", path) else path


def _settings(file: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, RecursionError):
        if file.is_file():
            return mapping(jsonc.load(file.read_text("utf-8-sig")))
    return {}
