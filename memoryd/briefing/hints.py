"""Choosing the notes and quotations that bear on a prompt, a file about to be edited or a failure.

Each has some signs, from 0 to 1. Their weights were set by reading `benchmarks/hints.py`'s replays.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from memoryd.briefing.choosing import Said
from memoryd.distill.classifier import classifier
from memoryd.distill.handoff import quotations
from memoryd.reading.paths import file_name
from memoryd.schemas.records import Handoff, Memory, Quote
from memoryd.text.identifiers import find_identifiers, is_identifier
from memoryd.text.terms import query_terms

MOST_WEIGHED = 14
MOST_OF_A_TURN = 3
# No one statement can cover more terms of a prompt than this.
_FULL_TERMS = 12
_MOSTLY = 0.75
_ASKERS = ("user", "sender")
# One that is worth this much less than the best would only water it down.
_BEHIND = 0.2
_LAST_LATIN = "\u024f"

Signs = dict[str, float]

# likeness: of the words. cosine: of the meaning. turn: of the whole message. asked: of its prompt.
# needed: by the next session, as a handoff scores it. request: a prompt that settles nothing.
_OF_A_SOURCE = {"needed": 0.45, "note": 0.38, "request": -0.25, "in passing": -0.15}
BY_MEANING = {"likeness": 0.62, "cosine": 0.74, "turn cosine": 0.25, "asked cosine": 0.14}
BY_MEANING |= {"every term": 0.45} | _OF_A_SOURCE
BY_WORDS = {"likeness": 2.6, "turn share": 0.4, "asked share": 0.5} | _OF_A_SOURCE
FOR_A_FILE = {"likeness": 2, "named": 0.3, "edited": 0.2, "settles": 0.75} | _OF_A_SOURCE
FOR_A_FAILURE = {"likeness": 2, "settles": 1, "needed": 1}


@dataclass(frozen=True)
class Candidate:
    """A memory, or a quote with those that it cannot be read without."""

    source: Memory | Quote
    text: str
    parts: tuple[Quote, ...] = ()
    session_id: int = 0

    @cached_property
    def terms(self) -> frozenset[str]:
        return _terms(self.text)


class Match(NamedTuple):
    """How well the best passage of a turn or a memory matched the search."""

    terms: frozenset[str] = frozenset()
    cosine: float = 0


def quoted(handoffs: Iterable[Handoff]) -> Iterator[Candidate]:
    """Every statement of the handoffs, but for questions."""
    for handoff in handoffs:
        placed = {(quote.turn, quote.place): quote for quote in handoff.quotes}
        found: dict[str, Candidate] = {}
        for quote in sorted(handoff.quotes, key=lambda quote: -quote.score):
            if quote.score and not quote.text.endswith(("?", "？")):
                keys = [(quote.turn, place) for place in (quote.place, *quote.needs)]
                [whole] = quotations(placed[key] for key in keys if key in placed)
                candidate = Candidate(quote, whole.text, whole.quotes, handoff.session_id)
                found.setdefault(whole.text, candidate)
        yield from found.values()


def is_in_latin_script(text: str) -> bool:
    letters = [letter <= _LAST_LATIN for letter in text if letter.isalpha()]
    return sum(letters) >= _MOSTLY * len(letters)


class Subject:
    """What a prompt is about: its terms, of which those that the project seldom uses weigh most."""

    def __init__(self, prompt: str, among: Sequence[Candidate]) -> None:
        self.terms = _terms(prompt)
        self._uses = Counter(term for each in among for term in each.terms)
        self._statements = len(among)
        self._whole = self.weight(self.terms)

    def weight(self, terms: Iterable[str]) -> float:
        # As if there were some more statements, so that a young project's terms weigh alike.
        return sum(math.log((self._statements + 20) / (self._uses[t] + 1)) for t in terms)

    def share(self, terms: frozenset[str]) -> float:
        """How much of the prompt these terms cover."""
        coverable = self._whole * min(_FULL_TERMS / max(len(self.terms), 1), 1)
        return min(self.weight(terms & self.terms) / max(coverable, 1e-9), 1)

    def likeness(self, terms: frozenset[str]) -> float:
        """The cosine of the prompt and the terms."""
        both = self._whole * self.weight(terms)
        return self.weight(terms & self.terms) / math.sqrt(both) if both else 0

    def signs(self, candidate: Candidate) -> Signs:
        found = dict.fromkeys(_OF_A_SOURCE, 0.0) | {"likeness": self.likeness(candidate.terms)}
        if not isinstance(quote := candidate.source, Quote):
            return found | {"note": 1}
        return found | {
            "needed": math.sqrt(quote.score),
            "request": 1 - _settles(quote) if quote.speaker in _ASKERS else 0,
            "in passing": quote.in_passing,
        }


def for_subject(
    subject: Subject,
    candidates: Sequence[Candidate],
    matches: Callable[[Candidate], Sequence[Match]],
    cosine: Callable[[str], float] | None,
) -> list[Candidate]:
    """Those that bear on a prompt, best first.

    `matches` gives the search's match for a candidate's own turn, and then for the prompt that
    led to it. `cosine` compares a text with the subject, if a model can.
    """

    def promise(candidate: Candidate) -> float:
        found = matches(candidate)
        setting = max(subject.share(match.terms) + match.cosine for match in found)
        needed = candidate.source.score if isinstance(candidate.source, Quote) else 1
        return subject.likeness(candidate.terms) + 0.25 * setting + 0.15 * needed

    def signs(candidate: Candidate) -> Signs:
        own, asked = matches(candidate)
        found = subject.signs(candidate)
        found |= {"turn share": subject.share(own.terms), "asked share": subject.share(asked.terms)}
        if cosine:
            found["every term"] = len(subject.terms) > 1 and subject.terms <= candidate.terms
            found |= {"turn cosine": own.cosine, "asked cosine": asked.cosine}
            found["cosine"] = cosine(candidate.text)
        return found

    # Embedding is slow, so only the likeliest are weighed.
    news = [each for each in candidates if each.terms - subject.terms]
    likeliest = _few_of_each_turn(sorted(news, key=promise, reverse=True))[:MOST_WEIGHED]
    return _likely({each: signs(each) for each in likeliest}, BY_MEANING if cosine else BY_WORDS)


def for_path(path: str, subject: Subject, candidates: Sequence[Candidate]) -> list[Candidate]:
    """The quotes about a file that are worth knowing before it is edited, best first."""
    found = {}
    for each in candidates:
        if not isinstance(quote := each.source, Quote):
            continue
        named, edited = _names(each.text, path), any(is_end_of(path, f) for f in quote.files)
        if (named or edited) and each.terms - subject.terms:
            share = 1 / len(quote.files) if edited else 0
            own = {"named": named, "edited": share, "settles": _settles(quote)}
            found[each] = subject.signs(each) | own
    return _likely(found, FOR_A_FILE)


def for_error(subject: Subject, remarks: Sequence[Candidate]) -> list[Candidate]:
    """Of what an agent said after a failure, whatever explains it, best first."""
    found = {
        each: subject.signs(each) | {"settles": _settles(each.source)}
        for each in remarks
        if isinstance(each.source, Quote)
    }
    return _likely(found, FOR_A_FAILURE)


def _settles(quote: Quote) -> float:
    """How likely it is to say something that goes on being true."""
    kinds = "prompt_kinds" if quote.speaker in _ASKERS else "agent_kinds"
    odds = classifier(kinds).judge(quote.text)
    return sum(odds.get(kind, 0) for kind in ("decision", "trap", "fact", "rule", "preference"))


def is_about_file(memory: Memory, path: str) -> bool:
    """Whether a memory applies to this file, or names it."""
    return any(is_end_of(path, p) for p in memory.paths.splitlines()) or _names(memory.text, path)


def _names(text: str, path: str) -> bool:
    """Whether a text has the end of the path, or the file's stem where that is no plain word."""
    stem = _stem(path)
    if stem not in text:
        return False
    names = find_identifiers(text)
    return any(is_end_of(path, name) for name in names) or (stem in names and is_identifier(stem))


def _stem(path: str) -> str:
    return file_name(path).rpartition(".")[0] or file_name(path)


def is_end_of(path: str, end: str) -> bool:
    whole, end = (each.replace("\\", "/").removeprefix("./").lstrip("/") for each in (path, end))
    return f"/{whole}".endswith(f"/{end}")


def _few_of_each_turn(candidates: Iterable[Candidate]) -> list[Candidate]:
    kept, taken = [], Counter[object]()
    for each in candidates:
        turn = each.source.turn if isinstance(each.source, Quote) else each
        taken[turn] += 1
        if taken[turn] <= MOST_OF_A_TURN:
            kept.append(each)
    return kept


def _likely(signs: Mapping[Candidate, Signs], weights: Mapping[str, float]) -> list[Candidate]:
    """Those whose weighted signs reach 1, best first, and of equals the newest."""
    worth = {c: sum(weights[name] * each[name] for name in weights) for c, each in signs.items()}
    least = max(1, max(worth.values(), default=0) - _BEHIND)
    best = sorted((c for c in worth if worth[c] >= least), key=lambda c: (-worth[c], -c.source.at))
    said = Said()
    return [candidate for candidate in best if said.is_news(candidate.text)]


@lru_cache(maxsize=8192)
def _terms(text: str) -> frozenset[str]:
    return frozenset(query_terms(text))
