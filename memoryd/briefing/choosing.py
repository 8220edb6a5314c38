"""Choosing which statements of a project's sessions to quote, in the room that is left."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import mul

from memoryd.distill.handoff import with_needs
from memoryd.schemas.records import Handoff, Quote
from memoryd.text.terms import query_terms

# A statement counts for this much less with each session of work that came after its own.
OLDER_COUNTS_FOR = 0.92
# Room is left empty rather than given to a statement that is worth less than this.
LEAST_WORTH = 0.03
# How much a statement's length counts against it, from 0 (not at all) to 1 (in proportion).
LENGTH_COUNTS = 0.7
# One that shares this much with a statement that was already given says the same.
REPEATS = 0.65
# The first statement of a turn must carry a line by itself, so being short is no merit in it.
# It is worth this much of its score.
ALONE = 0.4
# Once this much of a turn is quoted, more of it is worth half, so that no report takes the page.
HALF_AFTER_CHARS = 900
_USUAL_CHARS = 150
_LINE_CHARS = len('- Agent: "" (t12345)\n')
_HEADING_CHARS = 60


@lru_cache(maxsize=2048)  # Each quote is compared many times, and again in the next briefing.
def _terms(text: str) -> frozenset[str]:
    return frozenset(query_terms(text))


def _shared(terms: frozenset[str], others: Iterable[frozenset[str]]) -> float:
    """The largest share of the terms that one of the others has."""
    return max(map(len, map(terms.intersection, others)), default=0) / max(len(terms), 1)


class Said:
    """Keeps a text from saying one thing twice."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._said = list(map(_terms, texts))

    def repeats(self, text: str) -> float:
        """The largest share of the text's terms that one earlier text has."""
        return _shared(_terms(text), self._said)

    def add(self, text: str) -> None:
        self._said.append(_terms(text))

    def is_news(self, text: str) -> bool:
        """Whether the text adds to what was said. If so, it counts as said from now on."""
        if news := self.repeats(text) < REPEATS:
            self.add(text)
        return news


def choose_quotes(
    handoffs: Sequence[Handoff], room: int, said: Said, wanted: Callable[[Quote], bool] = bool
) -> list[Quote]:
    """Of sessions given newest first, the quotes that are worth most and fit so many characters."""
    weights = list(accumulate((OLDER_COUNTS_FOR ** _size(h) for h in handoffs), mul, initial=1.0))
    by_turn: dict[int, list[Quote]] = defaultdict(list)
    queue: list[tuple[float, Quote, int]] = []
    for number, handoff in enumerate(handoffs):
        for quote in filter(wanted, handoff.quotes):
            by_turn[quote.turn].append(quote)
            queue.append((-weights[number] * quote.score * ALONE, quote, number))
    heapify(queue)
    chosen: dict[Quote, None] = {}
    quoted, sessions = Counter[int](), set[int]()
    while queue and -queue[0][0] >= LEAST_WORTH and room > _LINE_CHARS:
        _, quote, number = heappop(queue)
        if quote in chosen or len(quote.text) > room:
            continue
        if (repeated := said.repeats(quote.text)) >= REPEATS and not _turns_it(quote, chosen):
            continue
        opens = quote.turn not in quoted
        worth = weights[number] * quote.score * (ALONE if opens else _brevity(quote))
        worth *= (1 - repeated**2) / (1 + (quoted[quote.turn] / HALF_AFTER_CHARS) ** 2)
        if queue and worth < -queue[0][0]:
            heappush(queue, (-worth, quote, number))
            continue
        new = [each for each in with_needs(quote, by_turn[quote.turn]) if each not in chosen]
        cost = sum(len(each.text) + 3 for each in new)
        cost += _LINE_CHARS + len(quote.question) if opens else 0
        cost += 0 if number in sessions else _HEADING_CHARS
        if cost > room:
            continue
        room -= cost
        chosen |= dict.fromkeys(new)
        quoted[quote.turn] += cost
        sessions.add(number)
        said.add(quote.text)
        for each in by_turn[quote.turn] if opens else ():  # They no longer have to stand alone.
            heappush(queue, (-weights[number] * each.score * _brevity(each), each, number))
    return list(chosen)


def _brevity(quote: Quote) -> float:
    return float((_USUAL_CHARS / (len(quote.text) + 40)) ** LENGTH_COUNTS)


def _turns_it(quote: Quote, chosen: Iterable[Quote]) -> bool:
    """Whether it is the later word on what a chosen quote says, and may have changed that."""
    terms, rivals = _terms(quote.text), []
    for each in chosen:
        theirs = _terms(each.text)
        if len(theirs & terms) / max(len(theirs), 1) >= REPEATS / 2:
            if each.at >= quote.at:
                return False
            rivals.append(theirs)
    return bool(rivals) and _shared(terms, rivals) < 1


def _size(handoff: Handoff) -> float:
    """How far a session pushes earlier ones into the past: 1 for a piece of work."""
    return min(0.3 + sum(quote.score for quote in handoff.quotes) / 2, 2)
