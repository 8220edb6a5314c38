"""Error lines in a tool's output, and a way to shorten an output that keeps them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from memoryd.text.colours import without_colours

# Every error line holds one of these. Looking for them is far quicker than the patterns below.
_HINTS = (
    *("err", "fail", "fatal", "exception", "panic", "denied", "not found", "no such", "cannot"),
    *("can't", "could not", "couldn't", "unable", "refused", "timed out", "fault", "abort"),
    *("invalid", "unexpected", "not permitted", "does not exist", "conflict", "rejected", "killed"),
    *("undefined", "critical", "unknown", "unrecognized", "fehl", "错误", "失败", "エラー", "失敗"),
    *("ошибка", "assert", "✗", "✘", "✕"),
)
_ERROR = re.compile(
    r"""
      (?:Error|Exception)(?:\ \[\w+\])?:\ +\S | ^[\w.]+(?:Error|Exception)$ | Error\)\ \S
    | \b(?i:error|fatal|panic|fehler|erreur|ошибка)(?:\[\w+\]|\ [A-Z]+\d+)?:\ +\S
    | \b(?:ERROR|FATAL|CRITICAL|FAILED|FAIL|CONFLICT)\b(?![_=,"']) | \bERR[!_]
    | \b[1-9]\d*\ (?:\w+\ )?(?:failed|failing|failures?|errors?)\b
    | ^(?:npm\ )?error\b\ +[^\s=] | ^\d+:\d+\ +error\b | \bpanicked\ at\b | \[rejected\]
    | \b(?i:command\ not\ found|no\ such\ file|permission\ denied|connection\ refused
        |segmentation\ fault|operation\ not\ permitted|undefined\ reference|timed\ out\ after)
    | (?:^|:\ )(?i:cannot|can't|could\ not|couldn't|unable\ to|failed\ to)\ \w
    | :\ (?i:invalid|unexpected|unknown|unrecognized)\ \w
    | \b(?:not\ found|does\ not\ exist|failed|fehlgeschlagen)(?:[.!]?$|:\ (?!\ *0\b)|\ with\ )
    | \bsyntax\ error\b | ^E\ +assert\ [^=]
    | ^(?:Killed|Aborted)\b | ^[✗✘✕]\ | (?:错误|エラー)[:：] | 失败 | 失敗
    """,
    re.VERBOSE,
)
# Source code, diffs and numbered listings speak of errors without being any.
_SOURCE = re.compile(
    r"""
      \d+(?:→|\t|\ *[|│]|[:-]\ \ ) | [+-]\ \  | //|\#\ |/\*|\*\ (?!\()
    | (?:except|raise|throw|catch|class|def|return|if|import|from|const|let|assert)[ ]
    | (?:console|logger|log|logging)\.\w+\( | print\w*!?\( | \}
    """,
    re.VERBOSE,
)
_WARNING = re.compile(r"\[warn(?:ing)?\]|^(?:npm )?warn(?:ing)?\b|warning: ")
_WIDEST = 400
_BLOCK = 1 << 18
_NOTE_ROOM = len("\n[… 1234567890 characters left out]\n")


def error_lines(text: str) -> list[str]:
    """The error lines of a text, stripped, in order, once each. A huge line is cut to its error."""
    return list(dict.fromkeys(line for block in _blocks(text) for line in _errors_in(block)))


def _blocks(text: str) -> Iterator[str]:
    """Yield the text in blocks of whole lines, since splitting it at once takes much memory."""
    start = 0
    while (end := text.find("\n", start + _BLOCK)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _errors_in(text: str) -> Iterator[str]:
    lowered = text.lower()
    starts = [0, *accumulate(len(line) + 1 for line in lowered.split("\n"))]
    suspects = set[int]()
    for hint in _HINTS:
        at = lowered.find(hint)
        while at >= 0:
            following = bisect_right(starts, at)
            suspects.add(following - 1)
            at = lowered.find(hint, starts[following])
    lines = text.split("\n")
    found = (_excerpt(line) for line in dict.fromkeys(lines[n] for n in sorted(suspects)))
    return filter(None, found)


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the head, every error line that fits, and the tail."""
    if len(text) <= limit:
        return text
    room = limit - 2 * _NOTE_ROOM
    if room <= 0:
        return text[: limit - 1] + "…" if limit > 0 else ""
    edge = room // 8  # The head and the tail each get at least this much.
    errors = _fitting(error_lines(_between(text, edge)), room - 2 * edge)
    edge = (room - sum(len(line) + 1 for line in errors)) // 2
    head, tail = text[:edge], text[len(text) - edge :]
    errors = [line for line in errors if line not in head and line not in tail]
    left_out = max(len(text) - 2 * edge - sum(map(len, errors)), 0)
    middle = [*errors, "[…]"] if errors else []
    return "\n".join([head, f"[… {left_out} characters left out]", *middle, tail])


def _between(text: str, edge: int) -> str:
    """The text without its edges, widened to take in the lines that they cut."""
    end = text.find("\n", len(text) - edge)
    return text[text.rfind("\n", 0, edge) + 1 : end if end >= 0 else None]


def _fitting(lines: list[str], room: int) -> list[str]:
    """The lines that fit. One that differs from an earlier one only in numbers goes last."""
    firsts: dict[str, str] = {}
    for line in lines:
        firsts.setdefault(re.sub(r"\d+", "", line), line)
    kept = set[str]()
    for line in dict.fromkeys([*firsts.values(), *lines]):
        if len(line) < room:
            kept.add(line)
            room -= len(line) + 1
    return [line for line in lines if line in kept]


def _error_at(line: str) -> int | None:
    """Where a line reports a failure. None if it merely mentions one."""
    line = _plain(line)
    lowered = line.lower()
    if _SOURCE.match(line) or _WARNING.search(lowered, 0, 60):
        return None
    match = _ERROR.search(line) if any(hint in lowered for hint in _HINTS) else None
    return match.start() if match else None


def _excerpt(line: str) -> str | None:
    if (at := _error_at(line)) is None:
        return None
    line = _plain(line)
    start = max(at - _WIDEST // 4, 0) if len(line) > _WIDEST else 0
    return line[start : start + _WIDEST]


def _plain(line: str) -> str:
    return without_colours(line).strip()
