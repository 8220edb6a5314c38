"""Lines from what the agent said."""

from collections.abc import Iterator

from memoryd.schemas.records import Line, LineKind, Turn
from memoryd.text.worklog import cues
from memoryd.text.worklog.quoting import shorten
from memoryd.text.worklog.statements import (
    LONGEST,
    is_specific,
    paragraphs,
    sentences,
    word_count,
)

_READ_CHARS = 40_000
_SHORT = 60


def agent_lines(turn: Turn, *, replying: bool, closing: bool) -> Iterator[Line]:
    """The agent's statements.

    A replying message is the first after a request or a failure, so what it proposes is news.
    A closing message is the last before the user speaks, so what it calls open was left open.
    """
    delegated = turn.speaker == "parent agent"
    weight = 0.7 if delegated or turn.form == "summary" else 1.0
    text = turn.text[:_READ_CHARS]
    statements = (s for paragraph in paragraphs(text) for s in _statements(paragraph, replying))
    for n, (statement, intended) in enumerate(statements):
        kind, score = _judge(statement, intended=intended, closing=closing)
        if delegated:
            kind, statement = "asked", f"Of a subagent: {statement}"
        score += 0.08 * ((closing or replying or delegated) and n < 2)
        score = round(min(weight * score * max(0.97**n, 0.75), 1), 3)
        yield Line(kind, shorten(statement, 2 * LONGEST), turn.at, score, (turn.id,))


def _statements(paragraph: str, replying: bool) -> Iterator[tuple[str, bool]]:
    """Sentences joined to those that lean on them, and whether they only state an intention."""
    groups: list[tuple[str, bool]] = []
    for sentence in sentences(paragraph):
        text, intended = _without_filler(sentence, replying)
        if not text:
            continue
        held, held_intended = groups[-1] if groups else ("", False)
        leans = intended or cues.DEPENDENT.match(text) or min(len(held), len(text)) < _SHORT
        if held and leans and len(held) + len(text) <= LONGEST:
            groups[-1] = f"{held} {text}", intended and held_intended
        else:
            groups.append((text, intended))
    for text, intended in groups:
        if word_count(text) > (3 if is_specific(text) else 6):
            yield text, intended


def _without_filler(sentence: str, replying: bool) -> tuple[str, bool]:
    text = sentence
    if interjection := cues.INTERJECTION.match(text):
        text = text[interjection.end() :]
    exclaims = text.endswith(("!", "！")) and word_count(text) < 6 and not is_specific(text)
    if exclaims or cues.COURTESY.match(text):
        return "", False
    announcement = cues.ANNOUNCEMENT.match(text)
    if announcement and not cues.DECISION.search(text.lower()):
        text = text[announcement.end() :]
        explained = cues.REASON.search(text) or cues.CONTRAST.search(text)
        if cues.LOOKING.match(text) or not (explained or replying) or word_count(text) < 3:
            return "", False
    text = cues.TRAILING_LOOK.sub(".", text)
    first_word = text.partition(" ")[0]
    if not sentence.startswith(first_word) and first_word.isalpha() and first_word.islower():
        text = text[0].upper() + text[1:]
    return text[:-1] + "." if text.endswith(":") else text, bool(announcement)


def _judge(text: str, *, intended: bool, closing: bool) -> tuple[LineKind, float]:
    """A decision scores above 0.6 only with its reason or the alternative that it beat."""
    lowered = text.lower()
    score = 0.25 + 0.12 * is_specific(text)
    score += 0.15 * bool(cues.REASON.search(lowered)) + 0.12 * bool(cues.CONTRAST.search(lowered))
    trouble = 0.12 * bool(cues.TROUBLE.search(lowered))
    if text.endswith(("?", "？")):
        return "found", score * 0.7
    if cues.OPEN.search(lowered):
        return "open" if closing else "found", score + 0.25
    hedged = cues.HEDGE.search(lowered)
    if cues.DECISION.search(lowered) and not hedged:
        return "decided", score + 0.23
    if cues.DIAGNOSIS.search(lowered):
        return "found", score + trouble + 0.2
    if intended and not hedged:
        return "decided", min(score, 0.5)
    if cues.FIX.search(lowered) and not hedged:
        return "fixed", score + trouble + 0.1
    if cues.CHANGE.search(lowered[:80]):
        return "changed", score + trouble + 0.05
    return "found", score + trouble
