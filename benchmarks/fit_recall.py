"""Fit recall's weights, cross-validate them, and measure each signal and the floor."""

import argparse
import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.listwise import Example, fit
from benchmarks.recall_corpora import Question, build_store, chat_questions, coding_questions
from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder, load_embedder, model_tag
from memoryd.models.loading import LazyModel
from memoryd.recall.candidates import find_candidates, scope_of
from memoryd.recall.query import read_query
from memoryd.recall.search import Searcher
from memoryd.recall.signals import Evidence, Shortlist, score
from memoryd.schemas.replies import Hit
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings, Settings
from memoryd.store.protocol import Store
from memoryd.store.search import Probe
from memoryd.store.sqlite.store import open_sqlite

# The data has no uses, no memories, no questions about what is recent and few identifiers, so
# cognitive, tier, recency and identifier are set by judgement.
FITTED = (
    *("similarity", "bm25", "neighbours", "window", "episode"),
    *("speaker", "role", "date", "length", "opening", "answer", "coverage"),
)
FOLDS = 5
TARGETS = {"chat": 0.82, "coding": 0.85}
DEFAULTS = RecallSettings()

Corpora = dict[str, list[Question]]
Marks = dict[str, float]


class Remembering:
    """An embedder that embeds each query once."""

    batch = 1

    def __init__(self, model: str) -> None:
        self._embedder = load_embedder(model)
        self._vectors: dict[tuple[str, ...], Vector] = {}

    def embed(self, texts: Sequence[str], *, query: bool = True) -> Vector:
        if tuple(texts) not in self._vectors:
            self._vectors[tuple(texts)] = self._embedder.embed(texts, query=query)
        return self._vectors[tuple(texts)]


@dataclass(frozen=True)
class Bench:
    store: Store
    embedder: LazyModel[Embedder]
    now: float

    async def hits(self, request: Recall, weights: RecallSettings) -> list[Hit]:
        searcher = Searcher(self.store, self.embedder, None, Settings(recall=weights), None)
        return (await searcher.recall(request, await self._scope(request), self.now)).hits

    async def marks(self, questions: list[Question], weights: RecallSettings) -> list[float]:
        return [q.mark(await self.hits(q.request, weights)) for q in questions]

    async def means(self, corpora: Corpora, weights: RecallSettings) -> Marks:
        return {name: mean(await self.marks(asked, weights)) for name, asked in corpora.items()}

    async def example(self, question: Question) -> Example:
        """Every candidate's signals at weight 1."""
        request, unit = question.request, _weights(dict.fromkeys(FITTED, 1.0))
        query, embedder = read_query(request.query, unit, self.now), await self.embedder.get(None)
        assert embedder, self.embedder.error
        [vector] = embedder.embed([query.text], query=True)
        scope = await self._scope(request)
        probe = replace(scope, terms=query.terms, vector=vector, model=self.embedder.tag)
        pool = await find_candidates(self.store, probe, query.period, request.limit, unit)
        passages = await self.store.read.passages.get(pool.ids.tolist())
        shortlist = Shortlist(query, passages, np.zeros(len(pool), np.int64))
        signals = score(Evidence(pool, query), unit) | score(shortlist, unit)
        return Example(
            signals=np.column_stack([signals.get(name, np.zeros(len(pool))) for name in FITTED]),
            right=np.array([question.is_answered_by(passage) for passage in passages]),
            needs_all=bool(question.turns),
        )

    async def _scope(self, request: Recall) -> Probe:
        project = await self.store.read.projects.find(request.project or "")
        assert project
        return scope_of(request, (project.id,), None)


def _weights(values: dict[str, float]) -> RecallSettings:
    return DEFAULTS.model_copy(update=values)


def _fitted(examples: list[Example], signals: int = len(FITTED)) -> RecallSettings:
    """Only the first so many signals get a weight."""
    found = fit([replace(e, signals=e.signals[:, :signals]) for e in examples]).round(1).tolist()
    return _weights(dict.fromkeys(FITTED, 0.0) | dict(zip(FITTED, found, strict=False)))


async def cross_validate(
    bench: Bench, corpora: Corpora, examples: dict[str, list[Example]], signals: int
) -> Marks:
    """Each question is marked with weights fitted without its conversation or transcript."""
    fold_of = {
        source: n % FOLDS
        for questions in corpora.values()
        for n, source in enumerate(sorted({q.source for q in questions}))
    }
    marks: dict[str, list[float]] = {name: [] for name in corpora}
    for fold in range(FOLDS):
        rest = [e for source, of in examples.items() if fold_of[source] != fold for e in of]
        weights = _fitted(rest, signals)
        for name, questions in corpora.items():
            held_out = [q for q in questions if fold_of[q.source] == fold]
            marks[name] += await bench.marks(held_out, weights)
    return {name: mean(values) for name, values in marks.items()}


async def report_floor(bench: Bench, corpora: Corpora) -> None:
    """Each corpus's questions are off topic in the other's store."""
    for name, other in (("chat", "coding"), ("coding", "chat")):
        own = [q.request for q in corpora[name]]
        foreign = [
            own[n * 7 % len(own)].model_copy(update={"query": q.request.query})
            for n, q in enumerate(corpora[other])
        ]
        for strict in (False, True):
            own_empty, foreign_empty = [
                mean([not await bench.hits(_strict(r, strict), DEFAULTS) for r in requests])
                for requests in (own, foreign)
            ]
            print(
                f"{name} store, strict={strict}: on topic but empty {own_empty:.3f},"
                f" off topic but answered {1 - foreign_empty:.3f}"
            )


def _strict(request: Recall, strict: bool) -> Recall:
    return request.model_copy(update={"strict": strict})


async def report_time(bench: Bench, questions: list[Question]) -> None:
    seconds = []
    for question in questions:
        start = time.perf_counter()
        await bench.hits(question.request, DEFAULTS)
        seconds.append(time.perf_counter() - start)
    print(f"median chat recall, without embedding the query: {median(seconds) * 1000:.1f} ms")


def plot(steps: dict[str, Marks], path: Path) -> None:
    import matplotlib.pyplot as plt  # Only this needs it.

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "recall"}
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name, label in (("chat", "Chat: evidence in 10 hits"), ("coding", "Coding: answered")):
        axes.plot([marks[name] for marks in steps.values()], list(steps), "o-", label=label)
    axes.invert_yaxis()
    axes.set(xlabel="Recall, cross-validated", title="Each signal added to those above it")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, metadata={"Date": None})


def _show(title: str, marks: Marks) -> None:
    print(f"{title:<28}", *(f"{name} {mark:.3f}" for name, mark in marks.items()), flush=True)


async def run(database: Path, corpora: Corpora, picture: Path | None) -> bool:
    async with open_sqlite(database, writes=False) as store:
        model = Settings().embedding.model
        embedder: LazyModel[Embedder] = LazyModel(model, Remembering, 0, lambda _: None, model_tag)
        bench = Bench(store, embedder, time.time())
        examples: dict[str, list[Example]] = {}
        for question in (q for questions in corpora.values() for q in questions):
            examples.setdefault(question.source, []).append(await bench.example(question))
        best = _fitted([example for of in examples.values() for example in of])
        print("fitted on all:", best.model_dump(include=set(FITTED)))
        _show("defaults", defaults := await bench.means(corpora, DEFAULTS))
        _show("cross-validated", await cross_validate(bench, corpora, examples, len(FITTED)))
        await report_floor(bench, corpora)
        await report_time(bench, corpora["chat"])
        if picture:
            steps = {"similarity": await bench.means(corpora, RecallSettings(preset="similarity"))}
            _show("similarity", steps["similarity"])
            for count, name in enumerate(FITTED[1:], 2):
                steps[f"+ {name}"] = await cross_validate(bench, corpora, examples, count)
                _show(f"+ {name}", steps[f"+ {name}"])
            plot(steps, picture)
    return all(defaults[name] >= target for name, target in TARGETS.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--store", type=Path, help="a file to keep the store in between runs")
    parser.add_argument("--plot", type=Path, help="add the signals one by one, and draw that here")
    options = parser.parse_args()
    corpora = {"chat": chat_questions(options.data), "coding": coding_questions(options.data)}
    with TemporaryDirectory() as folder:
        database = options.store or Path(folder, "recall.db")
        if not database.exists():
            build_store(options.data, database)
        raise SystemExit(not asyncio.run(run(database, corpora, options.plot)))


if __name__ == "__main__":
    main()
