"""Importing files that hold memories rather than conversations."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Container, Iterator
from pathlib import Path

from pydantic import ValidationError

from memoryd.capture.formats import lancedb
from memoryd.capture.importer import ImportReport
from memoryd.capture.markdown_files import is_markdown, read_markdown
from memoryd.capture.records import read_records
from memoryd.capture.transcripts import Unreadable, is_sidecar
from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.schemas.replies import MemoriesAdded
from memoryd.schemas.requests import AddMemories, Remember
from memoryd.schemas.settings import KIB, Limits

BATCH = 100
_HEAD_BYTES = 4 * KIB
_EXPORT_HEADER = re.compile(r'\s*\{\s*"kind":\s*"header",\s*"memoryd_export"')

Send = Callable[[AddMemories], Awaitable[MemoriesAdded]]
Said = tuple[str, str | None, str | None, str]
"""A memory's project name, type, reflection kind and text."""


def holds_memories(file: Path) -> bool:
    if is_markdown(file):
        return True
    head = _head(file)
    return '"exportedAt"' in head and '"memories"' in head


def is_store_export(file: Path) -> bool:
    return not is_markdown(file) and bool(_EXPORT_HEADER.match(_head(file)))


def _head(file: Path) -> str:
    if is_sidecar(file) or not file.is_file():
        return ""
    try:
        with file.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError:
        return ""  # The transcript reader reports it.
    return head.decode(json.detect_encoding(head), "ignore")


async def import_memory_file(
    file: Path,
    send: Send,
    report: ImportReport,
    limits: Limits,
    project: str | None,
    *,
    dry_run: bool,
    named: bool = True,
    held: Container[Said] = (),
) -> None:
    """`held` is what the store has, so that its own export adds nothing to it."""
    report.files += 1
    items = (
        read_markdown(file, limits, project, named=named)
        if is_markdown(file)
        else _read_export(file, report, limits, project)
    )
    memories: list[Remember] = []
    for item in await asyncio.to_thread(lambda: list(items)):
        if isinstance(item, Unreadable):
            report.unreadable.append(item)
        elif _said(item) in held:
            report.known += 1
        else:
            memories.append(item)
    batches = [memories[start : start + BATCH] for start in range(0, len(memories), BATCH)]
    while batches:
        batch = batches.pop(0)
        try:
            added = await send(AddMemories(memories=batch, dry_run=dry_run))
        except (InvalidInputError, LimitError) as error:
            if len(batch) > 1:  # One at a time, so that the rest go in.
                batches[:0] = [[memory] for memory in batch]
            else:
                report.unreadable.append(Unreadable(file=str(file), reason=str(error)))
        else:
            report.memories += added.stored
            report.known += added.skipped


def _said(memory: Remember) -> Said:
    project = memory.project if isinstance(memory.project, str) else memory.project.name
    return project, memory.type, memory.reflection_kind, memory.text


def _read_export(
    file: Path, report: ImportReport, limits: Limits, project: str | None
) -> Iterator[Remember]:
    def fault(reason: str) -> None:
        report.unreadable.append(Unreadable(file=str(file), reason=reason))

    document = next((record.value for record in read_records(file, limits)), None)
    if not isinstance(document, dict) or not lancedb.is_export(document):
        fault(str(document) if isinstance(document, Exception) else "not a whole export")
        return
    rows = document["memories"]
    if len(rows) == lancedb.EXPORT_CAP:
        report.warnings.append(
            f"{file} has exactly {len(rows):,} rows, where its exporter stops without saying so."
            " Some memories may be missing from it."
        )
    finished = lancedb.finished_lines(rows, project)
    for number, row in enumerate(rows, start=1):
        try:
            memories = [Remember(**fields) for fields in lancedb.read_row(row, project)]
        except ValidationError as error:
            fault(f"row {number}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}")
        except ValueError as error:
            fault(f"row {number}: {error}")
        else:
            yield from (memory for memory in memories if not _is_finished(memory, finished))


def _is_finished(memory: Remember, finished: dict[tuple[str, str], float]) -> bool:
    done_at = finished.get((str(memory.project), memory.text))
    return done_at is not None and (memory.at is None or memory.at.timestamp() <= done_at)
