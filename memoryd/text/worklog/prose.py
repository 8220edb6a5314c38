"""Lines from what the user and the agent said."""

import re
from collections.abc import Iterable, Iterator

from memoryd.schemas.records import Line, LineKind, Turn
from memoryd.text.failures import error_lines, is_error_line
from memoryd.text.worklog import cues
from memoryd.text.worklog.reading import shorten
from memoryd.text.worklog.statements import LONGEST, paragraphs, sentences

_READ_CHARS = 20_000
_SPECIFIC = re.compile(r"`|\d|\w[_./]\w|[a-z][A-Z]|\"")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
_CODE = re.compile(r"[{};]$|^(?:[<{}\]]|at \S+|File \"|//)")


def user_lines(turn: Turn) -> Iterator[Line]:
    """The user's own words, nearly whole. What is far down a long message was likely pasted."""
    text = turn.text[:_READ_CHARS]
    said = [" ".join(line.split()) for line in text.split("\n") if not line.startswith("```")]
    if len(text) > 2 * LONGEST:
        said = [line for line in said if not _CODE.search(line) or is_error_line(line)]
    parts = (sentence for line in said for sentence in sentences(line))
    for n, chunk in enumerate(_chunks(parts)):
        if _word_count(chunk) > 1 or _SPECIFIC.search(chunk):
            score = max(0.95 * 0.8**n, 0.2) if _word_count(chunk) > 3 else 0.4
            yield _line("asked", chunk, score, turn)
            if n > 1 and (errors := error_lines(chunk)):
                yield _line("failed", errors[0], 0.4, turn)


def agent_lines(turn: Turn, *, closing: bool) -> Iterator[Line]:
    """The agent's statements. A closing message, the last before the user's, is its report."""
    weight = 0.6 if turn.form == "summary" or turn.speaker == "parent agent" else 1.0
    statements = (s for p in paragraphs(turn.text[:_READ_CHARS]) for s in _statements(p))
    for n, text in enumerate(statements):
        kind, score = _judge(text)
        if turn.speaker == "parent agent":
            kind = "asked"
        score += 0.08 * (closing and n < 2)
        yield _line(kind, text, weight * score * max(0.97**n, 0.7), turn)


def _chunks(parts: Iterable[str]) -> Iterator[str]:
    chunk = ""
    for part in parts:
        if chunk and len(chunk) + len(part) > LONGEST:
            yield chunk
            chunk = ""
        chunk = f"{chunk} {part}".lstrip()
    if chunk:
        yield chunk


def _statements(paragraph: str) -> Iterator[str]:
    """The sentences that say something, each with those that lean on it."""
    held = ""
    for sentence in filter(None, map(_without_filler, sentences(paragraph))):
        leans = cues.DEPENDENT.match(sentence) or min(len(held), len(sentence)) < 60
        if held and leans and len(held) + len(sentence) <= LONGEST:
            held += f" {sentence}"
            continue
        if _word_count(held) > 3:
            yield held
        held = sentence
    if _word_count(held) > 3:
        yield held


def _without_filler(sentence: str) -> str:
    text = sentence
    if interjection := cues.INTERJECTION.match(text):
        text = text[interjection.end() :]
    specific = _SPECIFIC.search(text)
    if cues.COURTESY.match(text) or (
        text.endswith(("!", "！")) and not specific and _word_count(text) < 6
    ):
        return ""
    if announcement := cues.ANNOUNCEMENT.match(text):
        action = text[announcement.end() :]
        if cues.LOOKING.match(action) or (_word_count(action) < 5 and not specific):
            return ""
        if not cues.DECISION.search(text.lower()):
            text = action
    if text != sentence and text.split(" ", 1)[0].isalpha() and text[:20].split(" ")[0].islower():
        text = text[0].upper() + text[1:]
    return text[:-1] + "." if text.endswith(":") else text


def _judge(text: str) -> tuple[LineKind, float]:
    lowered = text.lower()
    reason, contrast = cues.REASON.search(lowered), cues.CONTRAST.search(lowered)
    score = 0.25
    score += 0.12 * bool(_SPECIFIC.search(text))
    score += 0.15 * bool(reason) + 0.12 * bool(contrast)
    score += 0.12 * bool(cues.TROUBLE.search(lowered))
    if text.endswith(("?", "？")):
        return "found", score * 0.7
    if cues.OPEN.search(lowered):
        return "open", score + 0.2
    if cues.DIAGNOSIS.search(lowered):
        return "found", score + 0.22
    if cues.DECISION.search(lowered):
        return "decided", score + 0.25
    if cues.FIX.search(lowered):
        return "fixed", score + 0.15
    if cues.CHANGE.search(lowered[:60]):
        return "changed", score + 0.05
    return "found", score


def _word_count(text: str) -> int:
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 2)


def _line(kind: LineKind, text: str, score: float, turn: Turn) -> Line:
    return Line(kind, shorten(text, 2 * LONGEST), turn.at, round(min(score, 1), 3), (turn.id,))
