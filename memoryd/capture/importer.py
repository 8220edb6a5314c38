"""Importing: finding the files, and sending their turns and memories in batches."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel
from pydantic_core import to_json

from memoryd.capture.finding import CANDIDATES, newest_first
from memoryd.capture.transcripts import PassedOver, Unreadable, read_transcript
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.replies import MemoryView, TurnsAdded
from memoryd.schemas.requests import AddMemories, AddTurns, FileHolds, NewTurn, Remember
from memoryd.schemas.settings import MIB, Limits

_BATCH_TURNS = 500
_BATCH_MEMORIES = 40
_BATCH_BYTES = 2 * MIB
_ENVELOPE_BYTES = 64
_SUFFIXES = {Path(pattern).suffix for pattern in CANDIDATES}
_FAULTS_PER_FILE = 100


class ServiceCall(Protocol):
    """Calls the service, in the daemon or in this process."""

    async def __call__(
        self, operation: Operation[RequestT, ReplyT], request: RequestT
    ) -> ReplyT: ...


class ImportReport(BaseModel):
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
    retired: int = 0
    """Memories that their rules file no longer holds."""
    forgotten: int = 0
    """Turns and memories here that a merged export's store had forgotten."""
    warnings: list[str] = []


@dataclass
class _Batch:
    turns: list[NewTurn] = field(default_factory=list)
    size: int = 0
    finished: list[Path] = field(default_factory=list)
    """Files whose last turn is in this batch or an earlier one."""


async def import_all(
    files: Sequence[Path],
    call: ServiceCall,
    *,
    named: Sequence[Path],
    stored_memories: Callable[[], Awaitable[list[MemoryView]]],
    limits: Limits,
    exclude: Sequence[str] = (),
    project: str | None,
    dry_run: bool,
    on_progress: Callable[[Path], None],
) -> ImportReport:
    """Import the transcripts among `files`, newest first, then the files of memories.

    `named` holds the paths that the user gave. An export can set rules for every project, so one
    that was only found in a folder is refused.
    """
    from memoryd.capture import memory_files  # The watcher has no use for these readers.

    stores = [file for file in files if memory_files.is_store_export(file)]
    notes = [file for file in files if file not in stores and memory_files.holds_memories(file)]
    transcripts = [file for file in files if file not in stores and file not in notes]
    report = await import_files(
        await asyncio.to_thread(newest_first, transcripts, limits),
        partial(call, operations.ADD_TURNS),
        limits=limits,
        project=project,
        dry_run=dry_run,
        on_progress=on_progress,
    )
    # Importing a store's own Markdown export must add nothing to it.
    exports = {file for file in notes if memory_files.is_markdown_export(file, limits)}
    stored = {_memory_key(memory) for memory in await stored_memories()} if exports else set()
    for file in notes:
        items = memory_files.read_memories(
            file, limits, project, named=file in named, exclude=exclude
        )
        memories, remarks = [], len(report.warnings) + len(report.unreadable)
        for item in await asyncio.to_thread(list[Remember | Unreadable | str], items):
            if isinstance(item, str):
                report.warnings.append(item)
            elif isinstance(item, Unreadable):
                report.unreadable.append(item)
            elif file in exports and _memory_key(item) in stored:
                report.known += 1
            else:
                memories.append(item)
        await send_memories(file, memories, call, report, dry_run)
        read_whole = remarks == len(report.warnings) + len(report.unreadable)
        if read_whole and memory_files.is_markdown(file) and not (dry_run or file in exports):
            report.retired += await retire_the_rest(file, memories, call)
            if block := await asyncio.to_thread(memory_files.read_block, file, limits, project):
                followed = await call(operations.FOLLOW_RULES, block)
                report.memories += followed.added
                report.retired += followed.retired
        report.files += 1
        on_progress(file)
    for file in stores:
        report.unreadable.append(Unreadable(file=str(file), reason=memory_files.NOT_NAMED))
        on_progress(file)
    return report


def _memory_key(memory: Remember | MemoryView) -> tuple[str | None, ...]:
    project = memory.project if isinstance(memory.project, str) else memory.project.name
    return project, memory.type, memory.reflection_kind, memory.text


async def send_memories(
    file: Path, memories: list[Remember], call: ServiceCall, report: ImportReport, dry_run: bool
) -> None:
    """Store a file's memories, and add the counts and the refusals to `report`."""
    batches = [
        memories[start : start + _BATCH_MEMORIES]
        for start in range(0, len(memories), _BATCH_MEMORIES)
    ]
    while batches:
        batch = batches.pop(0)
        try:
            added = await call(
                operations.ADD_MEMORIES, AddMemories(memories=batch, dry_run=dry_run)
            )
        except (InvalidInputError, LimitError) as error:
            if len(batch) > 1:  # One at a time, so that the rest go in.
                batches[:0] = [[memory] for memory in batch]
            else:
                report.unreadable.append(Unreadable(file=str(file), reason=str(error)))
        else:
            report.memories += added.stored
            report.known += added.skipped


async def retire_the_rest(file: Path, memories: list[Remember], call: ServiceCall) -> int:
    """Retire what an edited file held before, and holds no longer. Returns how many."""
    if not memories:  # It may be half written, and does not say whose it is.
        return 0
    path = os.fsencode(await asyncio.to_thread(file.resolve)).decode("utf-8", "replace")[-1000:]
    source_ids = [memory.source_id for memory in memories if memory.source_id]
    holds = FileHolds(project=memories[0].project, file=path, source_ids=source_ids)
    return (await call(operations.FILE_HOLDS, holds)).retired


async def import_files(
    files: Sequence[Path],
    send: Callable[[AddTurns], Awaitable[TurnsAdded]],
    *,
    limits: Limits,
    project: str | None = None,
    dry_run: bool = False,
    on_progress: Callable[[Path], None] | None = None,
) -> ImportReport:
    """Send the transcripts' turns in order, calling `on_progress` as each file is done."""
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
        for turn in _turns(
            file, read_transcript(file, limits=limits, project=project, tell_loss=True), report
        ):
            size = len(to_json(turn)) + 1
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
        elif isinstance(item, PassedOver):
            report.warnings.append(f"{item.file}: {item.reason}")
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
