"""Lines from the user's messages: their own words, and the errors in what they pasted."""

import re
from collections.abc import Iterable, Iterator

from memoryd.distill.worklog.quoting import error_reports, shorten, without_folders
from memoryd.distill.worklog.statements import LONGEST, is_specific, sentences, word_count
from memoryd.schemas.records import Line, Turn
from memoryd.text.failures import error_lines

_READ_CHARS = 20_000
_PASTED = re.compile(
    r"""
      [{};\[]$ | ^[<{}\]$➜+@│┃] | ^"[^"]*": | ^(?:at\ \S+\ \(|File\ "|//|Traceback)
    | ^\[?\d[\d:T./-]{7} | ^\S+:\d+ | ^[\w.]*(?i:error|exception|fatal)(?:\[\w+\])?:
    """,
    re.VERBOSE,
)


def request_lines(turn: Turn) -> Iterator[Line]:
    said, pasted = _separate(turn.text)
    chunks = list(_chunks(sentence for line in said for sentence in sentences(line)))
    for n, chunk in enumerate(chunks):
        if word_count(chunk) > 2 or is_specific(chunk):
            # A long message makes its point at the start or at the end.
            depth = min(n, len(chunks) - n)
            score = max(_substance(chunk) * 0.8**depth, 0.3)
            yield Line("asked", shorten(chunk, 2 * LONGEST), turn.at, round(score, 3), (turn.id,))
    # A line that a pasted diff adds may speak of errors, but is not one.
    if errors := error_lines("\n".join(line for line in pasted if not line.startswith("+"))):
        yield Line("failed", f"The user saw: {error_reports(errors)[0]}", turn.at, 0.8, (turn.id,))


def _substance(request: str) -> float:
    """A few words that name nothing are mostly a reply, which means little without the question."""
    if (words := word_count(request)) <= 3:
        return 0.4
    return min(0.4 + 0.04 * words + 0.3 * is_specific(request), 0.95)


def _separate(text: str) -> tuple[list[str], list[str]]:
    """The lines that the user wrote, and those that look like code or a log."""
    if len(text) <= LONGEST:
        return [without_folders(" ".join(text.replace("```", " ").split()))], []
    said, pasted = list[str](), list[str]()
    fenced = False
    for raw in text.split("\n"):
        line = " ".join(raw.split())
        if line.startswith("```"):
            fenced = not fenced
        else:
            (pasted if fenced or _PASTED.search(line) else said).append(line)
    words = "\n".join(dict.fromkeys(said))
    if len(words) > _READ_CHARS:
        pasted.append(words)
        words = words[: _READ_CHARS // 2] + "\n" + words[-_READ_CHARS // 2 :]
    return without_folders(words).split("\n"), pasted


def _chunks(parts: Iterable[str]) -> Iterator[str]:
    chunk = ""
    for part in parts:
        # A short sentence stays with its neighbour, even if that makes the chunk a little long.
        both_stand = min(len(chunk), len(part)) > 60
        if len(chunk) + len(part) * both_stand > LONGEST:
            yield chunk
            chunk = ""
        chunk = f"{chunk} {part}".lstrip()
    if chunk:
        yield chunk
