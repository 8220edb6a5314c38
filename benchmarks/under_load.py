"""A real daemon on a large store: its start, its memory, its idling, and recall during an import.

With --growth, instead: how a new daemon's memory and files grow as events arrive.
"""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.corpus import (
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
from benchmarks.import_speed import import_and_wait
from benchmarks.targets import Target, conclude

_PAUSE_SECONDS = 0.2  # Between queries: an agent asks now and then, not in a tight loop.
_FEWEST_TIMINGS = 20  # For a 95th percentile.
_STAGES = 4
_MB = 1e6


class Footprint(NamedTuple):
    """In megabytes."""

    resident: float
    files: float
    log: float


def under_load(corpus: Corpus, data: Path, idle_seconds: float) -> Iterator[Target]:
    warm_up, timed = questions(data)
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        database = locate_home(shutil.copytree(corpus.home, Path(folder, "copy"))).database
        started = time.monotonic()
        # The daily backup would count among the bytes written.
        variables = {
            "MEMORYD_STORE__URL": f"sqlite://{database}",
            "MEMORYD_BACKUP__EVERY_HOURS": "0",
        }
        with start_daemon(**variables) as daemon:
            yield from _start(daemon, started, warm_up[0], corpus.size)
            # Indexing again would have to write.
            written = _bytes_written(daemon) / database.stat().st_size
            yield Target("bytes written at the start, over the store's", written, "at most", 0.01)
            for question in warm_up:
                daemon.api("recall", {"query": question})
            idle = _paced(daemon, timed[::2], until=lambda: False)
            yield Target("resident MB after queries", _resident(daemon), "at most", 400)
            yield _idling(daemon, idle_seconds)
            busy = _during_import(daemon, timed[1::2], data / "transcripts")
            print(f"resident at the peak, with the import: {_resident(daemon, peak=True):.0f} MB")
    ratio = _percentile("during the import", busy) / _percentile("idle", idle)
    yield Target("95th percentile during an import, over idle", ratio, "at most", 3)


def _start(daemon: Daemon, started: float, question: str, turns: int) -> Iterator[Target]:
    listening = time.monotonic() - started
    status = daemon.api("status")
    if status["counts"]["turns"] != turns:
        sys.exit(f"the daemon is not on the corpus: {status['store']}")
    reply = daemon.api("recall", {"query": question})
    first = time.monotonic() - started
    while reply["notice"]:  # It answers by keyword until the model is loaded.
        if error := daemon.api("status")["model"]["error"]:
            sys.exit(error)
        reply = daemon.api("recall", {"query": question})
    whole = time.monotonic() - started
    print(f"start: listening {listening:.2f} s, first answer {first:.2f} s, by model {whole:.2f} s")
    backlog = sum(worker["backlog"] for worker in status["workers"].values())
    yield Target("backlog at the start", backlog, "at most", 0)
    daemon.wait()


def _during_import(daemon: Daemon, asked: Sequence[str], transcripts: Path) -> list[float]:
    with ThreadPoolExecutor(1) as thread:
        before = daemon.api("status")["counts"]["turns"]
        job = thread.submit(import_and_wait, daemon, transcripts, "--project", PROJECTS[0])
        while not job.done() and daemon.api("status")["counts"]["turns"] == before:
            time.sleep(_PAUSE_SECONDS)
        started = time.monotonic()
        timings = _paced(daemon, asked, until=job.done)
        asking = time.monotonic() - started
        print(f"the import took {job.result():.0f} s, with queries for {asking:.0f} s of it")
    if len(timings) < _FEWEST_TIMINGS:
        sys.exit("the import ended too soon: it needs more transcripts")
    return timings


def _paced(daemon: Daemon, asked: Sequence[str], *, until: Callable[[], bool]) -> list[float]:
    """Milliseconds over HTTP, each within a project, as a hook asks."""
    timings = []
    for n, question in enumerate(asked):
        time.sleep(_PAUSE_SECONDS)
        if until():
            break
        started = time.perf_counter()
        daemon.api("recall", {"query": question, "project": PROJECTS[n % len(PROJECTS)]})
        timings.append(1000 * (time.perf_counter() - started))
    return timings


def _percentile(name: str, timings: Sequence[float]) -> float:
    middle, high = np.percentile(timings, [50, 95])
    print(f"{len(timings)} recalls {name}: median {middle:.1f} ms, 95th percentile {high:.1f} ms")
    return float(high)


def growth(corpus: Corpus, data: Path, events: int, idle_seconds: float) -> Iterator[Target]:
    texts, (asked, _) = corpus.texts()[:events], questions(data)
    stages = []
    with start_daemon() as daemon:
        for rows in np.array_split(np.arange(len(texts)), _STAGES):
            for start in range(0, len(rows), SESSION_PASSAGES):
                batch = rows[start : start + SESSION_PASSAGES].tolist()
                daemon.api("turns", {"turns": [_event(row, texts[row]) for row in batch]})
            daemon.wait()
            for question in asked:  # The index in memory grows only when it is searched.
                daemon.api("recall", {"query": question})
            stages.append(_footprint(daemon, f"{rows[-1] + 1:,} events"))
        yield _idling(daemon, idle_seconds)
        half, end = stages[_STAGES // 2 - 1], _footprint(daemon, "after idling")
    yield Target("resident, over half way", end.resident / half.resident, "at most", 1.25)
    yield Target("files, over half way", end.files / half.files, "at most", 2.2)
    yield Target("write-ahead log, over the other files", end.log / end.files, "at most", 0.25)


def _event(row: int, text: str) -> dict[str, str]:
    place = {"project": project_of(row), "session": str(row // SESSION_PASSAGES)}
    role = "assistant" if row % 2 else "user"
    return place | {"source_id": str(row), "role": role, "text": text}


def _footprint(daemon: Daemon, when: str) -> Footprint:
    sizes = {file.name: file.stat().st_size / _MB for file in daemon.home.rglob("*")}
    log = sum(size for name, size in sizes.items() if name.endswith("-wal"))
    now = Footprint(_resident(daemon), sum(sizes.values()) - log, log)
    print(f"{when}: {now.resident:.0f} MB resident, {now.files:.1f} in files, {log:.1f} in the log")
    return now


def _idling(daemon: Daemon, seconds: float) -> Target:
    before = daemon.cpu_seconds()
    time.sleep(seconds)
    percent = 100 * (daemon.cpu_seconds() - before) / seconds
    return Target(f"percent of a core over {seconds:g} idle seconds", percent, "at most", 1)


def _resident(daemon: Daemon, *, peak: bool = False) -> float:
    return daemon.rss_mib(peak=peak) * 2**20 / _MB


def _bytes_written(daemon: Daemon) -> int:
    return int(Path(f"/proc/{daemon.pid}/io").read_text().partition("wchar:")[2].split()[0])


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--growth", type=int, nargs="?", const=50_000, metavar="EVENTS")
    parser.add_argument("--idle", type=float, default=60, metavar="SECONDS")
    options = parser.parse_args()
    corpus = load_corpus(options.data, options.cache, options.passages)
    if options.growth:
        conclude(growth(corpus, options.data, options.growth, options.idle))
    print(corpus.describe(), flush=True)
    conclude(under_load(corpus, options.data, options.idle))


if __name__ == "__main__":
    main()
