"""On PostgreSQL: recall's growth with the store, a passage's cost, and what a second node adds.

It makes databases of its own on the server, and drops them afterwards.
"""

import argparse
import asyncio
import math
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import get_args
from urllib.parse import urlsplit

import numpy as np
import psycopg
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from psycopg import sql

from benchmarks.corpus import (
    MODEL,
    PROJECTS,
    SESSION_PASSAGES,
    Corpus,
    corpus_parser,
    load_corpus,
    locate_home,
    project_of,
    questions,
)
from benchmarks.daemon import Daemon, start_daemon
from benchmarks.peers import HITS
from benchmarks.recall_speed import MOST_GROWTH, Ask, Side, race
from benchmarks.targets import Target, conclude
from memoryd.daemon.assembly import open_service
from memoryd.models.embedder import load_embedder
from memoryd.recall.candidates import first_probe
from memoryd.schemas import operations
from memoryd.schemas.records import DAY, Category, WorkerName
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import Settings
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller
from memoryd.store.postgres.store import open_postgres
from memoryd.store.search import Floats, Probe
from memoryd.text.terms import index_terms

BACKLOG, WARM_UP = 2000, 300
PATIENCE_SECONDS = 300
LEAST_SPEED_UP = 1.5
INSERTS = 500
WRITERS, SINGLE_WRITES = 8, 400

_PLAIN_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE NOT indisunique AND indrelid::regclass::text IN ('turns', 'passages', 'vectors')
"""
_SIZES = """
    SELECT relname, pg_table_size(oid) FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'i') ORDER BY 2 DESC
"""


@contextmanager
def new_database(server: str) -> Iterator[str]:
    name = f"memoryd_benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as db:
        db.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            db.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name)))


async def fill(url: str, texts: Sequence[str], vectors: Floats) -> None:
    """Load in bulk and index afterwards. The passage of row `n` gets the id `n + 1`."""
    async with open_postgres(url) as store, store.write() as tables:
        projects = {name: (await tables.projects.ensure(name)).id for name in PROJECTS}
    with psycopg.connect(url, autocommit=True) as db:
        indexes = db.execute(_PLAIN_INDEXES).fetchall()
        for name, _ in indexes:
            db.execute(f"DROP INDEX {name}".encode())
        _copy_rows(db, projects, texts, vectors)
        db.execute("SET maintenance_work_mem = '1GB'")
        for _, definition in indexes:
            db.execute(definition.encode())
        roomy = sql.SQL("ALTER DATABASE {} SET maintenance_work_mem = '1GB'")
        db.execute(roomy.format(sql.Identifier(db.info.dbname)))
        async with open_postgres(url) as store, store.write() as tables:
            started = time.perf_counter()
            await tables.passages.set_vectors(MODEL, {1: vectors[0]})  # This makes the index.
            taken = time.perf_counter() - started
        print(f"{len(texts):,} passages: the HNSW index took {taken:.1f} s to build", flush=True)
        db.execute("VACUUM ANALYZE")


def _copy_rows(
    db: psycopg.Connection, projects: dict[str, int], texts: Sequence[str], vectors: Floats
) -> None:
    times = np.linspace(time.time() - 365 * DAY, time.time() - DAY, len(texts)).tolist()
    cursor = db.cursor()
    with cursor.copy("COPY sessions (id, project_id, agent, name, turns) FROM STDIN") as copy:
        for n, row in enumerate(range(0, len(texts), SESSION_PASSAGES), start=1):
            copy.write_row((n, projects[project_of(row)], "", f"session-{row}", SESSION_PASSAGES))
    with cursor.copy(
        "COPY turns (id, session_id, source_id, role, form, at, failed, tokens, text) FROM STDIN"
    ) as copy:
        for row, text in enumerate(texts):
            session, role = row // SESSION_PASSAGES + 1, ("user", "assistant")[row % 2]
            copy.write_row((row + 1, session, row, role, "message", times[row], 0, 0, text))
    db.execute(
        "INSERT INTO turn_keys SELECT session_id, source_id, 'api', hashtext(text) FROM turns"
    )
    with cursor.copy(
        "COPY passages (id, kind, item_id, category, project_id, session_id, position, speaker, at,"
        " start, stop, length, terms) FROM STDIN"
    ) as copy:
        for row, text in enumerate(texts):
            session, position = divmod(row, SESSION_PASSAGES)
            terms = index_terms(text)
            item = ("turn", row + 1, int((Category.USER, Category.ASSISTANT)[row % 2]))
            place = (projects[project_of(row)], session + 1, position + 1, "", times[row])
            copy.write_row((row + 1, *item, *place, 0, len(text), len(terms), " ".join(terms)))
    register_vector(db)
    with db.cursor().copy(
        "COPY vectors (passage_id, model, vector) FROM STDIN (FORMAT BINARY)"
    ) as copy:
        copy.set_types(["int8", "text", "halfvec"])
        for row, vector in enumerate(vectors):
            copy.write_row((row + 1, MODEL, HalfVector(vector)))


def print_sizes(url: str, passages: int) -> None:
    with psycopg.connect(url) as db:
        sizes = {name: size / passages for name, size in db.execute(_SIZES)}
    parts = ", ".join(f"{name} {size:.0f}" for name, size in sizes.items() if size >= 5)
    print(f"  bytes for each passage: {sum(sizes.values()):.0f} ({parts})", flush=True)


@asynccontextmanager
async def recalling(url: str) -> AsyncIterator[Side]:
    settings = Settings.model_validate({"store": {"url": url}})
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        async with open_service(locate_home(Path(folder)), settings, mode="read") as runtime:
            service = Caller(runtime, OWNER)

            async def recall(query: str, project: str | None) -> int:
                recalled = await service.call(
                    operations.RECALL, Recall(query=query, project=project)
                )
                if recalled.notice:
                    raise SystemExit(recalled.notice)
                return len(recalled.hits)

            yield recall


async def kept_share(url: str, stored: Floats, asks: Sequence[Ask]) -> float:
    """The share of the exact top 10 by vector that is among the store's candidates."""
    vectors = load_embedder(MODEL).embed([question for question, _ in asks], query=True)
    homes = np.array([project_of(row) for row in range(len(stored))])
    shares = []
    async with open_postgres(url) as store:
        ids = {project.name: project.id for project in await store.read.projects.summaries()}
        for (_, project), vector, cosines in zip(asks, vectors, vectors @ stored.T, strict=True):
            exact = np.argpartition(np.where(homes == project, cosines, -1), -HITS)[-HITS:]
            probe = Probe(vector=vector, model=MODEL, projects=(ids[project or ""],))
            pool = await store.search(first_probe(probe, HITS, Settings().recall))
            shares.append(float(np.isin(exact + 1, pool.ids).mean()))
    return mean(shares)


async def print_insert_time(url: str, vectors: Floats) -> None:
    """What the server spends on a new vector, which is mostly its place in the graph."""
    fresh = vectors[:INSERTS] + vectors[-INSERTS:]
    async with open_postgres(url) as store, store.write(derived=True) as tables:
        started = time.perf_counter()
        await tables.passages.set_vectors(MODEL, dict(enumerate(fresh, start=1)))
        taken = 1000 * (time.perf_counter() - started) / INSERTS
    print(f"Adding a vector to {len(vectors):,} takes {taken:.1f} ms", flush=True)


async def recall_growth(options: argparse.Namespace, corpus: Corpus) -> Target:
    texts, vectors = corpus.texts(), corpus.vectors()
    warm_up, timed = (
        [(question, PROJECTS[n % len(PROJECTS)]) for n, question in enumerate(asked)]
        for asked in questions(options.data)
    )
    async with AsyncExitStack() as stack:
        sides = {}
        for size in (corpus.size // 10, corpus.size):
            url = stack.enter_context(new_database(options.url))
            await fill(url, texts[:size], vectors[:size])
            print_sizes(url, size)
            kept = await kept_share(url, vectors[:size], timed)
            print(f"  kept of the exact top 10 by vector: {kept:.3f}", flush=True)
            sides[f"{size:,} passages"] = await stack.enter_async_context(recalling(url))
        print(f"{len(timed)} questions within a project", flush=True)
        smaller, larger = (await race(sides, warm_up, timed)).values()
        await print_insert_time(url, vectors)
    return Target("growth in recall's time", larger / smaller, "at most", MOST_GROWTH)


def start_node(url: str, role: str) -> AbstractContextManager[Daemon]:
    return start_daemon(MEMORYD_STORE__URL=url, MEMORYD_SERVER__ONLY=role)


def send(nodes: Sequence[Daemon], texts: Sequence[str], at_once: int) -> float:
    """Store each text as a turn, `at_once` to a request. Gives the turns stored in a second."""
    run = uuid.uuid4().hex

    def post(n: int) -> None:
        place = {"project": PROJECTS[0], "session": f"{run}-{n % WRITERS}", "role": "user"}
        rows = range(n * at_once, min((n + 1) * at_once, len(texts)))
        turns = [place | {"source_id": str(row), "text": texts[row]} for row in rows]
        nodes[n % len(nodes)].api("turns", {"turns": turns})

    started = time.perf_counter()
    with ThreadPoolExecutor(WRITERS) as writers:
        list(writers.map(post, range(math.ceil(len(texts) / at_once))))
    return len(texts) / (time.perf_counter() - started)


def pause_all(node: Daemon) -> None:
    for worker in get_args(WorkerName):
        node.api("workers/pause", {"worker": worker})


def print_write_rates(server: str, texts: Sequence[str]) -> None:
    with new_database(server) as url, start_node(url, "api") as a, start_node(url, "api") as b:
        send([a, b], texts[:WRITERS], 1)
        single = send([a, b], texts[:SINGLE_WRITES], 1)
        batched = send([a, b], texts[: 2 * BACKLOG], SESSION_PASSAGES)
    print(
        f"{WRITERS} writers through two nodes: {single:.0f} transactions a second of one turn, or"
        f" {batched:.0f} turns a second at {SESSION_PASSAGES} to a request",
        flush=True,
    )


def clear_backlog(url: str, api: Daemon, texts: Sequence[str]) -> float:
    """Seconds from resuming the encoding worker until every passage has its vector."""
    pause_all(api)
    send([api], texts, SESSION_PASSAGES)
    with psycopg.connect(url, autocommit=True) as db:
        started = time.perf_counter()
        api.api("workers/resume", {"worker": "encoding"})
        while db.execute("SELECT FROM vectors WHERE model = '' LIMIT 1").rowcount:
            if time.perf_counter() > started + PATIENCE_SECONDS:
                raise SystemExit(f"the backlog was not cleared: {api.api('status')}")
            time.sleep(0.05)
        return time.perf_counter() - started


def backlog_seconds(server: str, texts: Sequence[str], nodes: int) -> float:
    with new_database(server) as url, start_node(url, "api") as api, ExitStack() as stack:
        workers = [stack.enter_context(start_node(url, "workers")) for _ in range(nodes)]
        clear_backlog(url, api, texts[-WARM_UP:])  # The models load, and the index is made.
        before = [worker.cpu_seconds() for worker in workers]
        taken = clear_backlog(url, api, texts[:BACKLOG])
        used = [f"{w.cpu_seconds() - cpu:.1f}" for w, cpu in zip(workers, before, strict=True)]
        print(
            f"  {nodes}: {taken:.1f} s, {BACKLOG / taken:.0f} passages a second; CPU seconds"
            f" {' + '.join(used)}; {workers[0].rss_mib():.0f} MiB; load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
        return taken


def speed_up(server: str, texts: Sequence[str], rounds: int) -> Target:
    print(f"Worker nodes embedding {BACKLOG:,} passages, on {os.cpu_count()} cores", flush=True)
    ratio = median(
        backlog_seconds(server, texts, 1) / backlog_seconds(server, texts, 2) for _ in range(rounds)
    )
    return Target("two worker nodes' speed over one's", ratio, "at least", LEAST_SPEED_UP)


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.set_defaults(passages=200_000)
    parser.add_argument("--url", required=True, help="of a server, for a superuser")
    parser.add_argument("--only", choices=["recall", "nodes"], help="run one half")
    parser.add_argument("--rounds", type=int, default=3, help="of one node against two")
    options = parser.parse_args()
    corpus = load_corpus(options.data, options.cache, options.passages)
    print(corpus.describe(), flush=True)
    targets = []
    if options.only != "nodes":
        targets.append(asyncio.run(recall_growth(options, corpus)))
    if options.only != "recall":
        texts = corpus.texts()
        print_write_rates(options.url, texts)
        targets.append(speed_up(options.url, texts, options.rounds))
    conclude(targets)


if __name__ == "__main__":
    main()
