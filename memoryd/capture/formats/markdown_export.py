"""The standing memories as Markdown that a person can review, and that reads back exactly."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from memoryd.schemas.replies import MemoryView

MARK = "<!-- memoryd export, version 1 -->"

_STANDING = ("pending", "active", "fading")
_DETAILS = {"at", "importance", "pinned", "fallback"}
# Escaped: what could be read as an entity or HTML, control a terminal, or be trimmed on saving.
_UNSAFE = re.compile(
    r"&(?=#)|<(?=[A-Za-z/!?])|[^\S\n]$"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]",
    re.MULTILINE,
)
_ESCAPED = re.compile(r"&#([0-9]{1,5});")
_BULLETS = ("- ", "* ", "+ ")


def is_export(text: str) -> bool:
    return text.lstrip().startswith(MARK)


def write(memories: Iterable[MemoryView], keys: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """The file's lines. A project's `keys` let its folder find it again in another home."""
    yield from (MARK, "# Memories")
    standing = [memory for memory in memories if memory.state in _STANDING]
    standing.sort(key=lambda memory: (memory.project, _title(memory), memory.at))
    for project, its_memories in groupby(standing, lambda memory: memory.project):
        name = re.sub(r"^\s|\n", _entity, _escape(project))
        known_by = _comment({"keys": keys[project]}) if keys.get(project) else ""
        yield from ("", f"## {name}{known_by}")
        for title, group in groupby(its_memories, _title):
            yield from ("", f"### {title}", "")
            for memory in group:
                details = memory.model_dump(mode="json", include=_DETAILS)
                details = {name: value for name, value in details.items() if value is not False}
                first, *rest = (_escape(memory.text) + _comment(details)).split("\n")
                yield f"- {first}"
                yield from (line and f"  {line}" for line in rest)


def read(text: str) -> Iterator[tuple[int, dict[str, Any] | ValueError]]:
    """For each memory, its line and the fields of its `Remember`, or what is wrong with it."""
    place: dict[str, Any] = {}
    for number, entry in _entries(text):
        if entry == MARK or entry.startswith("# "):
            continue
        try:
            if entry.startswith("## "):
                place = {}
                name, details = _split(entry[3:])
                keys = details.get("keys")
                place["project"] = {"name": name, "keys": keys} if keys else name
            elif entry.startswith("### "):
                memory_type, _, kind = entry[4:].lower().partition(":")
                place |= {"type": memory_type.strip(), "reflection_kind": kind.strip() or None}
            else:
                words, details = _split(entry[2:] if entry.startswith(_BULLETS) else entry)
                kept = {name: details[name] for name in _DETAILS & details.keys()}
                if words:
                    yield number, {**place, **kept, "text": words}
        except (ValueError, RecursionError):
            yield number, ValueError("the comment at its end is not valid JSON")


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Each line at the margin, with the indented lines under it.

    This is not CommonMark, which would join a line that the user adds to the item above it.
    """
    entries: list[tuple[int, list[str]]] = []
    for number, line in enumerate(map(str.rstrip, text.split("\n")), start=1):
        if entries and entries[-1][1] and (not line or line.startswith("  ")):
            entries[-1][1].append(line[2:])
        elif line.startswith("#") or line == MARK:
            entries += [(number, [line]), (number, [])]
        elif line:
            entries.append((number, [line.lstrip()]))
        if line.endswith("} -->"):
            entries.append((number, []))  # Whatever follows is another memory.
    return ((number, "\n".join(lines).rstrip()) for number, lines in entries if lines)


def _title(memory: MemoryView) -> str:
    return f"{memory.type}: {memory.reflection_kind}" if memory.reflection_kind else memory.type


def _entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


def _escape(text: str) -> str:
    return _UNSAFE.sub(_entity, text).replace("-->", "--&#62;")


def _comment(details: Mapping[str, object]) -> str:
    return " <!-- " + json.dumps(details).replace(">", r"\u003e") + " -->"


def _split(entry: str) -> tuple[str, dict[str, Any]]:
    words, opened, rest = entry.partition("<!-- {")
    comment, _, after = rest.partition("-->")
    details = json.loads("{" + comment) if opened else {}
    words = (words.rstrip() + after).strip()
    return _ESCAPED.sub(lambda found: chr(int(found[1])), words), details
