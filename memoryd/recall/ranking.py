"""Putting candidates in order: by score, without near-copies, and reranked.

The relevance floor returns nothing when nothing stored is about the query.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from memoryd.models.embedder import Reranker
from memoryd.recall.candidates import names_file
from memoryd.recall.questions import subject_of
from memoryd.recall.signals import Evidence, Shortlist, Signals, score
from memoryd.schemas.records import Category, Passage, Ref
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Floats, Ints
from memoryd.store.tables import Tables

_NUMBER = re.compile(r"\d+")
_TOOL_OUTPUT = (Category.RESULT, Category.FAILURE)
# In fewer words, a part of another passage may mean its opposite: "use it", "never use it".
_LONG_ENOUGH = 12
_MOST_ALIKE = 3

# Among fewer candidates than this, a chance resemblance is less likely.
_MANY = 200
# How far a cosine must be above the third best to stand out, and its least share of the floor.
_CLEAR_LEAD = 0.2
_NEARLY = 0.9


class RepeatFilter:
    """Rejects passages that only repeat those that it has already admitted."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._pairs: set[tuple[str, str]] = set()
        self._alike: Counter[Ref | str] = Counter()

    def admit(self, passage: Passage) -> bool:
        """Whether to keep the passage. Memories are always kept, as small differences matter."""
        words = passage.text.split()
        text, pairs = " ".join(words), set(pairwise(words))
        if passage.ref.kind != "memory":
            # A distillation quotes turns, with a few words of its own.
            spare = len(pairs) // 4 if passage.ref.kind == "distillation" else 0
            said = len(words) >= _LONG_ENOUGH and len(pairs - self._pairs) <= spare
            if said or text in self._texts or self._one_too_many(passage, text):
                return False
        self._texts.add(text)
        self._pairs |= pairs
        return True

    def _one_too_many(self, passage: Passage, text: str) -> bool:
        """Count passages of one meta, or outputs that differ only in numbers, against a cap."""
        if passage.category is Category.META:
            kind: Ref | str = passage.ref
        elif passage.category in _TOOL_OUTPUT:
            kind = _NUMBER.sub("0", text)
        else:
            return False
        self._alike[kind] += 1
        return self._alike[kind] > _MOST_ALIKE


# How many passages beyond the limit are read, since their wording may lift them into it.
_SPARE = 14


class ScoreTable:
    """What each signal contributes to each candidate's score."""

    def __init__(self, ids: Ints, signals: Signals) -> None:
        self._row_of = {passage_id: row for row, passage_id in enumerate(ids.tolist())}
        self._signals = signals
        self.scores: Floats = sum(signals.values(), np.zeros(len(ids), np.float32))

    def rows(self, passages: Sequence[Passage]) -> Ints:
        return np.array([self._row_of[passage.id] for passage in passages], np.int64)

    def add(self, name: str, rows: Ints, values: Floats) -> None:
        self._signals.setdefault(name, np.zeros(len(self._row_of), np.float32))[rows] = values
        self.scores[rows] += values

    def of(self, passages: Sequence[Passage]) -> list[dict[str, float]]:
        """Return each passage's score by signal, or nothing if it was not a candidate."""
        rows = [self._row_of[passage.id] for passage in passages if passage.id in self._row_of]
        table = np.array(list(self._signals.values()), ndmin=2).T
        values = iter(table[rows].astype(np.float64).round(4).tolist() if self._signals else ())
        return [
            dict(zip(self._signals, next(values, ()), strict=True)) if p.id in self._row_of else {}
            for p in passages
        ]


async def shortlist(
    evidence: Evidence,
    request: Recall,
    weights: RecallSettings,
    tables: Tables,
    least: int,
) -> tuple[list[Passage], ScoreTable]:
    """Return the best passages in order, reading more until enough pass the filters.

    It keeps `least` passages if that is more than the limit, and all it read if there is a budget.
    """
    ids = evidence.pool.ids
    parts = ScoreTable(ids, score(evidence, weights))
    waiting = np.argsort(-parts.scores, kind="stable")
    if request.strict:
        waiting = waiting[is_clearly_relevant(evidence, weights.strict_floor)[waiting]]
    ranked: list[Passage] = []
    repeats, size = RepeatFilter(), max(request.limit + _SPARE, least)
    while len(waiting) and len(ranked) < request.limit:
        passages = await tables.passages.get(ids[waiting[:size]].tolist())
        waiting, size = waiting[size:], size * 4
        if not (passages := [p for p in passages if names_file(p, request.file)]):
            continue
        rows, items = parts.rows(passages), [passage.ref.id for passage in passages]
        used = await tables.accesses.uses(items) if weights.cognitive else {}
        uses = np.array([used.get(passage.ref, 0) for passage in passages])
        for name, values in score(Shortlist(evidence.query, passages, uses), weights).items():
            parts.add(name, rows, values)
        best = [passages[n] for n in np.argsort(-parts.scores[rows], kind="stable").tolist()]
        kept = best if weights.plain or request.copies else filter(repeats.admit, best)
        ranked += islice(kept, None if request.budget else max(request.limit, least))
    scores = parts.scores[parts.rows(ranked)]
    return [ranked[n] for n in np.argsort(-scores, kind="stable").tolist()], parts


async def rerank(reranker: Reranker, query: str, passages: list[Passage], scores: Floats) -> Floats:
    """Return what the cross-encoder adds to each score: never negative, so these stay on top."""
    if len(passages) < 2:
        return np.zeros(len(passages), np.float32)
    texts = [f"{p.speaker}: {p.text}" if p.speaker else p.text for p in passages]
    judged = await asyncio.to_thread(reranker.score, query, texts)
    # Scaled to the spread of the scores so far, since each model has a scale of its own.
    spread = max(float(scores.std()), 1e-3) / max(float(judged.std()), 1e-6)
    return np.asarray((judged - judged.min()) * spread, np.float32)


def is_clearly_relevant(evidence: Evidence, floor: float) -> NDArray[np.bool_]:
    """Mark the candidates that reach the floor, or are much more similar than the rest."""
    similarity = np.nan_to_num(evidence.pool.similarity)
    background = float(np.sort(similarity)[-3]) if len(similarity) >= 3 else 0
    stands_out = similarity >= max(floor * _NEARLY, background + _CLEAR_LEAD)
    return (evidence.relevance >= floor) | stands_out


def is_off_topic(evidence: Evidence, floor: float) -> bool:
    """Whether even the best candidate is below the floor."""
    if evidence.unembedded.all():
        floor /= 2  # Keywords alone undervalue a paraphrase.
    chance = 0.45 + 0.55 * min(len(evidence.pool) / _MANY, 1)
    below = floor > 0 and float(evidence.relevance.max()) < floor * chance
    return below and not _asks_about_a_stored_time(evidence)


def _asks_about_a_stored_time(evidence: Evidence) -> bool:
    """Whether the query asks only about a period ("what did we do yesterday?") that has matches."""
    period, at = evidence.query.period, evidence.pool.at
    if not period or not ((period.since <= at) & (at < period.until)).any():
        return False
    return not subject_of(evidence.query.text)
