"""Running a recall: find candidates, rank them, and return the hits that fit the budget."""

import asyncio
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder, Reranker
from memoryd.models.loading import LazyModel
from memoryd.recall import ranking
from memoryd.recall.candidates import find_candidates, first_probe, names_file
from memoryd.recall.corrections import Corrections, find_corrections
from memoryd.recall.fixes import fix_subject
from memoryd.recall.leads import Lead, LeadFinder, with_leads
from memoryd.recall.query import Query, read_query
from memoryd.recall.questions import is_routine
from memoryd.recall.signals import Evidence
from memoryd.recall.wants import find_want
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.records import GLOBAL_PROJECT, Category, Passage, Ref
from memoryd.schemas.replies import Hit, Recalled
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import Settings
from memoryd.store.protocol import Store
from memoryd.store.search import Probe
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.passages import label
from memoryd.text.terms import index_terms
from memoryd.text.times import moment, read_zone
from memoryd.text.tokens import CHARS_PER_TOKEN

_SENTENCE_START = re.compile(r"^|(?<=[.!?] )|(?<=[\n。])")
_WORD = re.compile(r"\S+")
_LEAD_MARGIN = 0.1
# A fix is looked for around the best turns, and the first few hits may all be summaries of them.
_KEPT_FOR_A_FIX = 20


@dataclass(frozen=True)
class Searcher:
    store: Store
    embedder: LazyModel[Embedder]
    reranker: LazyModel[Reranker] | None
    settings: Settings
    model_timeout: float | None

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
        ranked, parts = await self._ranked(Evidence(pool, query), request, reranker)
        leads: list[Lead] = []
        if not (weights.plain or request.strict):
            finder = LeadFinder(tables, scope, request.file)
            leads, ranked = await self._leads(finder, query, vector, ranked)
            ranked = with_leads(leads, ranked)
        until = math.inf if scope.until is None else scope.until
        newer = await ranking.newer_memories(tables, _memory_ids(ranked), until)
        if newer and not weights.plain:
            ranked += await self._unmatched_newer(ranked, newer, request, scope)
            newer = await ranking.newer_memories(tables, _memory_ids(ranked), until)
            ranked = ranking.newer_first(ranked, newer, query.text)
        chosen = assemble_within_budget(ranked, request.limit, request.budget, query.terms)
        corrected = await self._corrections(chosen, scope, until)
        hits = [_hit(passage, parts, _later(passage, newer, corrected)) for passage in chosen]
        return Recalled(hits=_lifted(hits, chosen, leads), notice=notice)

    async def _corrections(
        self, hits: list[Passage], scope: Probe, until: float
    ) -> dict[str, Corrections]:
        """By project, for those that have a hit which is not a memory."""
        found = {}
        for name in {passage.project for passage in hits if passage.ref.kind != "memory"}:
            if project := await self._project_id(name, scope):
                found[name] = await find_corrections(self.store.read, [project, GLOBAL_ID], until)
        return found

    async def _project_id(self, name: str, scope: Probe) -> int | None:
        """The id of a hit's project, read from the store only if the scope leaves it open."""
        others = set(scope.projects or ()) - {GLOBAL_ID}
        # A session's handoff can lead a recall even if a subagent wrote it in another project.
        if len(others) == 1 and name != GLOBAL_PROJECT and scope.sessions is None:
            return others.pop()
        project = await self.store.read.projects.named(name)
        return project.id if project else None

    async def _ranked(
        self, evidence: Evidence, request: Recall, reranker: Reranker | None
    ) -> tuple[list[Passage], ranking.ScoreTable]:
        weights, tables = self.settings.recall.in_effect(), self.store.read
        if not len(evidence.pool) or ranking.is_off_topic(evidence, weights.floor):
            return [], ranking.ScoreTable(evidence.pool.ids[:0], {})
        least = max(
            self.settings.reranker.candidates if reranker else 0,
            _KEPT_FOR_A_FIX if fix_subject(evidence.query.text) else 0,
        )
        ranked, parts = await ranking.shortlist(evidence, request, weights, tables, least)
        if reranker:
            ranked = await self._reranked(reranker, evidence.query.text, ranked, parts)
        return ranked, parts

    async def _leads(
        self, finder: LeadFinder, query: Query, vector: Vector | None, ranked: list[Passage]
    ) -> tuple[list[Lead], list[Passage]]:
        """Return what the query asks for outright, and the ranking that is to follow it."""
        if subject := fix_subject(query.text):
            leads, ranked = await finder.fixed(subject, ranked)
            if leads:
                return leads, ranked
        want = await find_want(query.text, vector, self.embedder.model)
        leads = await finder.wanted(want, query.period) if want else []
        if leads and want and not want.subject:
            # With no subject, an output can only have matched by chance, as `lastTime` does.
            ranked = [passage for passage in ranked if passage.category is not Category.RESULT]
        return leads, ranked

    async def _reranked(
        self, reranker: Reranker, query: str, ranked: list[Passage], parts: ranking.ScoreTable
    ) -> list[Passage]:
        read = ranked[: self.settings.reranker.candidates]
        scores = np.array([sum(parts.of(passage).values()) for passage in read], np.float32)
        added = await ranking.rerank(reranker, query, read, scores)
        parts.add("reranker", read, added)
        return [read[n] for n in np.argsort(-scores - added, kind="stable")] + ranked[len(read) :]

    async def _unmatched_newer(
        self, ranked: list[Passage], newer: dict[int, list[int]], request: Recall, scope: Probe
    ) -> list[Passage]:
        """Fetch the newer memories that conflict with a hit but did not match the query."""
        missing = {m for later in newer.values() for m in later} - set(_memory_ids(ranked))
        if not missing or scope.sessions is not None:
            return []
        passages = self.store.read.passages
        projects = {GLOBAL_PROJECT, *(passage.project for passage in ranked)}
        return [
            passage
            for passage in await passages.get(await passages.of_items("memory", sorted(missing)))
            if (scope.projects is None or passage.project in projects)
            and (scope.categories is None or passage.category in scope.categories)
            and (scope.until is None or passage.at <= scope.until)
            and names_file(passage, request.file)
        ]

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


def _memory_ids(passages: list[Passage]) -> list[int]:
    return [passage.ref.id for passage in passages if passage.ref.kind == "memory"]


def _later(
    passage: Passage, newer: dict[int, list[int]], corrected: dict[str, Corrections]
) -> list[int]:
    """The memories by which the passage may be outdated."""
    if passage.ref.kind == "memory":
        return newer.get(passage.ref.id, [])
    corrections = corrected.get(passage.project)
    return [by] if corrections and (by := corrections.of(passage.text)) else []


def _hit(passage: Passage, parts: ranking.ScoreTable, later: list[int]) -> Hit:
    signals = parts.of(passage)
    return Hit(
        id=str(passage.ref),
        kind=passage.ref.kind,
        text=passage.text,
        score=round(sum(signals.values()), 4),
        signals=signals,
        project=passage.project,
        session=passage.session,
        source_id=passage.source_id,
        at=moment(passage.at),
        label=label(passage.category, passage.speaker, passage.detail),
        doubted=passage.doubted,
        newer=[str(Ref("memory", memory_id)) for memory_id in later],
    )


def _lifted(hits: list[Hit], chosen: list[Passage], leads: list[Lead]) -> list[Hit]:
    """Label the leads, and add the signal `asked`: what it takes to outscore all that follows."""
    labels = {lead.passage.id: lead.label for lead in leads}
    last = max((n for n, passage in enumerate(chosen) if passage.id in labels), default=-1)
    best = max((hit.score for hit in hits[last + 1 :]), default=0)
    for n in range(last, -1, -1):
        hit, best = hits[n], round(max(best + _LEAD_MARGIN, hits[n].score), 4)
        signals = hit.signals | {"asked": round(best - hit.score, 4)}
        named = labels.get(chosen[n].id) or hit.label
        hits[n] = hit.model_copy(update={"score": best, "signals": signals, "label": named})
    return hits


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
