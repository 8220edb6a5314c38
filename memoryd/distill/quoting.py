"""Scoring each statement of a session for how much the next session needs it.

The model is fitted on a strong model's notes by `training/evaluate.py`. It reads a statement's
words, and cues that say where it stands and what happened after it. No cue is a veto.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memoryd.distill.classifier import Classifier, classifier
from memoryd.reading.exchanges import Action, Exchange, Message, Reading, is_relayed
from memoryd.reading.sentences import shorten, word_count
from memoryd.reading.statements import Statement
from memoryd.reading.typed import question_and_words
from memoryd.schemas.records import Quote, Speaker
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import query_terms

LONGEST_QUOTE = 500
# The labels say what is needed, not what makes sense alone, as a remark in mid-work seldom does.
IN_PASSING = 0.6
# The reply to a request says more than it does, unless it also tells how the person wants things.
ANSWERED = 0.45
_LASTING_KINDS = ("rule", "preference", "decision", "fact", "todo")
# A briefing never has room for more of one session.
KEPT_CHARS = 9000
_MOST_STATEMENTS = 80
_WHOLE_PROMPT = 320
_FEWEST_TERMS = 2
_FEW_FILES = 4
_COUNTS = (1, 2, 3, 5, 9, 17, 33)
_SHARES = (0.01, 0.2, 0.4, 0.6, 0.8)
_ODDS = (0.05, 0.2, 0.5, 0.8)
# A sentence that opens with one of these needs the sentence before it.
_LEANING = frozenset(
    """this that these those it its they them so but however instead otherwise which then both
    also""".split()  # noqa: SIM905
)
# The speaker's own label for work that is put off.
_TO_DO = re.compile(
    r"^(?:still )?to[ -]?do\b[^.:]{0,20}: \S|\b(?:we|i) still (?:need|have to) \S", re.IGNORECASE
)


@dataclass(frozen=True)
class Candidate:
    message: Message
    place: int
    speaker: Speaker
    cues: list[str]
    files: tuple[str, ...]
    before_report: bool
    """It was said before the agent reported on the work."""

    @property
    def statement(self) -> Statement:
        return self.message.statements[self.place]


def quotes_of(reading: Reading, model: Classifier | None = None) -> tuple[Quote, ...]:
    """The session's best statements and those that they need, in order."""
    judge = (model or classifier("quotes")).judge
    scored = [
        (judge(c.statement.text, c.cues)["needed"] * _standing_alone(c), c)
        for c in candidates(reading)
    ]
    kept: dict[tuple[int, int], Quote] = {}
    room = KEPT_CHARS
    for score, candidate in sorted(scored, key=lambda pair: -pair[0]):
        if (room := room - len(candidate.statement.text)) < 0:
            break
        quote = _quote(candidate, candidate.place, round(score, 3))
        kept[quote.turn, quote.place] = quote
        for place in quote.needs:
            kept.setdefault((quote.turn, place), _quote(candidate, place, 0))
    return tuple(kept[key] for key in sorted(kept))


def _standing_alone(candidate: Candidate) -> float:
    """How much of its worth a statement keeps beside the report that ended its exchange."""
    if not candidate.before_report:
        return 1
    if candidate.speaker != "user":
        return IN_PASSING
    odds = classifier("prompt_kinds").judge(candidate.statement.text)
    return ANSWERED + sum(odds[kind] for kind in _LASTING_KINDS)


def _quote(candidate: Candidate, place: int, score: float) -> Quote:
    turn, statements = candidate.message.turn, candidate.message.statements
    statement = statements[place]
    question = shorten(question_and_words(turn)[0], 200) if turn.role == "user" else ""
    # A person's sentences lean on each other more than a report's do, so a short prompt is whole.
    whole = 0 < len(candidate.message.typed) <= _WHOLE_PROMPT
    return Quote(
        speaker=candidate.speaker,
        text=shorten(statement.text, LONGEST_QUOTE),
        turn=turn.id,
        at=turn.at,
        score=score,
        place=place,
        needs=tuple(range(len(statements))) if whole else _needs(statements, place),
        form="lead" if statement.leads_in else "text" if statement.role == "text" else "item",
        goes_on=any(after.depth > 0 for after in statements[place + 1 : place + 2]),
        to_do=bool(_TO_DO.search(statement.text)),
        question=question,
        files=candidate.files,
        in_passing=candidate.before_report and candidate.speaker == "agent",
    )


def _needs(statements: Sequence[Statement], place: int) -> tuple[int, ...]:
    """The places of the statements without which this one would be misread."""
    statement, needed = statements[place], set[int]()
    if place and _leans(statement) and not statements[place - 1].leads_in:
        needed.add(place - 1)
    # A heading is no lead-in to a list that other paragraphs part from it.
    if (under := statement.under) is not None and all(
        s.depth for s in statements[under + 1 : place + 1]
    ):
        needed.add(under)
    if statement.leads_in and place + 1 < len(statements):
        needed.add(place + 1)
    return tuple(sorted(needed))


def _leans(statement: Statement) -> bool:
    first = statement.text.lower().replace("’", "'").partition(" ")[0].partition("'")[0]
    return statement.role == "text" and first.rstrip(",") in _LEANING


def candidates(reading: Reading) -> Iterator[Candidate]:
    """Every statement that says something, with its cues."""
    session = _Session(reading)
    for number, exchange in enumerate(reading.exchanges):
        around, files = session.exchange_cues(number), session.few_files(number)
        for message in exchange.messages:
            speaker = _speaker(message)
            kind = "closing" if message is exchange.closing else speaker
            setting = [*around, *_message_cues(message, exchange)]
            for place, statement in enumerate(message.statements[:_MOST_STATEMENTS]):
                terms = session.terms(statement)
                if len(terms) >= _FEWEST_TERMS and statement.role != "code":
                    own = [*_own_cues(message, place), *session.term_cues(terms, message, number)]
                    cues = [*own, *(f"{kind} {cue}" for cue in ("", *own, *setting))]
                    early = kind in ("agent", "user") and bool(exchange.closing)
                    yield Candidate(message, place, speaker, cues, files, early)


def _speaker(message: Message) -> Speaker:
    if is_relayed(message.turn):
        return "sender"
    if message.turn.form == "summary":
        return "summary"
    return "user" if message.turn.role == "user" else "agent"


def _message_cues(message: Message, exchange: Exchange) -> list[str]:
    turn = message.turn
    before = [action for action in exchange.actions[-200:] if action.turn.id < turn.id][-3:]
    return [
        _level("statements", len(message.statements)),
        _level("edits to come", sum(edit.turn.id > turn.id for edit in exchange.edits[-40:])),
        f"after a failure {any(action.error for action in before)}",
        f"answer {bool(turn.tool)}",
        f"prompt {message is exchange.prompt}",
    ]


def _own_cues(message: Message, place: int) -> Iterator[str]:
    statement, statements = message.statements[place], message.statements
    text = statement.text
    yield f"{statement.role} {min(statement.depth, 2)}"
    yield _level("place", place)
    yield _level("block", statement.block)
    yield _level("to the end", len(statements) - 1 - place)
    yield _level("words", word_count(text), (4, 7, 11, 16, 24, 36))
    yield _level("names", len(find_identifiers(text)))
    yield f"ends {text[-1] if text[-1] in ':：?？!！.。' else ''}"
    yield f"leans {_leans(statement)}"
    model = "prompt_kinds" if message.turn.role == "user" else "agent_kinds"
    for label, odds in classifier(model).judge(text).items():
        yield _level(f"{model} {label}", odds, _ODDS)
    if statement.under is not None:
        yield from (f"under {term}" for term in query_terms(statements[statement.under].text)[:3])


class _Session:
    """What the cues need to know of a whole session, worked out once."""

    def __init__(self, reading: Reading) -> None:
        self._exchanges = reading.exchanges
        self._terms: dict[str, frozenset[str]] = {}
        self._files = [
            {f for edit in e.edits for f in reading.files(edit)} for e in self._exchanges
        ]
        self._last_edit = {file: n for n, files in enumerate(self._files) for file in files}
        self._working = [n for n, exchange in enumerate(self._exchanges) if exchange.edits]
        self._requests = [self._said(exchange.prompt) for exchange in self._exchanges]
        self._reports = [self._said(exchange.closing) for exchange in self._exchanges]
        self._named = [frozenset(query_terms(" ".join(files))) for files in self._files]
        subjects = (run.commit.subject for run in reading.runs if run.commit)
        self._committed = frozenset(query_terms(" ".join(subjects)))
        self._uses = Counter[str]()
        self._first_used: dict[str, int] = {}
        self._last_used: dict[str, int] = {}
        for message in (event for event in reading.events if isinstance(event, Message)):
            for term in self._said(message):
                self._uses[term] += 1
                self._first_used.setdefault(term, message.turn.id)
                self._last_used[term] = message.turn.id

    def terms(self, statement: Statement) -> frozenset[str]:
        if statement.text not in self._terms:
            self._terms[statement.text] = frozenset(query_terms(statement.text[:LONGEST_QUOTE]))
        return self._terms[statement.text]

    def few_files(self, number: int) -> tuple[str, ...]:
        files = self._files[number]
        return tuple(sorted(files)) if len(files) <= _FEW_FILES else ()

    def exchange_cues(self, number: int) -> list[str]:
        exchange, files = self._exchanges[number], self._files[number]
        following = (
            self._exchanges[number + 1].prompt if number + 1 < len(self._exchanges) else None
        )
        reaction = following.statements[:2] if following and following.typed else []
        judge = classifier("prompt_kinds").judge
        complaint = max((judge(each.text)["complaint"] for each in reaction), default=0)
        again = self._said(following)
        edited_again = {file for file in files if self._last_edit[file] > number}
        return [
            f"first {number == 0}",
            f"closed {exchange.closing is not None}",
            f"commits {any(run.commit for run in exchange.runs)}",
            f"ends failing {_ends_failing(exchange.runs)}",
            _level("files", len(files)),
            _level("calls", len(exchange.actions) // 2),
            _level("exchanges after", len(self._exchanges) - 1 - number),
            _level("work after", len(self._working) - bisect_right(self._working, number)),
            _level("edited again", _share(files, edited_again), _SHARES),
            _level("complaint", complaint, _ODDS),
            _level("asked again", _share(again, self._requests[number]), _SHARES),
        ]

    def term_cues(self, terms: frozenset[str], message: Message, number: int) -> list[str]:
        turn_id = message.turn.id
        own_report = message is self._exchanges[number].closing
        later = self._reports[number + own_report : number + 12]
        shares = {
            "in the request": _share(terms, self._requests[number]),
            "in a file's name": _share(terms, self._named[number]),
            "in a commit": _share(terms, self._committed),
            "in a later report": max((_share(terms, report) for report in later), default=0),
            "new": sum(self._first_used[term] == turn_id for term in terms) / len(terms),
            "last said": sum(self._last_used[term] == turn_id for term in terms) / len(terms),
            "central": sum(self._uses[term] > 2 for term in terms) / len(terms),
        }
        return [_level(name, share, _SHARES) for name, share in shares.items()]

    def _said(self, message: Message | None) -> frozenset[str]:
        statements = message.statements[:_MOST_STATEMENTS] if message else []
        return frozenset[str]().union(*map(self.terms, statements))


def _ends_failing(runs: Sequence[Action]) -> bool:
    return bool(runs) and not runs[-1].passed


def _share(part: frozenset[str] | set[str], whole: frozenset[str] | set[str]) -> float:
    return len(part & whole) / max(len(part), 1)


def _level(name: str, value: float, edges: Sequence[float] = _COUNTS) -> str:
    """Name a number by its range, so that a linear model can weigh each range by itself."""
    return f"{name} {bisect_right(edges, value)}"
