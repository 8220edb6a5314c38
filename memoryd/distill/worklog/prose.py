"""Work-log lines from messages: what the agent said, and what the user asked."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import (
    LONGEST,
    error_reports,
    is_specific,
    paragraphs,
    sentences,
    shorten,
    without_folders,
    word_count,
)
from memoryd.schemas.records import Line, LineKind, Turn
from memoryd.text.failures import error_lines
from memoryd.text.identifiers import find_identifiers

_READ_CHARS = 40_000
_SHORT = 60
_REMARK_WORDS = 10
_PLAIN_WORD = re.compile(r"[a-zß-ÿ]+(?:'[a-z]+)?,?")


class Place(NamedTuple):
    """A message's position among the turns, which hints at its importance in any language."""

    replying: bool  # The first after a request or a failure.
    acted_on: bool  # An edit comes next.
    closing: bool  # The last before the user speaks: a report.
    final: bool  # Closing, and nothing was changed after it.


class _Statement(NamedTuple):
    text: str
    observes: bool  # It says how things are,
    intends: bool  # or what the agent is about to do, or both.


def agent_lines(turn: Turn, place: Place) -> Iterator[Line]:
    """Yield a scored line for each statement in an agent's message that can stand alone."""
    delegated = turn.speaker == "parent agent"
    weight = 0.7 if delegated or turn.form == "summary" else 1.0
    text = turn.text[:_READ_CHARS]
    statements = (s for paragraph in paragraphs(text) for s in _statements(paragraph, place))
    for n, statement in enumerate(s for s in statements if delegated or _stands_alone(s, place)):
        kind, score = _classify(statement, place)
        text = shorten(statement.text, 2 * LONGEST)
        if delegated:
            kind, text = "asked", f"Of a subagent: {text}"
        prominent = place.closing or place.replying or place.acted_on or delegated
        if n < 2 and statement.observes and prominent:
            score += 0.08
        score = round(min(weight * score * max(0.97**n, 0.75), 1), 3)
        yield Line(kind, text, turn.at, score, (turn.id,))


def _statements(paragraph: str, place: Place) -> Iterator[_Statement]:
    """Yield a paragraph's sentences without filler, joining those that depend on each other."""
    groups: list[_Statement] = []
    for sentence in sentences(paragraph):
        if not (new := _without_filler(sentence, in_context=place.replying or bool(groups))):
            continue
        if groups and _depends_on(new, groups[-1]):
            held = groups.pop()
            text = f"{held.text} {new.text}"
            new = _Statement(text, held.observes or new.observes, held.intends or new.intends)
        groups.append(new)
    return (s for s in groups if word_count(s.text) > (3 if is_specific(s.text) else 6))


def _stands_alone(statement: _Statement, place: Place) -> bool:
    """Whether the statement makes sense without the turns around it."""
    text, lowered = statement.text, statement.text.lower()
    telling = (cues.DECISION, cues.DIAGNOSIS, cues.OPEN, cues.FIX, cues.CHANGE)
    unnamed = cues.POINTING.match(text) and not find_identifiers(text)
    dangling = unnamed or (len(text) < _SHORT and lowered.endswith((" this.", " that.")))
    # If it opens with an unexplained "it" or "that", only its first sentence can justify it.
    said = sentences(text)[0].lower() if dangling else lowered
    if _explains(said) or any(cue.search(said) for cue in telling):
        return True
    if dangling:
        return False
    if is_specific(text):
        return True
    # A step with no name and no reason is better told by the calls that follow it.
    return statement.observes and (place.closing or word_count(text) >= _REMARK_WORDS)


def _depends_on(new: _Statement, held: _Statement) -> bool:
    short = min(len(held.text), len(new.text)) < _SHORT
    fits = len(held.text) + len(new.text) <= LONGEST
    return fits and (short or new.intends or bool(cues.DEPENDENT.match(new.text)))


def _without_filler(sentence: str, *, in_context: bool) -> _Statement | None:
    text = sentence
    if interjection := cues.INTERJECTION.match(text):
        text = text[interjection.end() :]
    exclaims = text.endswith(("!", "！")) and word_count(text) < 6 and not is_specific(text)
    if not text or exclaims or cues.COURTESY.match(text):
        return None
    if cues.PRESENTING.match(text) and not is_specific(text):
        return None
    if announcement := cues.ANNOUNCEMENT.match(text):
        action = text[announcement.end() :]
        # On its own a short announcement is a fragment. After a finding, it is the conclusion.
        least = 3 if in_context or _explains(action) else 9
        if cues.LOOKING.match(action) or word_count(action) < least:
            return None
        if not cues.DECISION.search(text.lower()):
            text = action
    text = cues.TRAILING_LOOK.sub(".", text)
    first_word = text.partition(" ")[0]
    if not sentence.startswith(text[:20]) and _PLAIN_WORD.fullmatch(first_word):
        text = text[0].upper() + text[1:]
    text = text[:-1] + "." if text.endswith(":") else text
    return _Statement(text, observes=not announcement, intends=bool(announcement))


def _explains(lowered: str) -> int:
    """Count 1 if the text gives a reason, and 1 if it names a rejected alternative."""
    return bool(cues.REASON.search(lowered)) + bool(cues.CONTRAST.search(lowered))


def _classify(statement: _Statement, place: Place) -> tuple[LineKind, float]:
    """Return a statement's kind and score. A decision reaches 0.6 only if explicit or explained."""
    lowered = statement.text.lower()
    explains = _explains(lowered)
    score = 0.25 + 0.12 * is_specific(statement.text) + 0.14 * explains
    if lowered.endswith(("?", "？")):
        return "found", score * 0.7
    if cues.OPEN.search(lowered):
        return "open" if place.final else "found", score + 0.25
    sure = not cues.HEDGE.search(lowered)
    if sure and cues.DECISION.search(lowered):
        return "decided", score + 0.23
    if sure and statement.intends and explains:
        return "decided", score + 0.12 * statement.observes
    if sure and not statement.observes:
        return "decided", score - 0.05
    score += 0.12 * bool(cues.TROUBLE.search(lowered))
    if cues.DIAGNOSIS.search(lowered):
        return "found", score + 0.2
    if sure and cues.FIX.search(lowered):
        return "fixed", score + 0.1
    if cues.CHANGE.search(lowered[:80]) and not lowered.startswith(("when ", "if ")):
        return "changed", score + 0.05
    return "found", score


_REQUEST_CHARS = 20_000
_PASTED = re.compile(
    r"""
      [{};\[]$ | ^[<{}\]$➜+@│┃] | ^"[^"]*": | ^(?:at\ \S+\ \(|File\ "|//|Traceback)
    | ^\[?\d[\d:T./-]{7} | ^\S+:\d+ | ^[\w.]*(?i:error|exception|fatal)(?:\[\w+\])?:
    """,
    re.VERBOSE,
)


def request_lines(turn: Turn) -> Iterator[Line]:
    """Yield lines for what a user asked, and for the main error in what they pasted."""
    said, pasted = _separate(turn.text)
    chunks = list(_chunks(sentence for line in said for sentence in sentences(line)))
    for n, chunk in enumerate(chunks):
        if word_count(chunk) > 2 or is_specific(chunk):
            # A long message makes its point at the start or at the end.
            depth = min(n, len(chunks) - n)
            score = max(_request_score(chunk) * 0.8**depth, 0.3)
            yield Line("asked", shorten(chunk, 2 * LONGEST), turn.at, round(score, 3), (turn.id,))
    # A line that a pasted diff adds may speak of errors, but is not one.
    if errors := error_lines("\n".join(line for line in pasted if not line.startswith("+"))):
        yield Line("failed", f"The user saw: {error_reports(errors)[0]}", turn.at, 0.8, (turn.id,))


def _request_score(request: str) -> float:
    """Score a request by its length and detail. A very short one is usually just a reply."""
    if (words := word_count(request)) <= 3:
        return 0.4
    return min(0.4 + 0.04 * words + 0.3 * is_specific(request), 0.95)


def _separate(text: str) -> tuple[list[str], list[str]]:
    """Split a message into the lines that the user wrote and those that look like code or a log."""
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
    if len(words) > _REQUEST_CHARS:
        pasted.append(words)
        words = words[: _REQUEST_CHARS // 2] + "\n" + words[-_REQUEST_CHARS // 2 :]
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
