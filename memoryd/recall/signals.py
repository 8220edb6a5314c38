"""The score of each candidate: a weighted sum of signals. These need no text."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd.recall.evidence import Evidence
from memoryd.schemas.records import DAY, Category
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Floats, Pool

Signals = dict[str, Floats]
Measure = Callable[[], NDArray[Any] | None]
"""A signal's value for each passage, or None if the query gives it nothing to go by."""

_ABOUT_THE_USER = re.compile(
    r"\b(?:the user|did I|I (?:said|asked|told|wanted|mentioned))\b", re.IGNORECASE
)
# The number of terms beyond which length is no further merit.
_FULL_LENGTH = 40


def score_candidates(evidence: Evidence, weights: RecallSettings, now: float) -> Signals:
    """Each signal's part of each candidate's score."""
    pool = evidence.pool
    measures: dict[str, Measure] = {
        "similarity": lambda: evidence.similarity,
        "bm25": lambda: evidence.bm25,
        "recency": lambda: _recency(pool, weights.half_life_days, now),
        "tier": lambda: pool.categories >= Category.META,
        "neighbours": evidence.neighbours,
        # Whoever gives a keyword or two wants the passage that has them, not the one beside it.
        "window": lambda: evidence.window() if len(evidence.query.terms) > 2 else None,
        "episode": evidence.episode,
        "session": evidence.session,
        "opening": lambda: evidence.in_turn * (pool.positions <= 2) / np.maximum(pool.positions, 1),
        "speaker": lambda: _speaker(evidence),
        "role": lambda: _role(evidence),
        "length": lambda: _length(pool),
        "date": lambda: _date(evidence),
    }
    return weigh(measures, weights)


def weigh(measures: Mapping[str, Measure], weights: RecallSettings) -> Signals:
    """A signal of weight 0 is not measured."""
    return {
        name: (weight * values).astype(np.float32)
        for name, measure in measures.items()
        if (weight := getattr(weights, name)) and (values := measure()) is not None
    }


def total(signals: Signals, count: int) -> Floats:
    return sum(signals.values(), np.zeros(count, np.float32))


def _recency(pool: Pool, half_life_days: float, now: float) -> Floats:
    age = np.maximum(now - pool.at, 0) / DAY
    recency: Floats = np.exp(-math.log(2) * age / half_life_days).astype(np.float32)
    return recency


def _speaker(evidence: Evidence) -> Floats | None:
    """The first that the query names is its subject. A memory may be about anyone."""
    if not (named := evidence.named_speakers):
        return None
    shares = dict.fromkeys(named, 0.6) | {named[0]: 1.0}
    by_speaker = np.array([shares.get(name, 0) for name in evidence.pool.speaker_names], np.float32)
    return np.where(evidence.in_turn, by_speaker[evidence.pool.speakers], 1)


def _role(evidence: Evidence) -> Floats:
    """Tool traffic matches many queries and answers few."""
    merits = np.zeros(max(Category) + 1, np.float32)
    merits[[Category.CALL, Category.RESULT]] = -0.8, -0.4
    if _ABOUT_THE_USER.search(evidence.query.text):
        merits[[Category.USER, Category.PREFERENCE]] = 2
        merits[Category.SEGMENT] = 1  # It quotes the user's instructions.
    return merits[evidence.pool.categories]


def _length(pool: Pool) -> Floats:
    """A short turn seldom says much. A memory is short by design."""
    lengths = np.where(pool.categories >= Category.FACT, _FULL_LENGTH, pool.lengths)
    shortfall: Floats = np.log((np.minimum(lengths, _FULL_LENGTH) + 3) / (_FULL_LENGTH + 3))
    return shortfall


def _date(evidence: Evidence) -> Floats | None:
    """1 within the period, fading over the days around it: slowly after, as news is told late."""
    if not (period := evidence.query.period):
        return None
    early, late = (period.since - evidence.pool.at) / DAY, (evidence.pool.at - period.until) / DAY
    nearness: Floats = np.exp(-np.maximum(np.maximum(early / 2, late / 7), 0)).astype(np.float32)
    return nearness
