"""Importing memoryd's own export. The file is read twice: to check all of it, and to send it."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from memoryd.capture.importer import ImportReport
from memoryd.capture.records import read_records
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.replies import Loaded
from memoryd.schemas.requests import Load
from memoryd.schemas.settings import MIB, Limits
from memoryd.schemas.transfer import parse_line

BATCH_LINES = 500
BATCH_BYTES = 2 * MIB

Line = dict[str, Any]


async def load_export(
    file: Path,
    send: Callable[[Load], Awaitable[Loaded]],
    report: ImportReport,
    limits: Limits,
    *,
    dry_run: bool,
) -> None:
    digest = await asyncio.to_thread(_check, file, limits)
    done = (await send(Load(digest=digest))).lines
    report.files += 1
    lines = _lines(file, limits)
    report.known += sum(line["kind"] in ("turn", "memory") for line in islice(lines, done))
    for batch in _batches(lines, min(BATCH_BYTES, limits.request_bytes // 2)):
        if not dry_run:
            await send(Load(digest=digest, after=done, lines=batch))
        done += len(batch)
        report.stored += sum(line["kind"] == "turn" for line in batch)
        report.memories += sum(line["kind"] == "memory" for line in batch)


def _check(file: Path, limits: Limits) -> str:
    """A digest of what a whole and sound export holds, however the file was saved."""
    digest, whole = hashlib.sha256(), False
    try:
        for number, line in enumerate(_lines(file, limits), 1):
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


def _lines(file: Path, limits: Limits) -> Iterator[Line]:
    for number, value in read_records(file, limits):
        if not isinstance(value, dict):
            cause = value if isinstance(value, Exception) else "not a JSON object"
            raise InvalidInputError(f"line {number}: {cause}")
        yield value


def _batches(lines: Iterator[Line], most_bytes: int) -> Iterator[list[Line]]:
    batch: list[Line] = []
    total = 0
    for line in lines:
        size = len(json.dumps(line))
        if batch and (len(batch) == BATCH_LINES or total + size > most_bytes):
            yield batch
            batch, total = [], 0
        batch.append(line)
        total += size
    if batch:
        yield batch
