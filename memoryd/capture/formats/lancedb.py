"""The JSON export of memory-lancedb-pro."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

from memoryd.schemas.records import GLOBAL_PROJECT, ReflectionKind

# Its exporter stops here without saying so.
EXPORT_CAP = 1000

_TYPES = {"preference": "preference", "decision": "decision"}
_LISTS: dict[ReflectionKind, str] = {"inherit": "invariants", "derive": "derived"}
_ITEM_KINDS: dict[str, ReflectionKind] = {"invariant": "inherit", "derived": "derive"}
_PLACEHOLDER = re.compile(r"\W*(?:none\b[\w ]{0,20}|n/?a|nothing|empty)?\W*", re.IGNORECASE)

Fields = dict[str, Any]


def is_export(document: object) -> bool:
    return isinstance(document, dict) and isinstance(document.get("memories"), list)


def finished_lines(rows: list[Any], project: str | None) -> dict[tuple[str, str], float]:
    """When each line that a row marks as resolved was done. Older rows may still list it."""
    finished: dict[tuple[str, str], float] = {}
    for row in rows:
        with suppress(ValueError):
            if resolved := _metadata(row).get("resolvedAt"):
                at = resolved / 1000 if isinstance(resolved, int | float) else math.inf
                finished |= {(f["project"], str(f["text"])): at for f in read_row(row, project)}
    return finished


def read_row(row: Any, project: str | None) -> Iterator[Fields]:
    """The fields of each memory in a row. Raises ValueError if it is malformed."""
    metadata = _metadata(row)
    common = {
        "project": project or _project(row.get("scope")),
        "source": "import",
        "importance": row.get("importance", 0.7),
        "at": _time(row, metadata),
    }
    if str(metadata.get("type")).startswith("memory-reflection"):
        yield from (common | fields for fields in _reflections(row, metadata))
    else:
        source_id = _key(row.get("id"), row.get("text"))
        memory_type = _TYPES.get(str(row.get("category")), "fact")
        yield common | {"text": row.get("text"), "type": memory_type, "source_id": source_id}


def _reflections(row: Fields, metadata: Fields) -> Iterator[Fields]:
    lines: list[tuple[ReflectionKind, object]] = []
    if metadata.get("type") == "memory-reflection":
        for kind, name in _LISTS.items():
            if metadata.get("reflectionKind") in (None, kind) and isinstance(
                metadata.get(name), list
            ):
                lines += [(kind, line) for line in metadata[name]]
    elif item_kind := _ITEM_KINDS.get(str(metadata.get("itemKind"))):
        lines = [(item_kind, row.get("text"))]
    weight = metadata.get("baseWeight", metadata.get("deriveBaseWeight"))
    fallback = bool(metadata.get("usedFallback")) or (isinstance(weight, float) and weight < 0.5)
    # Rows of several shapes can describe one reflection, which must not weigh double for that.
    occasion = metadata.get("sessionId") or _time(row, metadata)
    for kind, line in lines:
        if isinstance(line, str) and not _PLACEHOLDER.fullmatch(line):
            yield {
                "text": line.strip(),
                "reflection_kind": kind,
                "fallback": fallback and kind == "derive",
                "source_id": _key(occasion, kind, line.strip()),
            }


def _metadata(row: Any) -> Fields:
    if not isinstance(row, dict):
        raise ValueError("it is not an object")
    metadata = row.get("metadata") or {}
    if isinstance(metadata, str):
        try:
            metadata = json.loads(metadata)
        except (ValueError, RecursionError):
            return {}  # The row's own text is still a memory.
    return metadata if isinstance(metadata, dict) else {}


def _project(scope: object) -> str:
    """`project:shop` is the project shop. An agent's or user's scope keeps its whole name."""
    return str(scope or GLOBAL_PROJECT).removeprefix("project:")


def _time(row: Fields, metadata: Fields) -> object:
    at = metadata.get("storedAt") or row.get("timestamp")
    return at / 1000 if isinstance(at, int | float) and abs(at) < 1e15 else at


def _key(*parts: object) -> str:
    return f"lancedb:{sha256(json.dumps(parts).encode()).hexdigest()[:24]}"
