"""Reading the best candidates, and putting them in their final order."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from memoryd.recall.copies import Copies
from memoryd.recall.evidence import Evidence
from memoryd.recall.floor import is_clearly_relevant
from memoryd.recall.scope import names_file
from memoryd.recall.signals import Signals, score_candidates, total
from memoryd.recall.wording import score_passages
from memoryd.schemas.records import Passage
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Floats, Ints
from memoryd.store.tables import Tables

# How many passages beyond the limit are read, since their wording may lift them into it.
_SPARE = 25


class Parts:
    """Each signal's part of each candidate's score."""

    def __init__(self, ids: Ints, signals: Signals) -> None:
        self._row_of = {passage_id: row for row, passage_id in enumerate(ids.tolist())}
        self._signals = signals

    def rows(self, passages: Sequence[Passage]) -> Ints:
        return np.array([self._row_of[passage.id] for passage in passages], np.int64)

    def add(self, name: str, passages: Sequence[Passage], values: Floats) -> None:
        column = self._signals.setdefault(name, np.zeros(len(self._row_of), np.float32))
        column[self.rows(passages)] = values

    def scores(self) -> Floats:
        return total(self._signals, len(self._row_of))

    def of(self, passage: Passage) -> dict[str, float]:
        """Empty for a passage that was no candidate."""
        if (row := self._row_of.get(passage.id)) is None:
            return {}
        return {name: round(values.item(row), 4) for name, values in self._signals.items()}


async def shortlist(
    evidence: Evidence,
    request: Recall,
    weights: RecallSettings,
    tables: Tables,
    now: float,
    least: int,
) -> tuple[list[Passage], Parts]:
    """Best first. It reads on until filters and near-copies leave enough.

    It keeps `least` passages if that is more than the limit, and all it read if there is a budget.
    """
    ids = evidence.pool.ids
    parts = Parts(ids, score_candidates(evidence, weights, now))
    waiting = np.argsort(-parts.scores(), kind="stable")
    if request.strict:
        waiting = waiting[is_clearly_relevant(evidence, weights.strict_floor)[waiting]]
    ranked: list[Passage] = []
    copies, size = Copies(), max(request.limit + _SPARE, least)
    while len(waiting) and len(ranked) < request.limit:
        passages = await tables.passages.get(ids[waiting[:size]].tolist())
        waiting, size = waiting[size:], size * 4
        if not (passages := [p for p in passages if names_file(p, request.file)]):
            continue
        rows = parts.rows(passages)
        signals = await score_passages(passages, rows, evidence, weights, tables)
        for name, values in signals.items():
            parts.add(name, passages, values)
        best = [passages[n] for n in np.argsort(-parts.scores()[rows], kind="stable").tolist()]
        kept = best if weights.plain else filter(copies.admit, best)
        ranked += islice(kept, None if request.budget else max(request.limit, least))
    scores = parts.scores()[parts.rows(ranked)]
    return [ranked[n] for n in np.argsort(-scores, kind="stable").tolist()], parts
