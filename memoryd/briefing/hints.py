"""Choosing the notes and quotations that bear on a prompt, a file about to be edited or a failure.

To share a subject is not enough, since what is most like a prompt is an earlier request of the
same kind. A hint must also settle something. The bars come from `benchmarks/hints.py`'s replays.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from memoryd.briefing.choosing import Said
from memoryd.distill.classifier import classifier
from memoryd.distill.handoff import quotations
from memoryd.reading.paths import file_name
from memoryd.recall.questions import asks, subject_of
from memoryd.schemas.records import Handoff, Memory, Quote
from memoryd.text.identifiers import find_identifiers, is_identifier
from memoryd.text.terms import query_terms

# The cosines at which a text agrees with a prompt: of their terms, by rarity, and of their meaning.
LIKE_IN_WORDS = 0.17
LIKE_IN_MEANING = 0.5
LIKE_IN_WORDS_ALONE = 0.3
# A quote was not written to be read alone, so it must be nearer, and one that its handoff values.
QUOTE_LIKE_IN_MEANING = 0.55
NEEDED = 0.4
# An answer has this much of a question. Where function words are not known, it has only some.
MOST_OF_IT = 0.7
SOME_OF_IT = 1 / 3
SAME_IN_MEANING = 0.7
# How sure it must be that a quote about a file states a decision or a trap.
LASTING = 0.8
FEWEST_TERMS = 2
MOST_EMBEDDED = 8
_MOSTLY = 0.75
_ASKERS = ("user", "sender")
_QUESTION_MARKS = ("?", "？")
_LAST_LATIN = "\u024f"
_SLASH_BETWEEN_FILES = re.compile(r"(\w\.[a-z]{1,4})/")


@dataclass(frozen=True)
class Candidate:
    """A memory, or a quote with those that it cannot be read without."""

    source: Memory | Quote
    text: str
    parts: tuple[Quote, ...] = ()
    session_id: int = 0

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(query_terms(self.text))


def quoted(handoffs: Iterable[Handoff]) -> Iterator[Candidate]:
    """Every statement of the handoffs, but for questions."""
    for handoff in handoffs:
        placed = {(quote.turn, quote.place): quote for quote in handoff.quotes}
        found: dict[str, Candidate] = {}
        for quote in sorted(handoff.quotes, key=lambda quote: -quote.score):
            if quote.score and not quote.text.endswith(_QUESTION_MARKS):
                keys = [(quote.turn, place) for place in (quote.place, *quote.needs)]
                [whole] = quotations(placed[key] for key in keys if key in placed)
                candidate = Candidate(quote, whole.text, whole.quotes, handoff.session_id)
                found.setdefault(whole.text, candidate)
        yield from found.values()


def is_in_latin_script(text: str) -> bool:
    letters = [letter <= _LAST_LATIN for letter in text if letter.isalpha()]
    return sum(letters) >= _MOSTLY * len(letters)


class _Prompt:
    """A prompt's terms, of which those that the project seldom uses weigh most."""

    def __init__(self, text: str, among: Sequence[Candidate]) -> None:
        self.terms, self.subject = frozenset(query_terms(text)), subject_of(text)
        self._is_question = asks(text) or text.rstrip().endswith(_QUESTION_MARKS)
        self._is_latin = is_in_latin_script(text)
        self._uses = Counter(term for each in among for term in each.terms)
        self._statements = len(among)

    def likeness(self, candidate: Candidate) -> float:
        both = self._weight(self.subject) * self._weight(candidate.terms)
        return self._weight(self.subject & candidate.terms) / math.sqrt(both) if both else 0

    def is_answered_by(self, candidate: Candidate, meaning: float | None) -> bool:
        share = self._weight(self.terms & candidate.terms) / self._weight(self.terms)
        some_will_do = not self._is_latin or (meaning or 0) >= SAME_IN_MEANING
        return self._is_question and share >= (SOME_OF_IT if some_will_do else MOST_OF_IT)

    def is_settled_by(self, candidate: Candidate, meaning: float | None) -> bool:
        shared, least = len(self.subject & candidate.terms), LIKE_IN_MEANING
        if isinstance(quote := candidate.source, Quote):
            if quote.speaker in _ASKERS or quote.score < NEEDED or shared <= FEWEST_TERMS:
                return False
            least = QUOTE_LIKE_IN_MEANING
        words = self.likeness(candidate)
        if meaning is None:
            return shared > FEWEST_TERMS and words >= LIKE_IN_WORDS_ALONE
        return shared >= FEWEST_TERMS and words >= LIKE_IN_WORDS and meaning >= least

    def _weight(self, terms: Iterable[str]) -> float:
        # As if there were some more statements, so that a young project's terms weigh alike.
        return sum(math.log((self._statements + 20) / (self._uses[t] + 1)) for t in terms)


def for_subject(
    text: str, candidates: Sequence[Candidate], cosine: Callable[[str], float] | None
) -> list[Candidate]:
    """What answers a prompt's question, or else the one thing that best settles its subject.

    `cosine` compares a text's meaning with the prompt's, if a model can.
    """
    prompt = _Prompt(text, candidates)
    # Embedding is slow, so it is kept for those that would pass if their meaning agreed.
    hopeful = [
        each
        for each in candidates
        if each.terms & prompt.subject
        and len(each.terms - prompt.terms) >= FEWEST_TERMS
        and not (isinstance(each.source, Quote) and each.source.in_passing)
        and (prompt.is_answered_by(each, 1) or prompt.is_settled_by(each, 1))
    ]
    hopeful = sorted(hopeful, key=prompt.likeness, reverse=True)[:MOST_EMBEDDED]
    meaning = {each: cosine(each.text) if cosine else None for each in hopeful}
    hopeful.sort(key=lambda c: (bool(c.parts), -prompt.likeness(c) - (meaning[c] or 0)))
    said = Said()
    answers = [c for c in hopeful if prompt.is_answered_by(c, meaning[c]) and said.is_news(c.text)]
    return answers or [c for c in hopeful if prompt.is_settled_by(c, meaning[c])][:1]


def for_path(path: str, candidates: Iterable[Candidate]) -> list[Candidate]:
    """The newest quote that states a decision or a trap of a file."""
    about = (each for each in candidates if is_about_file(each.source, path))
    lasting = [each for each in about if isinstance(each.source, Quote) and _lasts(each.source)]
    return sorted(lasting, key=lambda each: -each.source.at)[:1]


def _lasts(quote: Quote) -> bool:
    kinds = "prompt_kinds" if quote.speaker in _ASKERS else "agent_kinds"
    odds = classifier(kinds).judge(quote.text)
    return sum(odds.get(kind, 0) for kind in ("decision", "trap", "rule", "preference")) >= LASTING


def is_about_file(said: Memory | Quote, path: str) -> bool:
    """Whether it names this file, or came of work on this file alone."""
    paths = said.files if isinstance(said, Quote) else said.paths.splitlines()
    return (len(paths) == 1 and is_end_of(path, paths[0])) or _names(said.text, path)


def _names(text: str, path: str) -> bool:
    """Whether a text has the end of the path, or the file's stem where that is no plain word."""
    stem = file_name(path).rpartition(".")[0] or file_name(path)
    if stem not in text:
        return False
    names = find_identifiers(text) + find_identifiers(_SLASH_BETWEEN_FILES.sub(r"\1 ", text))
    return any(is_end_of(path, name) for name in names) or (stem in names and is_identifier(stem))


def is_end_of(path: str, end: str) -> bool:
    whole, end = (each.replace("\\", "/").removeprefix("./").lstrip("/") for each in (path, end))
    return f"/{whole}".endswith(f"/{end}")
