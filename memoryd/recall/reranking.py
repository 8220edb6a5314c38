"""The optional cross-encoder, which reads the query and each of the best passages together."""

import asyncio

import numpy as np

from memoryd.models.reranker import Reranker
from memoryd.schemas.records import Passage
from memoryd.store.search import Floats

# How many times as much the reranker's opinion counts as the score so far.
_WEIGHT = 2


async def rerank(reranker: Reranker, query: str, passages: list[Passage], scores: Floats) -> Floats:
    """What to add to each score. It is never negative, so no unread passage overtakes these."""
    if len(passages) < 2:
        return np.zeros(len(passages), np.float32)
    judged = await asyncio.to_thread(reranker.score, query, [p.text for p in passages])
    # Scaled to the spread of the scores so far, since each model has a scale of its own.
    spread = _WEIGHT * max(float(scores.std()), 1e-3) / max(float(judged.std()), 1e-6)
    return np.asarray((judged - judged.min()) * spread, np.float32)
