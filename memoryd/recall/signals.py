"""The score of each candidate: a weighted sum of signals."""

import math

import numpy as np

from memoryd.schemas.records import DAY, Category, Ref
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Floats, Pool, length_factor
from memoryd.store.tables import Tables

Signals = dict[str, Floats]


async def score_candidates(
    pool: Pool, weights: RecallSettings, tables: Tables, now: float
) -> Signals:
    """Each signal's part of each candidate's score. A signal of weight 0 is not computed."""
    signals: Signals = {}
    if weights.similarity:
        signals["similarity"] = weights.similarity * np.nan_to_num(pool.similarity)
    if weights.bm25:
        signals["bm25"] = weights.bm25 * _bm25(pool)
    if weights.recency:
        signals["recency"] = weights.recency * _recency(pool, weights.half_life_days, now)
    if weights.cognitive:
        signals["cognitive"] = weights.cognitive * await _cognitive(pool, tables)
    if weights.tier:
        signals["tier"] = weights.tier * (pool.categories >= Category.META).astype(np.float32)
    return signals


def _bm25(pool: Pool) -> Floats:
    scores: Floats = (pool.matches @ pool.idf) * length_factor(pool.lengths, pool.mean_length)
    return scores / max(float(scores.max(initial=0)), 1e-9)


def _recency(pool: Pool, half_life_days: float, now: float) -> Floats:
    age = np.maximum(now - pool.at, 0) / DAY
    recency: Floats = np.exp(-math.log(2) * age / half_life_days).astype(np.float32)
    return recency


async def _cognitive(pool: Pool, tables: Tables) -> Floats:
    counts = np.zeros(len(pool), np.float32)
    for ref, uses in (await tables.accesses.uses(np.unique(pool.item_ids).tolist())).items():
        for row in np.flatnonzero(pool.item_ids == ref.id):
            if Ref(Category(pool.categories[row]).kind, ref.id) == ref:
                counts[row] = uses
    return counts / (counts + 2)
