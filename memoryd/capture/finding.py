"""Finding the files to import, and the order in which to import them."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from memoryd.capture.formats import cursor, editors
from memoryd.capture.transcripts import (
    COMPRESSED,
    grows_by_lines,
    is_written_history,
    read_transcript,
)
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits

DATABASES = "opencode*.db"
CANDIDATES = ("*.jsonl", "*.ndjson", "*.json", "*.jsonl.zst", DATABASES)
_NO_TRANSCRIPTS = {".git", "node_modules", "tool-results", "tool-output", "tool-outputs"}


class _Kin(NamedTuple):
    """What the files of one family share. A file that is not looked into is a project to itself."""

    project: Hashable
    agent: str | None = None
    opening: int = 0


def find_files(paths: Sequence[Path], also: Sequence[str] = ()) -> list[Path]:
    """The files named, and those under the folders named that may be transcripts, once each.

    In folders, files that match a pattern in `also` are taken too.
    """
    found: dict[str, Path] = {}
    for path in paths:
        try:
            files = list(_walk(path, also)) if path.is_dir() else [path]
            path.stat()
        except FileNotFoundError:
            raise NotFoundError(f"{path}: no such file or folder") from None
        except OSError as error:
            raise InvalidInputError(f"{error.filename}: {error.strerror}") from None
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def may_be_transcript(file: Path) -> bool:
    if editors.is_clutter(file):
        return False
    if file.match(f"Cursor/User/{cursor.DATABASE}"):
        return True
    return any(map(Path(file.name.lower()).match, CANDIDATES)) or is_written_history(file)


def changed_at(file: Path) -> float:
    """When the file, or a database's write-ahead log, last changed. 0 if it is missing."""
    times = [0.0]
    with suppress(OSError):
        times.append(file.stat().st_mtime)
        # A reader, this one included, may leave an empty log behind.
        if not grows_by_lines(file) and (log := Path(f"{file}-wal").stat()).st_size:
            times.append(log.st_mtime)
    return max(times)


def newest_first(files: Sequence[Path], limits: Limits) -> list[Path]:
    """The project that was worked on last goes first, and in each project the newest file.

    Files that open alike, as a fork and its parent do, or that hold one session, stay together
    and go oldest first. Shared history is then stored where it began, and a session in order.
    """
    families: dict[_Kin, list[tuple[float, float, Path]]] = defaultdict(list)
    openings: dict[Hashable, _Kin] = {}
    for file in files:
        kin = _Kin(file)
        if first := _first_turn(file, limits):
            opening = _Kin(first.project, first.agent, hash(first.text))
            kin = openings.setdefault((first.agent, first.session), opening)
        began = first.at.timestamp() if first and first.at else 0
        families[kin].append((began, changed_at(file), file))
    projects: dict[Hashable, list[Path]] = defaultdict(list)
    for kin in sorted(families, key=lambda kin: -max(entry[1] for entry in families[kin])):
        projects[kin.project] += [file for *_, file in sorted(families[kin])]
    # SpecStory's copy of a session says less of each call than the agent's own file.
    return sorted(chain.from_iterable(projects.values()), key=is_written_history)


def _first_turn(file: Path, limits: Limits) -> NewTurn | None:
    """Only JSON lines are looked into, since a document would have to be parsed whole."""
    if not grows_by_lines(file) and file.suffix.lower() != COMPRESSED:
        return None
    items = read_transcript(file, limits=limits)
    return next((item for item in items if isinstance(item, NewTurn)), None)


def _walk(root: Path, also: Sequence[str]) -> Iterator[Path]:
    # A folder that can't be listed is kept as if it were a file, to be reported as unreadable.
    closed: list[OSError] = []
    real_root = Path(os.path.realpath(root))
    seen = {str(real_root), *map(str, real_root.parents)}  # A link upwards would take in the disk.
    for parent, folders, names in os.walk(root, onerror=closed.append, followlinks=True):
        if Path(parent).name == "storage" and {"session", "message"} <= set(folders):
            folders[:] = ["session"]  # OpenCode's messages and parts are read with their session.
        wanted = sorted(set(folders) - _NO_TRANSCRIPTS)
        folders.clear()
        for name in wanted:
            folder = Path(parent, name)
            if not editors.is_clutter(folder) and (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                folders.append(name)
        for file in (Path(parent, name) for name in sorted(names)):
            if may_be_transcript(file) or any(map(file.absolute().match, also)):
                yield file
    yield from (Path(error.filename) for error in closed)
