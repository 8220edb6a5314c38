"""Reading files that hold memories: rules files, Markdown exports and LanceDB exports."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memoryd.capture.formats import lancedb, markdown_export, notes, rules
from memoryd.capture.projects import identify, is_excluded
from memoryd.capture.records import decode_text, read_records
from memoryd.capture.transcripts import Unreadable, is_sidecar, is_written_history
from memoryd.git.identity import own_root
from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.schemas.requests import FollowRules, ProjectRef, Remember
from memoryd.schemas.settings import KIB, Limits
from memoryd.text import rules_block
from memoryd.text.private import across_lines

NOT_NAMED = "an export is imported only when it is named"
_HEAD_BYTES = 4 * KIB
_EXPORT_HEADER = re.compile(r'\s*\{\s*"kind":\s*"header",\s*"memoryd_export"')

_Entries = Iterator[tuple[int, dict[str, Any] | ValueError]]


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


def read_memories(
    file: Path, limits: Limits, project: str | None, *, named: bool, exclude: Sequence[str] = ()
) -> Iterator[Remember | Unreadable | str]:
    """A file's memories, what in it is unreadable, and warnings as strings."""
    if is_markdown(file):
        return read_markdown(file, limits, project, named=named, exclude=exclude)
    return _read_lancedb(file, limits, project)


def _read_lancedb(
    file: Path, limits: Limits, project: str | None
) -> Iterator[Remember | Unreadable | str]:
    fault = partial(Unreadable, file=str(file))
    document = next((record.value for record in read_records(file, limits)), None)
    if not isinstance(document, dict) or not lancedb.is_export(document):
        yield fault(
            reason=str(document) if isinstance(document, Exception) else "not a whole export"
        )
        return
    rows = document["memories"]
    if len(rows) == lancedb.EXPORT_CAP:
        yield (
            f"{file} has exactly {len(rows):,} rows, where its exporter stops without saying so."
            " Some memories may be missing from it."
        )
    finished = lancedb.finished_lines(rows, project)
    for number, row in enumerate(rows, start=1):
        try:
            memories = [Remember(**fields) for fields in lancedb.read_row(row, project)]
        except ValidationError as error:
            yield fault(
                reason=f"row {number}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}"
            )
        except ValueError as error:
            yield fault(reason=f"row {number}: {error}")
        else:
            yield from (memory for memory in memories if not _is_finished(memory, finished))


def _is_finished(memory: Remember, finished: dict[tuple[str, str], float]) -> bool:
    done_at = finished.get((str(memory.project), memory.text))
    return done_at is not None and (memory.at is None or memory.at.timestamp() <= done_at)


def is_markdown(file: Path) -> bool:
    """Whether it is Markdown that holds memories, rather than a conversation."""
    return file.suffix.lower() in (".md", ".markdown") and not is_written_history(file)


def is_markdown_export(file: Path, limits: Limits) -> bool:
    try:
        return is_markdown(file) and markdown_export.is_export(_read_text(file, limits))
    except (OSError, InvalidInputError, LimitError):
        return False  # Reading it reports why.


def read_markdown(
    file: Path, limits: Limits, project: str | None, *, named: bool, exclude: Sequence[str] = ()
) -> Iterator[Remember | Unreadable | str]:
    """`named` says that the user chose this very file, rather than a folder that holds it."""
    try:
        text = _read_text(file, limits)
    except (OSError, InvalidInputError, LimitError) as error:
        yield Unreadable(file=str(file), reason=getattr(error, "strerror", None) or str(error))
        return
    is_note = notes.is_note(file)
    beside = notes.turn_beside(file, limits) if is_note else None
    if is_note and not (beside or project):
        yield f"{file} was left out: no transcript says whose note it is. Give --project."
        return
    if beside and is_excluded(exclude, beside.project, beside.folder):
        return
    entries: _Entries
    if not markdown_export.is_export(text):
        text, left_open = across_lines(text)
        if left_open:
            yield f"{file} leaves a <private> tag open, so the rest of it was not read."
        found = ((rule.line, rule.text, rule.type) for rule in rules.read_rules(text))
        entries = (
            (line, {"text": words, "type": kind})
            for line, words, kind in (notes.read_note(file, text) if is_note else found)
        )
    elif named:
        entries = markdown_export.read(text)
    else:
        # An export can set rules for every project, which a cloned repository must not do.
        yield Unreadable(file=str(file), reason=NOT_NAMED)
        return
    home = beside.project if beside else identify(file.absolute().parent)
    yield from _as_memories(file, entries, home, project)


def read_block(file: Path, limits: Limits, project: str | None) -> FollowRules | None:
    """The block that `rules --write` keeps in a file, if it has a whole one."""
    try:
        text = across_lines(_read_text(file, limits))[0]
    except (OSError, InvalidInputError, LimitError):
        return None  # Reading its memories reports why.
    if rules_block.END not in text.partition(rules_block.BEGIN)[2] or notes.is_note(file):
        return None
    folder = file.absolute().parent.resolve()
    within = os.path.relpath(folder / file.name, own_root(str(folder)) or folder)
    lines = rules_block.lines_in(text)
    return FollowRules(project=project or identify(folder), file=within, lines=lines)


def _as_memories(
    file: Path, entries: _Entries, home: ProjectRef, project: str | None
) -> Iterator[Remember | Unreadable]:
    here = {"project": home, "source": "import"}
    for line, fields in entries:
        if isinstance(fields, ValueError):
            yield Unreadable(file=str(file), line=line, reason=str(fields))
            continue
        said = json.dumps([fields["text"], fields.get("type"), fields.get("reflection_kind")])
        source_id = f"markdown:{hashlib.sha256(said.encode()).hexdigest()[:16]}"
        chosen = {"project": project} if project else {}
        try:
            yield Remember.model_validate({**here, **fields, **chosen, "source_id": source_id})
        except ValidationError as error:
            problem = error.errors()[0]
            reason = f"{problem['loc'][0]}: {problem['msg']}"
            yield Unreadable(file=str(file), line=line, reason=reason)


def _read_text(file: Path, limits: Limits) -> str:
    if not file.is_file():
        raise InvalidInputError("not a regular file")
    if file.stat().st_size > limits.line_bytes:
        raise LimitError("the Markdown file", "line_bytes", limits.line_bytes)
    if "\0" in (text := decode_text(file.read_bytes())):
        raise InvalidInputError("not a text file")
    return text
