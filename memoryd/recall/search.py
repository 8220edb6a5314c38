"""Recall: candidates, then their scores, then the hits that fit the budget."""

import asyncio
from dataclasses import dataclass, replace

import numpy as np

from memoryd.models.embedder import Embedder, Vector
from memoryd.models.loading import Loading
from memoryd.models.reranker import Reranker
from memoryd.recall.budget import assemble_within_budget
from memoryd.recall.conflicts import newer_first, newer_memories
from memoryd.recall.reranking import rerank
from memoryd.recall.scope import names_file
from memoryd.recall.signals import Signals, score_candidates
from memoryd.schemas.records import Passage, Ref
from memoryd.schemas.replies import Hit, Recalled
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import Settings
from memoryd.store.protocol import Store
from memoryd.store.search import Floats, Pool, Probe
from memoryd.text.labels import label
from memoryd.text.terms import query_terms
from memoryd.text.times import moment


@dataclass(frozen=True)
class Searcher:
    store: Store
    embedder: Loading[Embedder]
    reranker: Loading[Reranker] | None
    settings: Settings
    model_patience: float | None

    async def recall(self, request: Recall, scope: Probe, now: float) -> Recalled:
        weights = self.settings.recall
        vector = await self._embed(request.query) if weights.similarity else None
        pool = await self.store.search(
            replace(
                scope,
                terms=query_terms(request.query) if weights.bm25 else (),
                vector=vector,
                model=self.embedder.tag,
                size=max(100, 3 * request.limit),
            )
        )
        tables = self.store.read
        signals = await score_candidates(pool, weights, tables, now)
        if reranker := await self._ready_reranker():
            signals["reranker"] = await self._reranked(reranker, request.query, pool, signals)
        best = np.argsort(-_total(signals, pool), kind="stable")
        rows = dict(zip(pool.ids[best].tolist(), best.tolist(), strict=True))
        ranked = [p for p in await tables.passages.get(list(rows)) if names_file(p, request.file)]
        newer = await newer_memories(tables, [p.ref.id for p in ranked if p.ref.kind == "memory"])
        chosen = assemble_within_budget(newer_first(ranked, newer), request.limit, request.budget)
        return Recalled(
            hits=[_hit(passage, signals, rows[passage.id], newer) for passage in chosen],
            notice=self._notice(vector is not None or not weights.similarity, reranker is not None),
        )

    async def _ready_reranker(self) -> Reranker | None:
        return await self.reranker.get(self.model_patience) if self.reranker else None

    async def _reranked(
        self, reranker: Reranker, query: str, pool: Pool, signals: Signals
    ) -> Floats:
        scores = _total(signals, pool)
        best = np.argsort(-scores, kind="stable")[: self.settings.reranker.candidates]
        row_of = dict(zip(pool.ids[best].tolist(), best.tolist(), strict=True))
        passages = await self.store.read.passages.get(list(row_of))
        rows = [row_of[passage.id] for passage in passages]
        part = np.zeros(len(pool), np.float32)
        part[rows] = await rerank(reranker, query, passages, scores[rows])
        return part

    async def _embed(self, query: str) -> Vector | None:
        embedder = await self.embedder.get(self.model_patience)
        if embedder is None:
            return None
        vector: Vector = (await asyncio.to_thread(embedder.embed, [query], query=True))[0]
        return vector

    def _notice(self, embedded: bool, reranked: bool) -> str | None:
        if not embedded:
            return f"Searched by keyword only: the embedding model is {self.embedder.status.state}."
        if self.reranker and not reranked:
            return f"Not reranked: {self.reranker.error or 'the reranker is loading'}."
        return None


def _total(signals: Signals, pool: Pool) -> Floats:
    return sum(signals.values(), np.zeros(len(pool), np.float32))


def _hit(passage: Passage, signals: Signals, row: int, newer: dict[int, list[int]]) -> Hit:
    parts = {name: round(float(values[row]), 4) for name, values in signals.items()}
    later = newer.get(passage.ref.id, []) if passage.ref.kind == "memory" else []
    return Hit(
        id=str(passage.ref),
        kind=passage.ref.kind,
        text=passage.text,
        score=round(sum(parts.values()), 4),
        signals=parts,
        project=passage.project,
        session=passage.session,
        source_id=passage.source_id,
        at=moment(passage.at),
        label=label(passage.category, passage.speaker, passage.detail),
        doubted=passage.doubted,
        newer=[str(Ref("memory", memory_id)) for memory_id in later],
    )
