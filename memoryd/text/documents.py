"""Whether a Markdown file, such as AGENTS.md, says what a memory says."""

import re

from memoryd.text.rules_block import as_item

Lines = frozenset[str]

_BULLET = re.compile(r"^(?:[-*+]|\d+[.)]) ")
_AFTER_HEADING = re.compile(r"(?<=:)\s")


def lines_of(document: str) -> Lines:
    return frozenset(filter(None, map(_plain, document.splitlines())))


def says(lines: Lines, text: str) -> bool:
    """Whether every line of the text is a line of the document.

    Whole lines are compared, since "use npm" is also a part of "never use npm". An import puts
    the heading before the first line, and that may have been reworded since.
    """
    if not lines:
        return False
    first, *rest = text.strip().splitlines() or [""]
    openings = [first, *(first[cut.end() :] for cut in _AFTER_HEADING.finditer(first))]
    is_heading = first.endswith(":") and bool(rest)
    has_first = is_heading or any(_plain(opening) in lines for opening in openings)
    return _plain(text) in lines or (has_first and lines_of("\n".join(rest)) <= lines)


def _plain(line: str) -> str:
    return _BULLET.sub("", as_item(line).removeprefix("- ")).rstrip(".")
