"""Recall: candidates, then their scores, then the hits that fit the budget."""

import asyncio
from dataclasses import dataclass

import numpy as np

from memoryd.models.embedder import Embedder, Vector
from memoryd.models.loading import Loading
from memoryd.recall.budget import assemble_within_budget
from memoryd.recall.conflicts import newer_first, newer_memories
from memoryd.recall.signals import Signals, score_candidates
from memoryd.schemas.records import Category, Passage, Ref
from memoryd.schemas.replies import Hit, Recalled
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings
from memoryd.store.protocol import Store
from memoryd.store.search import Probe
from memoryd.text.labels import label
from memoryd.text.terms import query_terms
from memoryd.text.times import moment


@dataclass(frozen=True)
class Searcher:
    store: Store
    embedder: Loading[Embedder]
    model_patience: float | None

    async def recall(
        self, request: Recall, projects: tuple[int, ...] | None, weights: RecallSettings, now: float
    ) -> Recalled:
        vector = await self._embed(request.query) if weights.similarity else None
        kinds = request.kinds
        pool = await self.store.search(
            Probe(
                terms=query_terms(request.query) if weights.bm25 else (),
                vector=vector,
                model=self.embedder.name,
                size=max(100, 3 * request.limit),
                projects=projects,
                categories=tuple(c for c in Category if c.kind in kinds) if kinds else None,
            )
        )
        tables = self.store.read
        signals = await score_candidates(pool, weights, tables, now)
        scores = sum(signals.values(), np.zeros(len(pool), np.float32))
        best = np.argsort(-scores, kind="stable")
        rows = dict(zip(pool.ids[best].tolist(), best.tolist(), strict=True))
        ranked = await tables.passages.get(list(rows))
        newer = await newer_memories(tables, [p.ref.id for p in ranked if p.ref.kind == "memory"])
        chosen = assemble_within_budget(newer_first(ranked, newer), request.limit, request.budget)
        return Recalled(
            hits=[_hit(passage, signals, rows[passage.id], newer) for passage in chosen],
            notice=self._notice() if weights.similarity and vector is None else None,
        )

    async def _embed(self, query: str) -> Vector | None:
        embedder = await self.embedder.get(self.model_patience)
        if embedder is None:
            return None
        vector: Vector = (await asyncio.to_thread(embedder.embed, [query]))[0]
        return vector

    def _notice(self) -> str:
        return f"Searched by keyword only: the embedding model is {self.embedder.status.state}."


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
