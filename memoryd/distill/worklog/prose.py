"""Work-log lines from messages: what the user asked, and what the agent said."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.reading.exchanges import Action, Message, Reading, is_relayed
from memoryd.reading.outputs import error_reports
from memoryd.reading.sentences import shorten, without_folders, word_count
from memoryd.reading.statements import COLONS, Statement, read_statements
from memoryd.schemas.records import Line, LineKind, Turn
from memoryd.text.authorship import typed_text
from memoryd.text.failures import error_lines

_LONGEST = 360
# A shorter sentence stays with its neighbour.
_SHORT = 60
_SPECIFIC = re.compile(r"`|\d|\w[_./]\w|[a-z][A-Z]|\"")
# What a statement is worth, for each thing that the classifier may take it for.
_WORTH = {
    "decision": 0.6,
    "trap": 0.55,
    "open": 0.45,
    "slip": 0.48,
    "detail": 0.4,
    "outcome": 0.32,
    "filler": 0.08,
}
_LIKELY = 0.5
# Choices are rare among the sentences that it was fitted on, so even a plain one has low odds.
_CHOICE = 0.2


class _Place(NamedTuple):
    """A message's place in the session, which hints at its importance in any language."""

    replies: bool  # To a request or a failure.
    acted_on: bool  # An edit comes next.
    closing: bool
    reports_edits: bool  # It closes an exchange that changed files.
    final: bool  # It closes one, and nothing was changed after it.


class _Judgement(NamedTuple):
    odds: dict[str, float]
    chooses: bool
    worth: float


@dataclass
class _Passage:
    """Statements that are told in one line, after what they stand under."""

    lead: str
    statements: list[Statement]

    @property
    def text(self) -> str:
        parts = [self.lead]
        for statement in self.statements:
            ended = parts[-1].endswith((".", "!", "?", "。", "！", "？", *COLONS))
            parts += [" " if ended else "; "] if len(parts) > 1 else []
            parts.append(statement.text)
        text = shorten("".join(parts), 2 * _LONGEST)
        return f"{text[:-1]}." if text.endswith(":") else text  # What it led to is not here.


def message_lines(reading: Reading) -> Iterator[Line]:
    last_edit = max((edit.turn.id for edit in reading.edits), default=0)
    for exchange in reading.exchanges:
        events = [None, *([exchange.prompt] if exchange.prompt else []), *exchange.events, None]
        for before, event, after in zip(events, events[1:], events[2:], strict=False):
            if not isinstance(event, Message):
                continue
            turn = event.turn
            if turn.form == "message" and is_relayed(turn):
                sender = "Of a subagent" if turn.speaker == "parent agent" else "Not typed"
                yield from _document_lines(turn, f"{sender}: ", read_statements(turn.text), 0.4)
            elif turn.form == "message" and turn.role == "user":
                yield from _request_lines(event)
            else:
                replies = isinstance(before, Message) or bool(before and before.errors)
                acted_on = isinstance(after, Action) and after.is_edit
                closing = event is exchange.closing
                reports, final = closing and bool(exchange.edits), closing and turn.id > last_edit
                yield from _agent_lines(event, _Place(replies, acted_on, closing, reports, final))


def _agent_lines(message: Message, place: _Place) -> Iterator[Line]:
    turn = message.turn
    statements = read_statements(turn.text) if turn.role == "user" else message.statements
    # A brief lead-in to a call says what the call itself records better.
    announces = statements and statements[-1].leads_in and word_count(statements[-1].text) < 14
    told = statements[:-1] if announces else statements
    kept = [statement for statement in told if not _is_filler(statement, place)]
    # Before an edit, the step that follows a finding is its conclusion.
    follows = kept and kept[-1] is not statements[-1] and kept[-1].block == statements[-1].block
    conclusion = statements[-1:] if follows and place.acted_on else []
    kept += [step for step in conclusion if word_count(step.text) > 7]
    for n, passage in enumerate(_passages(kept, statements)):
        text = passage.text
        specific = bool(_SPECIFIC.search(text))
        is_list = passage.statements[0].depth > 0  # Its items mean little one by one.
        said = [text] if is_list else [statement.text for statement in passage.statements]
        best = max(map(_judge, said), key=lambda judgement: judgement.worth)
        # A brief remark with no name in it makes no sense away from the turns around it.
        if word_count(text) <= (3 if specific else 6 if place.closing or best.chooses else 9):
            continue
        kind: LineKind = "found"
        score = best.worth + 0.12 * specific + 0.08 * (n < 2 and any(place))
        if text.endswith(("?", "？")):
            score *= 0.7
        elif best.chooses and not is_list:
            kind = "decided"
        elif best.odds["open"] > _LIKELY and place.final:
            kind = "open"
        elif place.reports_edits and _judge(said[0]).odds["outcome"] > _LIKELY:
            kind = "changed"
        score *= 0.8 if len(text) < _SHORT and kind == "found" else 1
        score *= max(0.97**n, 0.75) * (0.7 if turn.form == "summary" else 1)
        yield _line(kind, text, score, turn)


def _is_filler(statement: Statement, place: _Place) -> bool:
    """A name, or a place in a report, makes a statement worth more than its wording shows."""
    if statement.role != "text" or statement.depth:
        return False
    judgement = _judge(statement.text)
    bar = 0.9 if _SPECIFIC.search(statement.text) else 0.7 if place.closing else _LIKELY
    return judgement.odds["filler"] > bar and not judgement.chooses


@lru_cache(maxsize=8192)  # Each context of a session judges its recent sentences again.
def _judge(sentence: str) -> _Judgement:
    odds = classifier("agent_kinds").judge(sentence)
    chooses = classifier("choices").judge(sentence)["choice"] > _CHOICE
    worth = sum(_WORTH[label] * chance for label, chance in odds.items())
    return _Judgement(odds, chooses, _WORTH["decision"] if chooses else worth)


def _passages(kept: Sequence[Statement], statements: Sequence[Statement]) -> Iterator[_Passage]:
    """Join the items of a list, and each short sentence to its neighbour in the paragraph."""
    leads = {s.under for s in statements if s.under is not None and statements[s.under].leads_in}
    told_as_lead = {statements[place] for place in leads}

    def lead_of(statement: Statement) -> int | None:
        place = statement.under
        while place is not None and place not in leads:
            place = statements[place].under
        return place

    body = (s for s in kept if s.role != "heading" and s not in told_as_lead)
    for (place, block), group in groupby(body, lambda s: (lead_of(s), -1 if s.depth else s.block)):
        lead = "" if place is None else _lead(statements, place)
        passage, length = _Passage(lead, []), 0
        for statement in group:
            size = len(statement.text)
            belongs = block < 0 or min(length, size) < _SHORT
            if length and not (belongs and length + size < _LONGEST * (2 / 3 if block < 0 else 1)):
                yield passage
                passage, length = _Passage(lead, []), 0
            passage.statements.append(statement)
            length += size
        yield passage


def _lead(statements: Sequence[Statement], place: int) -> str:
    """A lead-in of a word or two, such as "It:", needs the one that it stands under."""
    lead = statements[place]
    outer = _lead(statements, lead.under) if lead.under is not None and len(lead.text) < 9 else ""
    return f"{outer}{shorten(lead.text.rstrip(':：'), 160)}: "


def _request_lines(prompt: Message) -> Iterator[Line]:
    """Yield lines for what a user typed, and for the error and the prose in what they pasted."""
    turn = prompt.turn
    if len(turn.text) <= _LONGEST:
        requests = [typed_text(turn).replace("```", " ")]
    else:
        # A log may follow the request with no empty line between them.
        opening = filter(_is_prose, typed_text(turn).split("\n", 1)[:1])
        requests = _chunks([statement.text for statement in prompt.statements] or list(opening))
    for n, request in enumerate(requests):
        words, specific = word_count(request), bool(_SPECIFIC.search(request))
        if words > 2 or specific:
            # A very short request is usually a reply. A long one makes its point at either end.
            score = min(0.4 + 0.04 * words + 0.3 * specific, 0.95) if words > 3 else 0.4
            score = max(score * 0.8 ** min(n, len(requests) - n), 0.3)
            yield _line("asked", without_folders(" ".join(request.split())), score, turn)
    typed = " ".join(" ".join(requests).split())
    # A line that a pasted diff adds may speak of errors, but is not one.
    rest = [
        line
        for line in turn.text.split("\n")
        if not line.startswith("+") and (" ".join(line.split()) not in typed or not line.strip())
    ]
    if len(turn.text) > _LONGEST or not typed:
        if errors := error_lines("\n".join(rest)):
            yield _line("failed", f"The user saw: {error_reports(errors)[0]}", 0.8, turn)
        yield from _document_lines(turn, "Also sent: ", read_statements("\n".join(rest)), 0.45)


def _chunks(sentences: Sequence[str]) -> list[str]:
    chunks: list[str] = []
    for sentence in sentences:
        if chunks and len(chunks[-1]) + len(sentence) * (len(sentence) > _SHORT) <= _LONGEST:
            chunks[-1] += f" {sentence}"
        else:
            chunks.append(sentence)
    return chunks


def _document_lines(
    turn: Turn, opening: str, statements: Sequence[Statement], score: float
) -> Iterator[Line]:
    """Yield the prose of a prompt that no person is known to have typed, marked as such."""
    prose = [statement for statement in statements if _is_prose(statement.text)]
    for n, passage in enumerate(_passages(prose, statements)):
        if word_count(text := passage.text) > 3:
            worth = (score + 0.12 * bool(_SPECIFIC.search(text))) * max(0.95**n, 0.6)
            yield _line("asked", opening + text, worth, turn)


def _is_prose(text: str) -> bool:
    """Unlike a log or code, which runs on with no sentence's end, or has few plain words."""
    words = text.split()
    plain = sum(word.strip(".,:;!?()").isalpha() or not word.isascii() for word in words)
    return len(text) <= 2 * _LONGEST and 2 * plain >= len(words)


def _line(kind: LineKind, text: str, score: float, turn: Turn) -> Line:
    return Line(kind, text, turn.at, round(min(score, 1), 3), (turn.id,))
