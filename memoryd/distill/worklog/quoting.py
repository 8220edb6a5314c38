"""Quoting commands and outputs briefly, with the words that remain left exact."""

import re
from collections.abc import Sequence

_FOLDERS = re.compile(r"(?<![\w:/.~\])>}*-])(?:/[\w.@-]+){2,40}/(?=[\w.@\[\]-]+/[\w.@\[\]-])")
_NOISE = re.compile(r"\x1b\[[0-9;?]{0,20}[a-zA-Z]|</?\w{0,20}error>|[=_─━⎯-]{4,}|[┃│]")
_CLOCK = re.compile(r"^\[?[\dT-]{0,11} ?\d\d:\d\d:\d\d[\d.,Z]*\]? ")
_NAMED_ERROR = re.compile(r"(?i:error|exception|fatal|panic)[^:]{0,12}: +\S+ \S")
_REPORT_CHARS = 260
_MOST_ERRORS = 4


def shorten(text: str, limit: int) -> str:
    """The text on one line, cut between words if it is over the limit."""
    text = " ".join(text[: limit * 8].split())
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit * 3 // 4, limit)
    return text[: space if space > 0 else limit - 1] + "…"


def without_folders(text: str) -> str:
    """Deep absolute paths cut to their last folder and file."""
    return _FOLDERS.sub("…/", text)


def quote(output: str, limit: int) -> str:
    return shorten(without_folders(_NOISE.sub("", _CLOCK.sub("", output[: limit * 8]))), limit)


def error_reports(errors: Sequence[str]) -> list[str]:
    """The most telling error lines, no two alike. The first takes in the short ones after it."""
    distinct: dict[str, str] = {}
    for line in sorted(errors[:200], key=lambda line: not _NAMED_ERROR.search(line)):
        named = _NAMED_ERROR.search(line)
        gist = line[named.start() if named else 0 :].removeprefix("FAILED ")
        distinct.setdefault(re.sub(r"\d+", "", gist)[:50], line)
    report, *others = (quote(line, 260) for line in list(distinct.values())[:_MOST_ERRORS])
    while others and len(report) + len(others[0]) < _REPORT_CHARS:
        report += f" | {others.pop(0)}"
    return [report, *(other for other in others if _NAMED_ERROR.search(other))]
