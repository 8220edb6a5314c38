"""Judging a statement by what came after it, and telling when two statements say the same."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.worklog.tools import commit_in
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import query_terms

_SAME = 0.6
# What is taken away, up to where the sentence turns to what takes its place.
_UNDONE = re.compile(
    r"\b(?:remov(?:e|ed|ing)|revert(?:ed)?|undo|dropp?(?:ed)?|delet(?:e|ed)|replac(?:e|ed|ing)"
    r"|no longer (?:uses?|needs?)|instead of|switched from|without the) "
    r"(.{3,60}?)(?= (?:with|to|for|from|in|and|since|because|so|as|-)\b| - |[,;:(]|\.(?: |$)|$)",
    re.IGNORECASE,
)


class Hindsight:
    """What a session went on to take back."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        said = [(e.closing.id, s.raw) for e in exchanges if e.closing and e.edits for s in e.report]
        said += [(e.prompt.id, s) for e in exchanges if e.prompt for s in e.request]
        runs = (run for exchange in exchanges for run in exchange.runs)
        said += [
            (run.result.id, subject) for run in runs if (subject := commit_in(run.result.text))
        ]
        self._undone = [
            (turn_id, marks)
            for turn_id, text in said
            for thing in _UNDONE.findall(text)
            if (marks := _marks(thing))
        ]

    def is_overtaken(self, text: str, turn_id: int) -> bool:
        """Whether a later turn removed or replaced something that the text speaks of."""
        marks = _marks(_UNDONE.sub("", text))
        return any(later > turn_id and marks & undone for later, undone in self._undone)


def _marks(text: str) -> set[object]:
    """What is specific enough to mean the same thing elsewhere: names, and pairs of words."""
    names = [name for name in find_identifiers(text) if not re.search(r"[./]", name)]
    words = query_terms(" ".join(word for word in text.split() if word.isalpha()))
    return {*names, *pairwise(words)}


def overlap(first: Iterable[str], second: Iterable[str]) -> float:
    """The share of the smaller set of terms that the other has too."""
    a, b = set(first), set(second)
    return len(a & b) / max(min(len(a), len(b)), 1)


class Said:
    """Keeps a text from saying one thing twice."""

    def __init__(self) -> None:
        self._said: list[set[str]] = []

    def is_news(self, text: str) -> bool:
        """Whether the text adds to what was said. If so, it counts as said from now on."""
        terms = set(query_terms(text))
        if any(len(terms & earlier) >= _SAME * len(terms) for earlier in self._said):
            return False
        self._said.append(terms)
        return True
