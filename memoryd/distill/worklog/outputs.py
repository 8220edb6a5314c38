"""What a command's output comes to."""

import re
from typing import NamedTuple

from memoryd.distill.worklog.quoting import error_reports, quote
from memoryd.distill.worklog.reading import OUTPUT_CHARS
from memoryd.schemas.records import Turn
from memoryd.text.failures import error_lines

# What agents wrap around an output.
_FRAME = re.compile(
    r"(?:error: )?(?:exit code|wall time|output:$|\(no output\)|> "
    r"|(?:command|process) (?:exited|failed) with)",
    re.I,
)
_TALLY = re.compile(
    r"\b\d+ (?:\w+ )?(?:passed|passing|failed|errors?|tests?)\b|\b\d+ \w+ in \d[\d.]*s\b"
)
_ALL_PASSED = re.compile(r"\b(?:[1-9]\d* (?:passed|passing)|0 fail(?:ures|ed))\b")
_SOME_FAILED = re.compile(r"\b[1-9]\d* (?:fail|error)")
# A linter's finding is a place or a rule's code, and then a message.
_FINDING = re.compile(r"^ *(?:\S+:\d+:\d+:? |[A-Z]{1,4}\d{3,4} )\S+ .+", re.MULTILINE)
_WARNING = re.compile(
    r"^ *(?:⚠|(?:\S*:\d+:? +)?\[?warn(?:ing)?\b).{20,}", re.MULTILINE | re.IGNORECASE
)
_COMMIT = re.compile(r"^\[[\w./-]+ (?:\(root-commit\) )?[0-9a-f]{7,}\] .+", re.MULTILINE)
_INSTALLED = re.compile(r"^ ?(?:\+ \S+(?: |==|@)v?\d+\.\d\S*$|Successfully installed .+)", re.M)
_TAIL = 600


class Gist(NamedTuple):
    text: str
    score: float


def failure_in(result: Turn) -> list[Gist]:
    """What went wrong, the main report first. Empty if nothing did.

    A pipe hides an exit code, so errors count without one, unless the tests go on to pass.
    """
    tail = result.text[-_TAIL:]
    if not result.failed and _ALL_PASSED.search(tail) and not _SOME_FAILED.search(tail):
        return []
    errors = [line for line in error_lines(result.text) if not _FRAME.match(line)]
    if not (errors or result.failed):
        return []
    if errors := errors + _FINDING.findall(result.text[:OUTPUT_CHARS])[:3]:
        main, *others = error_reports(errors)
        return [Gist(main, 0.72), *(Gist(other, 0.36) for other in others)]
    report = _tally(result.text) or quote(" ".join(_content(result.text[:OUTPUT_CHARS])), 200)
    return [Gist(report, 0.5)] if report else []


def gist_of(output: str) -> Gist | None:
    """Of an output with no failure: its tally, what it installed, a warning, or all of it."""
    if tally := _tally(output):
        return Gist(tally, 0.45)
    if 0 < len(installed := _INSTALLED.findall(output[:OUTPUT_CHARS])) <= 5:
        return Gist(quote(" ".join(installed), 160), 0.42)
    if warning := _WARNING.search(output[:OUTPUT_CHARS]):
        return Gist(quote(warning[0], 160), 0.38)
    if len(output) < _TAIL and 0 < len(whole := quote(" ".join(_content(output)), _TAIL)) <= 120:
        return Gist(whole, 0.28)
    return None


def commit_in(output: str) -> str | None:
    commit = _COMMIT.search(output)
    return quote(commit[0], 160) if commit else None


def _tally(output: str) -> str:
    lines = reversed(_content(output[-_TAIL:]))
    return next((quote(line, 120) for line in lines if _TALLY.search(line)), "")


def _content(output: str) -> list[str]:
    return [line for line in output.split("\n") if line.strip() and not _FRAME.match(line)]
