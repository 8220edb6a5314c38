"""Holding imported memories against the files that they came from, as those are now."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from memoryd.agents import AGENTS
from memoryd.capture.formats.notes import is_note
from memoryd.capture.records import decode_text
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import Written
from memoryd.text.documents import Lines, lines_of, says
from memoryd.text.private import across_lines, without_private
from memoryd.text.redaction import redact

_MOST_BYTES = 256 * 1024
_AGENTS_FILES = {
    Path(name).name
    for agent in AGENTS.values()
    for name in (*agent.instructions, *agent.more_instructions, agent.memory_file)
    if name
}


async def no_longer_said(tables: Tables, projects: Sequence[int]) -> frozenset[int]:
    """The memories that rest only on files which have stopped saying them.

    Nothing is stored, so a memory returns when its file says it again, as on another branch.
    """
    written = await tables.memories.written(projects) if projects else []
    if not written or not (unsaid := await asyncio.to_thread(_unsaid, written)):
        return frozenset()
    restated = await tables.memories.duplicates(sorted(unsaid))
    return frozenset(unsaid - {m.duplicate_of for m in restated if m.id not in unsaid})


def read_document(file: Path) -> str | None:
    """Its text as memoryd would store it, or None if it cannot be read."""
    try:
        status = file.stat()
        if not file.is_file() or status.st_size > _MOST_BYTES:  # A pipe would wait for ever.
            return None
        return _read(file, status.st_mtime_ns, status.st_size)
    except (OSError, ValueError):
        return None


@lru_cache(512)
def _read(file: Path, *_version: int) -> str:
    return redact(without_private(across_lines(decode_text(file.read_bytes()))[0]))


def _unsaid(written: Sequence[Written]) -> set[int]:
    files = {file: _lines_now(Path(file)) for file in {each.file for each in written}}
    said = defaultdict(list)
    for each in written:
        said[each.id].append((lines := files[each.file]) is None or says(lines, each.text))
    return {memory_id for memory_id, verdicts in said.items() if not any(verdicts)}


def _lines_now(file: Path) -> Lines | None:
    """None if that is not known. Without its folder, a file has moved or is on another machine."""
    if not (file.name in _AGENTS_FILES or is_note(file)):  # It may have served only the import.
        return None
    if (text := read_document(file)) is not None:
        return lines_of(text)
    is_deleted = os.access(file.parent, os.X_OK) and not os.path.lexists(file)
    return frozenset() if is_deleted else None
