"""Recall's time beside LanceDB's and Chroma's, in process, and what it keeps of an exact search.

Every side embeds the query with the same model, and that is counted in its time.
"""

import argparse
import asyncio
import random
import shutil
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.corpus import (
    MODEL,
    PROJECTS,
    TIMED_QUESTIONS,
    Corpus,
    corpus_parser,
    load_corpus,
    locate_home,
    project_of,
    questions,
)
from benchmarks.peers import HITS, Chroma, Lance
from benchmarks.targets import Target, conclude
from memoryd.daemon.assembly import open_service
from memoryd.models.embedder import Embedder, load_embedder
from memoryd.schemas import operations
from memoryd.schemas.requests import ChooseWorker, Nothing, Recall
from memoryd.schemas.settings import Settings
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller
from memoryd.store.search import Floats, Probe
from memoryd.store.sqlite.store import open_sqlite

# Whether each scope is one project, and the most of LanceDB's time that recall may take there.
SCOPES = {"within a project": (True, 0.4), "over all": (False, 0.7)}
LEAST_KEPT = 0.98
MOST_GROWTH = 3

Ask = tuple[str, str | None]  # A question and its project.
Side = Callable[[str, str | None], Awaitable[int]]  # Searches, and counts the hits.
Peer = Lance | Chroma


@asynccontextmanager
async def our_side(corpus: Corpus) -> AsyncIterator[Side]:
    """On a copy, so that no run leaves anything for the next."""
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        home = locate_home(shutil.copytree(corpus.home, Path(folder, "home")))
        async with open_service(
            home, Settings(backup={"every_hours": 0}), mode="daemon"
        ) as runtime:
            service = Caller(runtime, OWNER)

            async def recall(query: str, project: str | None) -> int:
                recalled = await service.call(
                    operations.RECALL, Recall(query=query, project=project)
                )
                if recalled.notice:
                    sys.exit(recalled.notice)
                return len(recalled.hits)

            for worker in (await service.call(operations.STATUS, Nothing())).workers:
                await service.call(operations.PAUSE, ChooseWorker(worker=worker))
            await runtime.embedder.get(timeout=None)
            yield recall


def peer_side(peer: Peer, embedder: Embedder) -> Side:
    async def search(query: str, project: str | None) -> int:
        return len(peer.search(query, embedder.embed([query], query=True)[0], project))

    return search


async def race(
    sides: Mapping[str, Side], warm_up: Sequence[Ask], asks: Sequence[Ask]
) -> dict[str, float]:
    """Median milliseconds. The sides take turns at each question, in a changing order.

    CPU time is printed too, since on a busy machine most of the time passes in waiting for a core.
    """
    for ask in warm_up:
        for side in sides.values():
            await side(*ask)
    chance = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in sides}
    cpu: dict[str, list[float]] = {name: [] for name in sides}
    hits = dict.fromkeys(sides, 0)
    for ask in asks:
        for name in chance.sample(list(sides), len(sides)):
            started, used = time.perf_counter(), time.process_time()
            hits[name] += await sides[name](*ask)
            times[name].append(1000 * (time.perf_counter() - started))
            cpu[name].append(1000 * (time.process_time() - used))
    for name, taken in times.items():
        spread = f"median {median(taken):6.2f} ms, 95th percentile {np.percentile(taken, 95):6.2f}"
        work = f"median CPU {median(cpu[name]):6.2f} ms, {hits[name] / len(asks):.1f} hits"
        print(f"  {name:22} {spread} ms, {work}", flush=True)
    return {name: median(taken) for name, taken in times.items()}


def exact_rows(corpus: Corpus, asks: Sequence[Ask], vectors: Floats) -> list[set[int]]:
    """The nearest passages to each question, by comparing it with all of them in float32."""
    projects = np.array([PROJECTS.index(project_of(row)) for row in range(corpus.size)])
    nearest = []
    for (_, project), cosines in zip(asks, vectors @ corpus.vectors().T, strict=True):
        if project:
            cosines[projects != PROJECTS.index(project)] = -np.inf
        nearest.append(set(np.argpartition(cosines, -HITS)[-HITS:].tolist()))
    return nearest


async def kept_share(
    corpus: Corpus, peers: Sequence[Peer], asks: Sequence[Ask], vectors: Floats
) -> float:
    """The share of the exact top 10 that is among the store's candidates."""
    pools, ranked = [], []
    async with open_sqlite(locate_home(corpus.home).database, writes=False) as store:
        ids = {project.name: project.id for project in await store.read.projects.summaries()}
        for (_, project), vector in zip(asks, vectors, strict=True):
            scope = (ids[project],) if project else None
            pool = await store.search(Probe(vector=vector, model=MODEL, projects=scope))
            pools.append((pool.ids - 1).tolist())
            ranked.append((pool.ids[np.argsort(-pool.similarity)[:HITS]] - 1).tolist())
    found = {"memoryd's candidates": pools, "memoryd's top 10": ranked}
    for peer in peers:
        nearest = [peer.nearest(v, project) for (_, project), v in zip(asks, vectors, strict=True)]
        found[f"{peer.name}'s top 10"] = nearest
    exact = exact_rows(corpus, asks, vectors)
    shares = {
        name: mean(len(best & set(rows)) / HITS for best, rows in zip(exact, lists, strict=True))
        for name, lists in found.items()
    }
    figures = ", ".join(f"{name} {share:.3f}" for name, share in shares.items())
    print(f"  kept of the exact top 10 by vector, at {corpus.size:,}: {figures}", flush=True)
    return shares["memoryd's candidates"]


def _asks(asked: Sequence[str], scoped: bool) -> list[Ask]:
    return [(text, PROJECTS[n % len(PROJECTS)] if scoped else None) for n, text in enumerate(asked)]


async def measure(
    options: argparse.Namespace, corpus: Corpus, larger: Corpus | None
) -> list[Target]:
    warm_up, timed = questions(options.data)
    timed = timed[: options.questions]
    embedder = load_embedder(MODEL)
    vectors = embedder.embed(timed, query=True)
    targets = []
    for scope, (scoped, most) in SCOPES.items():
        # All sides are opened anew for each scope, so that none has seen its questions.
        peers: list[Peer] = [] if options.alone else [Lance(corpus)]
        if peers and not options.no_chroma:
            peers.append(Chroma(corpus))
        asks = _asks(timed, scoped)
        print(f"{len(asks)} questions {scope}", flush=True)
        async with AsyncExitStack() as stack:
            sides = {"memoryd": await stack.enter_async_context(our_side(corpus))}
            sides |= {peer.name: peer_side(peer, embedder) for peer in peers}
            if larger:
                sides["memoryd, ten times"] = await stack.enter_async_context(our_side(larger))
            medians = await race(sides, _asks(warm_up, scoped), asks)
        if peers:
            ratio = medians["memoryd"] / medians[Lance.name]
            targets.append(Target(f"time over LanceDB's, {scope}", ratio, "at most", most))
        kept = await kept_share(corpus, peers, asks, vectors)
        targets.append(Target(f"kept {scope}", kept, "at least", LEAST_KEPT))
        if larger:
            where = f"at {larger.size:,}, {scope}"
            growth = medians["memoryd, ten times"] / medians["memoryd"]
            targets.append(Target(f"growth in time {where}", growth, "at most", MOST_GROWTH))
            kept = await kept_share(larger, [], asks, vectors)
            targets.append(Target(f"kept {where}", kept, "at least", LEAST_KEPT))
    return targets


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--million", action="store_true", help="also ten times the passages")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--no-chroma", action="store_true", help="compare with LanceDB only")
    parser.add_argument("--questions", type=int, default=TIMED_QUESTIONS)
    options = parser.parse_args()
    corpus = load_corpus(options.data, options.cache, options.passages)
    larger = load_corpus(options.data, options.cache, 10 * corpus.size) if options.million else None
    for each in filter(None, (corpus, larger)):
        print(each.describe(), flush=True)
    conclude(asyncio.run(measure(options, corpus, larger)))


if __name__ == "__main__":
    main()
