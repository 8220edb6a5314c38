"""Live capture: following the transcript folders of connected agents.

A file event only hurries things along. Every so often the folders are scanned for files that
changed after a saved mark, so nothing is missed while the daemon is down or an event is lost.
"""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Protocol

import structlog
from cachetools import LRUCache

from memoryd.capture import finding
from memoryd.capture.formats import notes
from memoryd.capture.importer import ImportReport, ServiceCall, retire_the_rest, send_memories
from memoryd.capture.transcripts import Tail, Unreadable, grows_by_lines
from memoryd.config.home import Home, write_private
from memoryd.config.settings import load_settings
from memoryd.cpu import Cpu
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, MemorydError, StoreError
from memoryd.schemas.requests import AddTurns, NewTurn, Remember
from memoryd.schemas.settings import MIB, Settings

MOST_TAILS = 256
BATCH_TURNS = 500
BATCH_CHARACTERS = 2 * MIB
SCAN_SECONDS = 60
# The watching thread wakes at each step, even if nothing has changed.
STEP_MILLISECONDS = 2000
# A file that is rewritten whole may hold half a reply, so it is read only once it is quiet.
QUIET_SECONDS = 10
TIMESTAMP_SLACK_SECONDS = 2

log = structlog.get_logger()


class Resources(Protocol):
    settings: Settings
    cpu: Cpu


class Watcher:
    def __init__(
        self,
        home: Home,
        resources: Resources,
        call: ServiceCall,
        report: Callable[[str, Exception], None],
    ) -> None:
        """`report` is told of a folder or file that fails while the others go on."""
        self._home, self._resources, self._call, self._report = home, resources, call, report
        self._unknown_homes: set[str] = set()
        self._marks_file = home.folder / "following.json"
        self._config_changed_at = finding.changed_at(home.config_file)
        self._tails: LRUCache[Path, Tail] = LRUCache(MOST_TAILS)
        self._read_at: LRUCache[Path, float] = LRUCache(MOST_TAILS)
        self._marks = self._load_marks()
        self._postponed = False
        self._reading, self._scanning = asyncio.Lock(), asyncio.Lock()

    async def run(self) -> None:
        while True:
            await self._watch()

    async def follow(self, path: Path) -> None:
        """Take in what is new in one transcript."""
        async with self._reading:
            wanted = finding.may_be_transcript(path) or str(path) in self._marks
            if not (wanted and await asyncio.to_thread(path.is_file)):
                return
            # If this fails, the tail is not put back, and the next reading starts from the top.
            tail = self._tails.pop(path, None) or Tail(
                path, self._resources.settings.limits, self._followed_since(path)
            )
            started, changed_at, items = time.time(), finding.changed_at(path), tail.read()
            try:
                while turns := await self._resources.cpu.run(lambda: _next_batch(items)):
                    await self._call(operations.ADD_TURNS, AddTurns(turns=turns))
            except OSError as error:
                log.warning("transcript unreadable", file=str(path), error=error.strerror)
                return
            self._tails[path] = tail
            # Within one tick of the clock a file can change again and keep its time, and a
            # database shows a commit only some while after writing it. So a fresh file is not done.
            if abs(started - changed_at) > TIMESTAMP_SLACK_SECONDS:
                self._read_at[path] = changed_at

    async def _read_note(self, path: Path) -> None:
        """Take in one of Claude Code's notes. What is already stored of it is recognised."""
        settings, report = self._resources.settings, ImportReport()
        memories = await self._resources.cpu.run(lambda: _memories_in(path, settings))
        await send_memories(path, memories, self._call, report, dry_run=False)
        await retire_the_rest(path, memories, self._call)
        for fault in report.unreadable:
            _log_unreadable(fault)

    def _followed_since(self, path: Path) -> float:
        marks = [at for folder, at in self._marks.items() if path.is_relative_to(folder)]
        return min(marks, default=time.time() - TIMESTAMP_SLACK_SECONDS)

    async def catch_up(self, *, wait_for_quiet: bool = False) -> bool:
        """Take in all that changed since the last scan. False if a busy file was postponed."""
        async with self._scanning:
            folders, marks = self._folders(), self._load_marks()
            # A new folder's history is left to `import`: it is followed from when it was named.
            named_at = (self._config_changed_at or time.time()) - TIMESTAMP_SLACK_SECONDS
            updated, self._postponed = {}, False
            self._marks = {str(folder): marks.get(str(folder), named_at) for folder in folders}
            for folder, mark in self._marks.items():
                updated[folder] = await self._scan(Path(folder), mark, wait_for_quiet)
            if updated != marks:
                await asyncio.to_thread(write_private, self._marks_file, json.dumps(updated))
            return not self._postponed

    async def _scan(self, folder: Path, mark: float, wait_for_quiet: bool) -> float:
        """Read the files that changed since the time `mark`, and return the next mark."""
        started = time.time()
        changed = await asyncio.to_thread(_changed_since, folder, min(mark, started))
        next_mark = max(min(mark, started), started - TIMESTAMP_SLACK_SECONDS) if changed else mark
        for path, changed_at in changed.items():
            if wait_for_quiet and _is_rewritten(path) and changed_at > started - QUIET_SECONDS:
                next_mark, self._postponed = min(next_mark, changed_at), True
            elif self._read_at.get(path) != changed_at:
                await self._follow_or_report(path)
        return next_mark

    async def _watch(self) -> None:
        """Capture changes until the list of folders changes, or the watch must be renewed."""
        folders, scan_at = self._present_folders(), 0.0
        async with aclosing(
            _changes(folders, self._resources.settings.workers.poll_seconds)
        ) as ticks:
            async for paths in ticks:
                if self._present_folders() != folders:
                    return
                if any(map(_is_rewritten, paths)):
                    scan_at = min(scan_at, time.monotonic() + QUIET_SECONDS + 1)
                if time.monotonic() > scan_at:
                    settled = await self.catch_up(wait_for_quiet=True)
                    scan_at = time.monotonic() + (SCAN_SECONDS if settled else QUIET_SECONDS)
                for path in filter(grows_by_lines, paths):
                    await self._follow_or_report(path)
                # A database is looked at on every tick, as no event tells when a commit shows.
                for path in _databases(folders):
                    if self._read_at.get(path) != finding.changed_at(path):
                        await self._follow_or_report(path)

    async def _follow_or_report(self, path: Path) -> None:
        try:
            await (self._read_note(path) if notes.is_note(path) else self.follow(path))
        except StoreError:  # No fault of the file: the scan must not move its mark past it.
            raise
        except Exception as error:
            self._report("live capture", error)

    def _present_folders(self) -> list[Path]:
        return [folder for folder in self._folders() if folder.exists()]

    def _folders(self) -> list[Path]:
        """`connect` edits the settings while the daemon runs, so this section is read again."""
        if (changed_at := finding.changed_at(self._home.config_file)) != self._config_changed_at:
            self._config_changed_at = changed_at
            try:
                capture = load_settings(self._home).capture
                self._resources.settings = self._resources.settings.model_copy(
                    update={"capture": capture}
                )
            except MemorydError as error:
                log.warning("settings not reloaded", error=str(error))
        folders = list(map(os.path.expanduser, self._resources.settings.capture.folders))
        unknown = {folder for folder in folders if folder.startswith("~")}
        for folder in unknown - self._unknown_homes:
            problem = InvalidInputError("capture.folders names a user who has no home folder")
            self._report(f"live capture of {folder}", problem)
        self._unknown_homes = unknown
        return [Path(folder) for folder in folders if folder not in unknown]

    def _load_marks(self) -> dict[str, float]:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            return {k: float(at) for k, at in json.loads(self._marks_file.read_bytes()).items()}
        return {}


async def _changes(folders: list[Path], poll_seconds: float) -> AsyncGenerator[list[Path], None]:
    """The files that changed, or none each time that `poll_seconds` pass."""
    if folders:
        from watchfiles import awatch

        try:
            async for changes in awatch(
                *folders,
                watch_filter=None,
                debounce=500,
                step=min(int(1000 * poll_seconds) + 1, STEP_MILLISECONDS),
                rust_timeout=max(int(1000 * poll_seconds), 1),
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                yield sorted({Path(path) for _, path in changes})
        except ExceptionGroup:
            # watchfiles gives up at a name that is not UTF-8. A new watch begins with a scan.
            log.info("watch renewed")
            await asyncio.sleep(min(poll_seconds, 1))
            return
        except (OSError, RuntimeError) as error:  # The system has no watches to spare.
            log.warning("folders are scanned, not watched", error=str(error))
    while True:
        yield []
        await asyncio.sleep(poll_seconds)


def _databases(places: list[Path]) -> list[Path]:
    """A place is a folder, or a database that a variable has moved out of the usual one."""
    return [
        file
        for place in places
        for file in (place.glob(finding.DATABASES) if place.is_dir() else [place])
    ]


def _is_rewritten(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".md")


def _next_batch(items: Iterator[NewTurn | Unreadable]) -> list[NewTurn]:
    turns, size = [], 0
    for item in items:
        if isinstance(item, Unreadable):
            _log_unreadable(item)
            continue
        turns.append(item)
        size += len(item.text)
        if len(turns) == BATCH_TURNS or size >= BATCH_CHARACTERS:
            break
    return turns


def _memories_in(note: Path, settings: Settings) -> list[Remember]:
    from memoryd.capture.memory_files import read_markdown  # Loads a parser, which is slow.

    exclude, memories = settings.capture.exclude, []
    for item in read_markdown(note, settings.limits, None, named=False, exclude=exclude):
        if isinstance(item, Remember):
            memories.append(item)
        elif isinstance(item, Unreadable):
            _log_unreadable(item)
        else:
            log.warning("note not read whole", error=item)
    return memories


def _log_unreadable(fault: Unreadable) -> None:
    log.warning("transcript unreadable", file=fault.file, line=fault.line, error=fault.reason)


def _changed_since(folder: Path, mark: float) -> dict[Path, float]:
    files = finding.find_files([folder], notes.PATTERNS) if folder.exists() else []
    return {file: at for file in files if (at := finding.changed_at(file)) >= mark}
