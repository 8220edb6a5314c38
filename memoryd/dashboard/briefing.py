"""A context's text, read back into parts and lines for a page to show."""

import re
from typing import NamedTuple

from memoryd.recall.briefing.page import cited
from memoryd.text.quoting import BLOCKS

_OPENINGS = {f"<{tag}>": tag for tag in BLOCKS}
_CLOSINGS = {f"</{tag}>" for tag in BLOCKS}
_AFTER_TEXT = re.compile(r" \(\w+, ([\d-]+)\)(.*)")
_SESSION = re.compile(r"(.*) \(session (.+)\)")


class Line(NamedTuple):
    text: str
    source: str = ""
    """The id of the memory or turn that it quotes."""
    day: str = ""
    session: str = ""
    """Set for the heading of a session's lines."""


def read_briefing(context: str) -> dict[str, list[Line]]:
    """The lines of each block, by its tag. Stored text holds no line break and no such tag."""
    blocks: dict[str, list[Line]] = {}
    lines = None
    for text in context.split("\n"):
        if text in _OPENINGS:
            lines = blocks[_OPENINGS[text]] = []
        elif text in _CLOSINGS:
            lines = None
        elif lines is not None:
            lines.append(_read_line(text))
    return blocks


def _read_line(line: str) -> Line:
    for ref, text in cited(line):
        if rest := _AFTER_TEXT.match(line, len(f"- {text}")):
            return Line(text + rest[2], str(ref), rest[1])
    if heading := _SESSION.fullmatch(line):
        return Line(heading[1], session=heading[2])
    return Line(line)
