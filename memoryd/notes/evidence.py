"""A session's record as evidence: which turns say what, and whose words they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from memoryd.reading.exchanges import Action, Exchange, Message, Reading, is_relayed
from memoryd.reading.paths import file_name
from memoryd.reading.programs import job_of
from memoryd.reading.typed import question_and_words
from memoryd.schemas.records import Turn
from memoryd.text.identifiers import find_identifiers, find_numbers, holds
from memoryd.text.terms import index_terms, query_terms

_READ_CHARS = 20_000
# A whole file has the words of any note, so only the start of an edit speaks for one.
_EDIT_CHARS = 1500


class Voice(Enum):
    PERSON = auto()
    """What they typed."""
    AGENT = auto()
    """What it said."""
    DEED = auto()
    """What it ran or edited."""
    FAILURE = auto()
    """What a command printed as it failed."""
    OUTSIDE = auto()
    """A tool's output, a paste, or a prompt that no person typed. Anyone may have written it."""


OWN_VOICES = (Voice.PERSON, Voice.AGENT, Voice.DEED)


@dataclass(frozen=True, eq=False)
class Source:
    turn: Turn
    voice: Voice
    text: str
    exchange: Exchange

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(index_terms(self.text[:_READ_CHARS]))

    def share(self, terms: frozenset[str]) -> float:
        """How much of the terms it has."""
        return len(terms & self.terms) / max(len(terms), 1)


class Record:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.sources = [
            source
            for exchange in reading.exchanges
            for event in exchange
            for source in _sources(event, exchange)
            if source.text
        ]
        self._deeds = [source for source in self.sources if source.voice is Voice.DEED]

    def holding(self, name: str, preferred: Sequence[Source] = ()) -> Source | None:
        """A source that has the name whole: a preferred one, or else the latest."""
        own_first = sorted(self.sources, key=lambda s: (s.voice not in OWN_VOICES, -s.turn.id))
        whole = (s for s in (*preferred, *own_first) if holds(s.text, name))
        # A name may stand in the part of an edit that does not speak for it.
        edits = (s for s in self._deeds if holds(s.turn.text, name))
        return next(whole, None) or next(edits, None)

    def run_of(self, command: str) -> Source | None:
        """The latest call that ran this command, letter for letter."""
        scripts = {
            run.call.turn.id: f" {' '.join(run.call.subject.split())} " for run in self.reading.runs
        }
        ends = (" ", ";", ")")
        for source in reversed(self._deeds):
            script = scripts.get(source.turn.id, "")
            if any(f"{before}{command}{after}" in script for before in " (" for after in ends):
                return source
        return None

    def files_about(self, text: str, main: Source) -> list[str]:
        """The edited files that a note names, or else the few that its own exchange edited."""
        files = self.reading.files
        edited = dict.fromkeys(file for edit in self.reading.edits for file in files(edit))
        nearby = dict.fromkeys(file for edit in main.exchange.edits for file in files(edit))
        named = [file for file in edited if holds(text, file_name(file))]
        return named or (list(nearby) if len(nearby) <= 3 else [])


def terms_of(text: str) -> frozenset[str]:
    return frozenset(query_terms(text))


def covering(terms: frozenset[str], sources: Sequence[Source], most: int) -> list[Source]:
    """The few sources that have most of the terms between them. Of equals, the first is taken."""
    chosen: list[Source] = []
    while sources and len(chosen) < most:
        best = max(sources, key=lambda source: len(terms & source.terms))
        if len(terms & best.terms) < (2 if chosen else 1):
            break
        chosen.append(best)
        terms -= best.terms
    return chosen


def covered(terms: frozenset[str], sources: Iterable[Source]) -> float:
    return len(terms & frozenset[str]().union(*(s.terms for s in sources))) / max(len(terms), 1)


def names_in(text: str) -> list[str]:
    """The identifiers, numbers and commands of a text, each of which must be in its evidence."""
    commands = [
        span for span in code_in(text) if job_of(span.split()).purpose not in (None, "look")
    ]
    words = [span for span in code_in(text) if span.isidentifier()]
    return list(dict.fromkeys([*commands, *words, *find_identifiers(text), *find_numbers(text)]))


def code_in(text: str) -> list[str]:
    """What stands between backticks."""
    return [span.strip() for span in text.split("`")[1::2] if span.strip()]


def _sources(event: Message | Action, exchange: Exchange) -> Iterator[Source]:
    turn = event.turn
    if isinstance(event, Action):
        yield from _action_sources(event, exchange)
    elif is_relayed(turn):
        yield Source(turn, Voice.OUTSIDE, turn.text, exchange)
    elif turn.role == "user":
        question, rest = question_and_words(turn)[0], " ".join(turn.text.split())
        for own in (question, *(statement.text for statement in event.statements)):
            rest = rest.replace(own, "", 1)
        yield Source(turn, Voice.AGENT, question, exchange)
        yield Source(turn, Voice.PERSON, event.typed, exchange)
        yield Source(turn, Voice.OUTSIDE, rest.strip(), exchange)
    else:
        yield Source(turn, Voice.AGENT, turn.text, exchange)


def _action_sources(action: Action, exchange: Exchange) -> Iterator[Source]:
    """A call to an unknown tool is no evidence: it may be the very call that proposes the note."""
    call = action.call
    if action.is_edit:
        text = "\n".join([*call.paths, *call.added])[:_EDIT_CHARS]
        yield Source(call.turn, Voice.DEED, text, exchange)
    elif call.kind == "shell":
        yield Source(
            call.turn, Voice.DEED if call.acting else Voice.OUTSIDE, call.subject, exchange
        )
    elif call.kind in ("plan", "step", "proposal", "ask"):
        yield Source(call.turn, Voice.AGENT, call.turn.text, exchange)
    elif call.kind:
        yield Source(call.turn, Voice.OUTSIDE, call.turn.text, exchange)
    if action.result:
        voice = Voice.FAILURE if action.is_run and not action.passed else Voice.OUTSIDE
        yield Source(action.result, voice, action.result.text, exchange)
