"""Running a recall: find candidates, rank them, and return the hits that fit the budget."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder, Reranker
from memoryd.models.loading import LazyModel
from memoryd.recall import ranking
from memoryd.recall.answering import BEST_FEW, Answer, answer
from memoryd.recall.candidates import find_candidates, first_probe
from memoryd.recall.hits import Marker
from memoryd.recall.leads import LeadFinder, LooseEnds
from memoryd.recall.query import read_query
from memoryd.recall.questions import is_routine, read_question
from memoryd.recall.signals import Evidence
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.records import Passage
from memoryd.schemas.replies import Recalled
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import Settings
from memoryd.store.protocol import Store
from memoryd.store.search import Probe
from memoryd.text.passages import best_part
from memoryd.text.times import read_zone
from memoryd.text.tokens import CHARS_PER_TOKEN

# Below this multiple of the floor, hits are given with a word of doubt.
_DOUBTFUL = 1.3


@dataclass(frozen=True)
class Searcher:
    store: Store
    embedder: LazyModel[Embedder]
    reranker: LazyModel[Reranker] | None
    settings: Settings
    model_timeout: float | None
    loose_ends: LooseEnds | None = None

    async def recall(self, request: Recall, scope: Probe, now: float) -> Recalled:
        if request.strict and is_routine(request.query):
            return Recalled(hits=[])
        weights, tables = self.settings.recall.in_effect(), self.store.read
        query = read_query(request.query, weights, now, read_zone(request.timezone))
        probe = replace(scope, terms=query.terms, model=self.embedder.tag)
        self.store.anticipate(first_probe(probe, request.limit, weights))
        vector = await self._embed(query.text) if weights.similarity else None
        wanted = None if weights.plain or request.strict else self.reranker
        reranker = await wanted.get(self.model_timeout) if wanted else None
        notice = self._notice(
            vector is not None or not weights.similarity, reranker is not None or not wanted
        )
        probe = replace(probe, vector=vector)
        pool = await find_candidates(self.store, probe, query.period, request.limit, weights)
        evidence = Evidence(pool, query)
        ranked, parts = await self._ranked(evidence, request, reranker)
        found, finder = Answer(ranked), LeadFinder(tables, scope, request.file, self.loose_ends)
        if not (weights.plain or request.strict):
            question = await read_question(query.text, vector, self.embedder.model)
            found = await answer(finder, query, question, ranked, request)
            unsettled = question.seeks and found.ranked and not (found.leads or found.remark)
            if unsettled and ranking.is_off_topic(evidence, weights.floor * _DOUBTFUL):
                found.remark = "No hit is a close match, so the answer may not be on record."
        marker, ranked = Marker(finder, found), found.ranked
        await marker.mark(ranked)
        if request.strict:  # Its hits go into a prompt unasked, where a mark may be overlooked.
            ranked = [passage for passage in ranked if not marker.has_ended(passage)]
        if not weights.plain:
            ranked[:BEST_FEW] = sorted(ranked[:BEST_FEW], key=lambda passage: passage.doubted)
            ranked = await marker.corrections_first(ranked, query.text)
        chosen = assemble_within_budget(ranked, request.limit, request.budget, query.terms)
        return Recalled(hits=await marker.hits(chosen, parts), notice=notice, remark=found.remark)

    async def _ranked(
        self, evidence: Evidence, request: Recall, reranker: Reranker | None
    ) -> tuple[list[Passage], ranking.ScoreTable]:
        weights, tables = self.settings.recall.in_effect(), self.store.read
        if not len(evidence.pool) or ranking.is_off_topic(evidence, weights.floor):
            return [], ranking.ScoreTable(evidence.pool.ids[:0], {})
        # Some are read beyond the limit: one may be the answer, and others only repeats.
        least = max(
            self.settings.reranker.candidates if reranker else 0,
            max(request.limit, BEST_FEW) + BEST_FEW // 2,
        )
        ranked, parts = await ranking.shortlist(evidence, request, weights, tables, least)
        if reranker:
            ranked = await self._reranked(reranker, evidence.query.text, ranked, parts)
        return ranked, parts

    async def _reranked(
        self, reranker: Reranker, query: str, ranked: list[Passage], parts: ranking.ScoreTable
    ) -> list[Passage]:
        read = ranked[: self.settings.reranker.candidates]
        rows = parts.rows(read)
        scores = parts.scores[rows]
        added = await ranking.rerank(reranker, query, read, scores)
        parts.add("reranker", rows, added)
        return [read[n] for n in np.argsort(-scores - added, kind="stable")] + ranked[len(read) :]

    async def _embed(self, query: str) -> Vector | None:
        embedder = await self.embedder.get(self.model_timeout)
        if embedder is None:
            return None
        try:
            vector: Vector = (await asyncio.to_thread(embedder.embed, [query], query=True))[0]
        except ModelUnavailableError as error:
            self.embedder.lose(error)
            return None
        return vector

    def _notice(self, embedded: bool, reranked: bool) -> str | None:
        if not embedded:
            return f"Searched by keyword only: the embedding model is {self.embedder.status.state}."
        if self.reranker and not reranked:
            return f"Not reranked: {self.reranker.error or 'the reranker is loading'}."
        return None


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
            passage = best_part(passage, int(room), terms)
        chosen.append(passage)
        room -= len(passage.text)
        if len(chosen) == limit:
            break
    return chosen
