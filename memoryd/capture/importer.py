"""Importing transcripts: finding the files, and sending their turns in batches."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from memoryd.capture.transcripts import Unreadable, read_transcript
from memoryd.schemas.errors import InvalidInputError, LimitError, NotFoundError
from memoryd.schemas.replies import TurnsAdded
from memoryd.schemas.requests import AddTurns, NewTurn
from memoryd.schemas.settings import MIB, Limits

_BATCH_TURNS = 500
_BATCH_BYTES = 2 * MIB
_ENVELOPE_BYTES = 64
_CANDIDATES = ("*.jsonl", "*.ndjson", "*.json", "opencode*.db")
_SUFFIXES = {Path(pattern).suffix for pattern in _CANDIDATES}
_NO_TRANSCRIPTS = {".git", "node_modules", "tool-results"}
_FAULTS_PER_FILE = 100


class ImportReport(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    files: int = 0
    stored: int = 0
    known: int = 0
    excluded: int = 0
    """Turns of a project in the setting `capture.exclude`."""
    skipped_files: list[str] = []
    """Files that hold no conversation, such as sidecars and warm-ups."""
    unreadable: list[Unreadable] = []
    memories: int = 0
    """Stored from files that hold memories. Those already known count among `known`."""
    warnings: list[str] = []


@dataclass
class _Batch:
    turns: list[NewTurn] = field(default_factory=list)
    size: int = 0
    finished: list[Path] = field(default_factory=list)
    """Files of which nothing is left to send after this batch."""


def find_files(paths: Sequence[Path], also: Sequence[str] = ()) -> list[Path]:
    """The files named, and those under the folders named that may be transcripts, once each.

    In folders, files with the names in `also` are taken too.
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
    return any(map(Path(file.name.lower()).match, _CANDIDATES))


def _walk(root: Path, also: Sequence[str]) -> Iterator[Path]:
    # A folder that can't be listed is kept as if it were a file, to be reported as unreadable.
    closed: list[OSError] = []
    for parent, folders, names in os.walk(root, onerror=closed.append):
        if Path(parent).name == "storage" and {"session", "message"} <= set(folders):
            folders[:] = ["session"]  # OpenCode's messages and parts are read with their session.
        folders[:] = sorted(set(folders) - _NO_TRANSCRIPTS)
        for name in sorted(names):
            if name in also or may_be_transcript(Path(name)):
                yield Path(parent, name)
    yield from (Path(error.filename) for error in closed)


async def import_files(
    files: Sequence[Path],
    send: Callable[[AddTurns], Awaitable[TurnsAdded]],
    *,
    limits: Limits,
    project: str | None = None,
    dry_run: bool = False,
    on_progress: Callable[[Path], None] | None = None,
) -> ImportReport:
    """Send the files' turns in order. `on_progress` hears of a file once all of it is in."""
    report = ImportReport(files=len(files))
    batches = _batches(files, report, limits, project)
    loop = asyncio.get_running_loop()

    def read_next() -> _Batch | None:
        return next(batches, None)

    upcoming = loop.run_in_executor(None, read_next)
    try:
        while batch := await upcoming:
            upcoming = loop.run_in_executor(None, read_next)
            if batch.turns:
                added = await send(AddTurns(turns=batch.turns, dry_run=dry_run))
                report.stored += added.stored
                report.known += added.skipped
                report.excluded += added.excluded
            if on_progress:
                for file in batch.finished:
                    on_progress(file)
    finally:
        upcoming.cancel()
    return report


def _batches(
    files: Sequence[Path], report: ImportReport, limits: Limits, project: str | None
) -> Iterator[_Batch]:
    room = limits.request_bytes - _ENVELOPE_BYTES
    batch = _Batch()
    for file in files:
        for turn in _turns(file, read_transcript(file, limits=limits, project=project), report):
            size = len(turn.model_dump_json().encode()) + 1
            if size > room:
                error = LimitError(f"turn {turn.source_id}", "request_bytes", limits.request_bytes)
                report.unreadable.append(Unreadable(file=str(file), reason=str(error)))
                continue
            if len(batch.turns) == _BATCH_TURNS or batch.size + size > min(_BATCH_BYTES, room):
                yield batch
                batch = _Batch()
            batch.turns.append(turn)
            batch.size += size
        batch.finished.append(file)
    yield batch


def _turns(
    file: Path, items: Iterable[NewTurn | Unreadable], report: ImportReport
) -> Iterator[NewTurn]:
    """A file's turns. What is not a turn goes in the report."""
    turns = faults = 0
    earlier = len(report.unreadable)
    for item in items:
        if isinstance(item, NewTurn):
            turns += 1
            yield item
        elif (faults := faults + 1) <= _FAULTS_PER_FILE:
            report.unreadable.append(item)
    if not turns and faults > 1 and file.suffix.lower() not in _SUFFIXES:
        reason = "not a transcript in a known format"
        report.unreadable[earlier:] = [Unreadable(file=str(file.absolute()), reason=reason)]
    elif faults > _FAULTS_PER_FILE:
        reason = f"{faults - _FAULTS_PER_FILE:,} more lines are unreadable"
        report.unreadable.append(Unreadable(file=str(file.absolute()), reason=reason))
    if not turns and not faults:
        report.skipped_files.append(os.fsencode(file.absolute()).decode("utf-8", "replace"))
