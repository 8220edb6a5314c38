"""What a command printed: its errors, its count of tests, and the commit that it made."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memoryd.reading.sentences import shorten, without_folders
from memoryd.schemas.records import Role, Turn
from memoryd.text.colours import without_colours
from memoryd.text.failures import error_lines
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

OUTPUT_CHARS = 4000
_TAIL = 600
_REPORT_CHARS = 260
_MOST_ERRORS = 4
_MOST_INSTALLED = 5

# What agents wrap around an output.
_FRAME = (
    *("exit code", "error: exit code", "wall time", "(no output)", "> ", "chunk id:"),
    *("original token count", "command exited with", "command failed with", "process exited with"),
)
_STILL_RUNNING = ("Process running with session", "running in background")
_NOISE = re.compile(
    r"^\[?[\dT-]{0,11} ?\d\d:\d\d:\d\d[\d.,Z]*\]? |</?\w{0,20}error>|[=_─━⎯-]{4,}|[┃│]"
)
_NAMED_ERROR = re.compile(r"(?i:error|exception|fatal|panic)[^:]{0,12}: +\S+ \S")
_COUNT = re.compile(r"\b(\d+) (?:\w+ )?(pass|fail|error|tests?\b)")
_TIMED_COUNT = re.compile(r"\b\d+ \w+ in \d[\d.]*s\b")
# A linter's finding is a place or a rule's code, and then a message.
_FINDING = re.compile(r"^ *(?:\S+:\d+:\d+:? |[A-Z]{1,4}\d{3,4} )\S+ .+", re.MULTILINE)
_COMMIT = re.compile(r"^\[([\w./-]+) (?:\(root-commit\) )?([0-9a-f]{7,})\] (.+)", re.MULTILINE)
_INSTALLED = re.compile(r"\+ \S+(?: |==|@)v?\d+\.\d\S*|Successfully installed .+")
_WARNS = ("warn", "warning", "⚠", "⚠️")
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


class Commit(NamedTuple):
    branch: str
    hash: str
    subject: str


def reading_tokens(role: Role, text: str) -> int:
    """Count a turn's tokens towards a segment. Only the start of a long output counts."""
    tokens = count_tokens(text)
    return min(tokens, OUTPUT_CHARS // CHARS_PER_TOKEN) if role == "tool" else tokens


def errors_in(result: Turn) -> list[str]:
    """The errors in a result, the main one first. Of a failure that names none, what it printed.

    A pipe hides an exit code, so errors count without one, unless the tests go on to pass.
    """
    if not result.failed and _ends_green(result.text):
        return []
    errors = [line for line in error_lines(result.text) if not _is_frame(line)]
    if not (errors or result.failed):
        return []
    if errors := errors + _FINDING.findall(result.text[:OUTPUT_CHARS])[:3]:
        return error_reports(errors)
    report = tally_in(result.text) or excerpt(" ".join(content(result.text[:OUTPUT_CHARS])), 200)
    return [report] if report else []


def error_reports(errors: Sequence[str]) -> list[str]:
    """Pick the most informative distinct error lines. Short ones are joined to the first."""
    distinct: dict[str, str] = {}
    for line in sorted(errors[:200], key=lambda line: not _NAMED_ERROR.search(line)):
        named = _NAMED_ERROR.search(line)
        gist = line[named.start() if named else 0 :].removeprefix("FAILED ")
        distinct.setdefault(without_numbers(gist)[:50], line)
    report, *others = (excerpt(e, _REPORT_CHARS) for e in list(distinct.values())[:_MOST_ERRORS])
    while others and len(report) + len(others[0]) < _REPORT_CHARS:
        report += f" | {others.pop(0)}"
    return [report, *(other for other in others if _NAMED_ERROR.search(other))]


def named_error(line: str) -> str:
    """A line from its `Error:` or the like on, if it has one with a message."""
    named = _NAMED_ERROR.search(line)
    return line[named.start() :] if named else ""


def tally_in(output: str) -> str:
    """The last line that counts tests or errors."""
    lines = reversed(content(output[-_TAIL:]))
    return next((excerpt(line, 120) for line in lines if _is_tally(line)), "")


def installed_in(output: str) -> str:
    """The packages that a command installed, if they are few."""
    lines = (line.strip() for line in output[:OUTPUT_CHARS].split("\n"))
    installed = [line for line in lines if _INSTALLED.fullmatch(line)]
    return excerpt(" ".join(installed), 160) if len(installed) <= _MOST_INSTALLED else ""


def warning_in(output: str) -> str:
    """The first line that opens with a warning, or with a place and then a warning."""
    for line in output[:OUTPUT_CHARS].split("\n"):
        opening = line.lower().split(maxsplit=2)[:2]
        if len(line) > 30 and any(word.strip("[]:") in _WARNS for word in opening):
            return excerpt(line, 160)
    return ""


def commit_in(output: str) -> Commit | None:
    found = _COMMIT.search(output) if "] " in output else None
    return Commit(found[1], found[2], shorten(found[3], 140)) if found else None


def is_unfinished(output: str) -> bool:
    """Whether the command was still running when the agent was given this."""
    return any(mark in output[:300] for mark in _STILL_RUNNING)


def excerpt(output: str, limit: int) -> str:
    """Shorten a line of output, without its timestamp, colours and box drawing."""
    return shorten(without_folders(_NOISE.sub("", without_colours(output[: limit * 8]))), limit)


def content(output: str) -> list[str]:
    """The lines that the command itself printed."""
    return [line for line in output.split("\n") if line.strip() and not _is_frame(line)]


def without_numbers(error: str) -> str:
    """Line numbers and counts change while the error stays."""
    return error.translate(_WITHOUT_DIGITS)


def _is_tally(line: str) -> bool:
    return bool(_COUNT.search(line) or _TIMED_COUNT.search(line))


def _is_frame(line: str) -> bool:
    return line[:30].lower().startswith(_FRAME) or line == "Output:"


def _ends_green(output: str) -> bool:
    counts = {(word, number.strip("0") != "") for number, word in _COUNT.findall(output[-_TAIL:])}
    passed = counts & {("pass", True), ("fail", False)}
    return bool(passed) and not counts & {("fail", True), ("error", True)}
