"""Choosing which statements of a project's sessions to quote, in the room that is left."""

from collections.abc import Callable, Iterable, Sequence
from heapq import heapify, heappop, heappush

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
# A statement alone is harder to follow than one beside others of its turn, and so worth less.
ALONE = 0.6
_USUAL_CHARS = 150
_LINE_CHARS = len('- Agent: "" (t12345)\n')
_HEADING_CHARS = 60


class Said:
    """Keeps a text from saying one thing twice."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._said = [set(query_terms(text)) for text in texts]

    def repeats(self, text: str) -> float:
        """The largest share of the text's terms that one earlier text has."""
        terms = set(query_terms(text))
        return max((len(terms & said) for said in self._said), default=0) / max(len(terms), 1)

    def add(self, text: str) -> None:
        self._said.append(set(query_terms(text)))

    def is_news(self, text: str) -> bool:
        """Whether the text adds to what was said. If so, it counts as said from now on."""
        if news := self.repeats(text) < REPEATS:
            self.add(text)
        return news


def choose_quotes(
    handoffs: Sequence[Handoff], room: int, said: Said, wanted: Callable[[Quote], bool] = bool
) -> list[Quote]:
    """Of sessions given newest first, the quotes that are worth most and fit so many characters."""
    queue: list[tuple[float, int, float, Quote, int]] = []
    weight = 1.0
    for number, handoff in enumerate(handoffs):
        for quote in filter(wanted, handoff.quotes):
            worth = weight * quote.score * (_USUAL_CHARS / (len(quote.text) + 40)) ** LENGTH_COUNTS
            queue.append((-worth, len(queue), worth, quote, number))
        weight *= OLDER_COUNTS_FOR ** _size(handoff)
    heapify(queue)
    chosen: dict[Quote, None] = {}
    turns, sessions = set[int](), set[int]()
    while queue and -queue[0][0] >= LEAST_WORTH and room > _LINE_CHARS:
        _, order, full, quote, number = heappop(queue)
        if quote in chosen or len(quote.text) > room:
            continue
        if (repeated := said.repeats(quote.text)) >= REPEATS and not _turns_it(quote, chosen):
            continue
        worth = full * (1 - repeated**2) * (1 if quote.turn in turns else ALONE)
        if queue and worth < -queue[0][0]:
            heappush(queue, (-worth, order, full, quote, number))
            continue
        new = [each for each in with_needs(quote, handoffs[number].quotes) if each not in chosen]
        cost = sum(len(each.text) + 3 for each in new)
        cost += 0 if quote.turn in turns else _LINE_CHARS + len(quote.question)
        cost += 0 if number in sessions else _HEADING_CHARS
        if cost <= room:
            room -= cost
            chosen |= dict.fromkeys(new)
            turns.add(quote.turn)
            sessions.add(number)
            said.add(quote.text)
    return list(chosen)


def _turns_it(quote: Quote, chosen: Iterable[Quote]) -> bool:
    """Whether it is the later word on what a chosen quote says, and may have changed that."""
    like = Said([quote.text])
    rivals = [each for each in chosen if like.repeats(each.text) >= REPEATS / 2]
    adds = Said(each.text for each in rivals).repeats(quote.text) < 1
    return adds and bool(rivals) and all(each.at < quote.at for each in rivals)


def _size(handoff: Handoff) -> float:
    """How far a session pushes earlier ones into the past: 1 for a piece of work."""
    return min(0.3 + sum(quote.score for quote in handoff.quotes) / 2, 2)
