"""Choosing the hits that a limit and a budget allow."""

from collections.abc import Iterable
from dataclasses import replace

from memoryd.schemas.records import Passage
from memoryd.text.tokens import CHARS_PER_TOKEN


def assemble_within_budget(
    ranked: Iterable[Passage], limit: int, budget: int | None
) -> list[Passage]:
    """The best passages that fit. If the very best does not, it is cut to fit."""
    room = float("inf") if budget is None else budget * CHARS_PER_TOKEN
    chosen: list[Passage] = []
    seen = set()
    for passage in ranked:
        if len(chosen) == limit:
            break
        words = (passage.ref.kind == "memory" and passage.ref, " ".join(passage.text.split()))
        if words in seen or (chosen and len(passage.text) > room):
            continue
        if len(passage.text) > room:
            passage = replace(passage, text=passage.text[: int(room)])
        seen.add(words)
        chosen.append(passage)
        room -= len(passage.text)
    return chosen
