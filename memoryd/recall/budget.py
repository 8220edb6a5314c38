"""Choosing the hits that a limit and a budget allow."""

import re
from collections.abc import Iterable
from dataclasses import replace

from memoryd.schemas.records import Passage
from memoryd.text.terms import index_terms
from memoryd.text.tokens import CHARS_PER_TOKEN

_SENTENCE_START = re.compile(r"^|(?<=[.!?] )|(?<=[\n。])")
_WORD = re.compile(r"\S+")


def assemble_within_budget(
    ranked: Iterable[Passage], limit: int, budget: int | None, terms: tuple[str, ...]
) -> list[Passage]:
    """The best passages that fit. If the very best does not, it is cut to fit."""
    room = float("inf") if budget is None else budget * CHARS_PER_TOKEN
    chosen: list[Passage] = []
    for passage in ranked:
        if len(passage.text) > room:
            if chosen:
                continue
            passage = _best_part(passage, int(room), terms)
        chosen.append(passage)
        room -= len(passage.text)
        if len(chosen) == limit:
            break
    return chosen


def _best_part(passage: Passage, size: int, terms: tuple[str, ...]) -> Passage:
    """Cut the passage to `size` characters, keeping the part with the most query terms."""
    text, wanted = passage.text, set(terms)
    starts = [found.start() for found in _SENTENCE_START.finditer(text)]
    held = {n: len(wanted.intersection(index_terms(text[n : n + size]))) for n in starts}
    start = max(starts, key=lambda n: (held[n], n if held[n] else -n))
    if not held[start]:  # The terms are deep in a sentence, if anywhere.
        words = (w for w in _WORD.finditer(text) if wanted.intersection(index_terms(w[0])))
        start = next((word.start() for word in words), start)
    return replace(passage, start=passage.start + start, text=text[start : start + size])
