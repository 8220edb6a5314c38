"""Choosing the lines that say the most in a given room."""

import re
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

from memoryd.schemas.records import Line

# A word, or one character of a script that has no spaces.
_TERM = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W\u3040-\u9fff]{4,}|\d+)")
_USUAL_LENGTH = 150


def choose(lines: Sequence[Line], room: int, overhead: int) -> list[Line]:
    """The best lines that fit in `room` characters, each costing `overhead` beside its text.

    A line is worth less once its words have been said, so a repeat gives way to news.
    """
    unique = list({line.text: line for line in sorted(lines, key=lambda x: x.score)}.values())
    queue = [(-_worth(line), n) for n, line in enumerate(unique)]
    heapify(queue)
    terms: dict[int, set[str]] = {}
    said = set[str]()
    chosen = []
    while queue and room > overhead:
        _, n = heappop(queue)
        line = unique[n]
        if len(line.text) + overhead > room:
            continue
        if n not in terms:
            terms[n] = _terms(line.text)
        news = len(terms[n] - said) / len(terms[n]) if terms[n] else 1
        worth = _worth(line) * (0.3 + 0.7 * news**0.5)
        if queue and worth < -queue[0][0]:
            heappush(queue, (-worth, n))
        elif news:
            chosen.append(line)
            said |= terms[n]
            room -= len(line.text) + overhead
    place = {line.text: n for n, line in enumerate(lines)}
    return sorted(chosen, key=lambda line: (line.at, line.turns[-1:], place[line.text]))


def _worth(line: Line) -> float:
    return line.score * float(min(_USUAL_LENGTH / max(len(line.text), 1), 1) ** 0.2)


def _terms(text: str) -> set[str]:
    words = [pair or word for pair, word in _TERM.findall(text.lower())]
    return {f"{a} {b}" for a, b in zip(["", *words], words, strict=False)}
