"""Choosing the lines that say the most in a given room."""

import re
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

from memoryd.schemas.records import Line

# A longer word, a number, or one character of a script that has no spaces.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{3,}|\d+")
_USUAL_LENGTH = 150
# Requests score highest, but a log of them alone tells no story. Past a share they are worth less.
_ASKED_SHARE = 0.4
_CROWDED = 0.4


class Selection:
    """Lines taken best first. One whose words have been said is worth less, so news wins."""

    def __init__(self, overhead: int) -> None:
        """Each line costs `overhead` characters beside its text."""
        self._overhead = overhead
        self._taken: dict[str, Line] = {}
        self._place: dict[str, int] = {}
        self._said = set[tuple[str, str]]()
        self._asked = self._spent = 0  # In characters.

    def take(self, lines: Sequence[Line], room: int) -> None:
        """Add the best of the lines, up to `room` more characters."""
        for line in lines:
            self._place.setdefault(line.text, len(self._place))
        # Of equal lines the later goes first: it is nearer to how things stand.
        queue = [(-_worth(line), -line.at, n) for n, line in enumerate(lines)]
        heapify(queue)
        whole = self._spent + room
        while queue:
            _, age, n = heappop(queue)
            line = lines[n]
            cost = len(line.text) + self._overhead
            if cost > room or line.text in self._taken:
                continue
            phrases = _phrases(line.text)
            news = len(phrases - self._said) / len(phrases) if phrases else 1
            worth = _worth(line) * (0.3 + 0.7 * news**0.5)
            if line.kind == "asked" and self._asked > whole * _ASKED_SHARE:
                worth *= _CROWDED
            if queue and worth < -queue[0][0]:
                heappush(queue, (-worth, age, n))
            elif news or line.kind == "asked":
                self._taken[line.text] = line
                self._said |= phrases
                self._asked += cost * (line.kind == "asked")
                self._spent += cost
                room -= cost

    def in_time_order(self) -> list[Line]:
        lines = self._taken.values()
        return sorted(lines, key=lambda line: (line.at, line.turns[-1:], self._place[line.text]))


def _worth(line: Line) -> float:
    return line.score * float(min(_USUAL_LENGTH / max(len(line.text), 1), 1) ** 0.2)


def _phrases(text: str) -> set[tuple[str, str]]:
    words = _WORD.findall(text.lower())
    return set(zip(["", *words], words, strict=False))
