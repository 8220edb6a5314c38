"""Claude Code's own notes: Markdown files in the `memory` folder beside a project's transcripts."""

import re
from collections.abc import Iterator
from pathlib import Path

from memoryd.capture.formats import rules
from memoryd.capture.transcripts import read_transcript
from memoryd.schemas.records import MemoryType
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits

# A project's folder is named after its path, so it begins with a dash or a drive.
PATTERNS = ("-*/memory/*.md", "[A-Za-z]--*/memory/*.md")

_INDEX_ENTRY = re.compile(r"^[ \t]*[-*] +\[[^\]\n]*\]\([^()\s]+\.md\).*$", re.MULTILINE)
_ABOUT_THE_USER = re.compile(r"^\s*type: *(?:user|feedback)\b", re.MULTILINE)
_LONGEST_WHOLE_NOTE = 1500


def is_note(file: Path) -> bool:
    return any(map(file.absolute().match, PATTERNS))


def turn_beside(file: Path, limits: Limits) -> NewTurn | None:
    """A turn of the note's project, which says where that is. The folder's name is ambiguous."""
    for transcript in sorted(file.absolute().parents[1].glob("*.jsonl")):
        for item in read_transcript(transcript, limits=limits):
            if isinstance(item, NewTurn):
                return item
    return None


def read_note(file: Path, text: str) -> Iterator[tuple[int, str, MemoryType]]:
    """Each memory's line, text and type. A short note stays whole, with its reasons."""
    front = rules.FRONT_MATTER.match(text)
    body = text[front.end() :].strip() if front else ""
    if front and 0 < len(body) <= _LONGEST_WHOLE_NOTE:
        yield 1, body, "preference" if _ABOUT_THE_USER.search(front[0]) else "fact"
        return
    if file.name == "MEMORY.md":
        text = _INDEX_ENTRY.sub("", text)
    yield from ((rule.line, rule.text, rule.type) for rule in rules.read_rules(text))
