"""An export as a file, on the caller's side: fetching its lines, and loading it again."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from memoryd.capture.formats import markdown_export
from memoryd.capture.importer import ImportReport, ServiceCall
from memoryd.capture.records import read_records
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.replies import Loaded, MemoryView
from memoryd.schemas.requests import Export, ExportKind, Load
from memoryd.schemas.settings import MIB, Limits
from memoryd.schemas.transfer import parse_line

BATCH_LINES = 500
BATCH_BYTES = 2 * MIB
MAX_PROJECT_KEYS = 16  # As many as a ProjectIdentity takes.

Line = dict[str, Any]


async def rows(call: ServiceCall, kind: ExportKind | None = None) -> AsyncIterator[Line]:
    """The export's lines: all of them, or those of one kind."""
    request: Export | None = Export(kind=kind) if kind else Export()
    while request and kind in (None, request.kind):
        page = await call(operations.EXPORT, request)
        # As JSON first, so that a row is the same from a daemon and from this process.
        for row in page.model_dump(mode="json")["rows"]:
            yield row
        request = page.next


async def stored_memories(call: ServiceCall) -> list[MemoryView]:
    return [MemoryView.model_validate(row) async for row in rows(call, "memory")]


async def markdown_lines(call: ServiceCall, project: str | None) -> Iterator[str]:
    """The Markdown export of one project, or of all."""
    keys = {row["name"]: row["keys"][:MAX_PROJECT_KEYS] async for row in rows(call, "project")}
    if project is not None and project not in keys:
        raise NotFoundError(f"there is no project {project}; `memoryd projects` lists them")
    memories = [m for m in await stored_memories(call) if project in (None, m.project)]
    return markdown_export.write(memories, keys)


async def load_export(
    file: Path,
    send: Callable[[Load], Awaitable[Loaded]],
    limits: Limits,
    *,
    dry_run: bool,
) -> ImportReport | None:
    """Check the whole file, then send it in batches. An interrupted load resumes.

    Returns None, and sends nothing, if the store is in use.
    """
    digest = await asyncio.to_thread(_check, file, limits)
    if (so_far := await send(Load(digest=digest))).in_use:
        return None
    done, report = so_far.lines, ImportReport(files=1)
    lines = read_lines(file, limits)
    report.known += sum(line["kind"] in ("turn", "memory") for line in islice(lines, done))
    for batch in in_batches(lines, min(BATCH_BYTES, limits.request_bytes // 2)):
        if not dry_run:
            await send(Load(digest=digest, after=done, lines=batch))
        done += len(batch)
        report.stored += sum(line["kind"] == "turn" for line in batch)
        report.memories += sum(line["kind"] == "memory" for line in batch)
    return report


def _check(file: Path, limits: Limits) -> str:
    """Validate every line. Returns a digest that ignores the encoding and line ends."""
    digest, whole = hashlib.sha256(), False
    try:
        for number, line in enumerate(read_lines(file, limits), 1):
            kind, values = parse_line(line, number)
            whole = kind == "end" and values["lines"] == number - 1
            if kind == "end" and not whole:
                raise InvalidInputError("lines were removed from the export, or added to it")
            digest.update(json.dumps(line, sort_keys=True).encode())
        if not whole:
            raise InvalidInputError("the export is cut short: its last line is missing")
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: {error}. Nothing was loaded") from None
    return digest.hexdigest()


def read_lines(file: Path, limits: Limits) -> Iterator[Line]:
    for number, value in read_records(file, limits):
        if not isinstance(value, dict):
            cause = value if isinstance(value, Exception) else "not a JSON object"
            raise InvalidInputError(f"line {number}: {cause}")
        yield value


def in_batches(lines: Iterator[Line], max_bytes: int = BATCH_BYTES) -> Iterator[list[Line]]:
    batch: list[Line] = []
    total = 0
    for line in lines:
        size = len(json.dumps(line))
        if batch and (len(batch) == BATCH_LINES or total + size > max_bytes):
            yield batch
            batch, total = [], 0
        batch.append(line)
        total += size
    if batch:
        yield batch
