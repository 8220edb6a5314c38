"""Cutting an answer in a SpecStory history into its prose, thoughts and tool calls."""

from collections.abc import Iterator
from itertools import accumulate

TOOL_LINE = "Tool use: **"

_RULE = "---"
_CLOSINGS = {"<tool-use": "</tool-use>", "<think>": "</think>", "<details>": "</details>"}
_OPENINGS = (*_CLOSINGS, TOOL_LINE)


def pieces(answer: str) -> Iterator[tuple[int, str]]:
    """Each piece that has text, with where it begins in the answer."""
    lines, start = answer.split("\n"), 0
    ends = list(accumulate(len(line) + 1 for line in lines))
    while start < len(lines):
        if not lines[start].strip() or lines[start] == _RULE:
            start += 1
            continue
        last, closing = _end(lines, start)
        inside, closed, after = (
            lines[last].rpartition(closing) if closing else (lines[last], "", "")
        )
        yield (
            ends[start] - 1 - len(lines[start].lstrip()),
            "\n".join([*lines[start:last], inside + closed]).strip(),
        )
        lines[last], start = after, last  # Prose may go on after a closing tag.


def in_fence(line: str, *, was: bool) -> bool:
    """Whether a code block is open after this line. Output may end with no line break."""
    if line.startswith("```"):
        return bool(line.strip("` ")) or not was
    return was and not (line.endswith("```") and line[0] not in "+- \t")


def _end(lines: list[str], start: int) -> tuple[int, str]:
    """The last line of the piece that begins at `start`, and the tag that closes it there."""
    first = lines[start]
    if first.startswith("<details>"):
        return _end_of_details(lines, start)
    if closing := next((end for tag, end in _CLOSINGS.items() if first.startswith(tag)), ""):
        closed = (n for n in range(start, len(lines)) if closing in lines[n])
        return next(((n, closing) for n in closed), (len(lines) - 1, ""))
    if first.startswith(TOOL_LINE) and "** `" in first:
        # Such a call ends its answer, and its output may have rules and fences of its own.
        following = (n for n in range(start + 1, len(lines)) if lines[n].startswith(TOOL_LINE))
        return next(following, len(lines)) - 1, ""
    fenced = False
    for number in range(start, len(lines)):
        line = lines[number]
        if number > start and not fenced:
            if first.startswith(TOOL_LINE) and line.startswith("<details>"):
                return _end_of_details(lines, number)
            if line == _RULE or line.startswith(_OPENINGS):
                return number - 1, ""
        fenced = in_fence(line, was=fenced)
    return len(lines) - 1, ""


def _end_of_details(lines: list[str], start: int) -> tuple[int, str]:
    """SpecStory leaves some open. One that is not closed before the next piece ends at a rule."""
    rule, fenced = None, False
    for number in range(start, len(lines)):
        line = lines[number]
        if rule and line.startswith(_OPENINGS):
            break
        if "</details>" in line and not (fenced and line.startswith(("+", "-", " "))):
            return number, "</details>"
        if line == _RULE and not fenced:
            rule = rule or number
        fenced = in_fence(line, was=fenced)
    return (rule or len(lines)) - 1, ""
