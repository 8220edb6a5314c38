"""What importing a year's history costs, how soon it is of use, and whether hooks keep time.

With --hooks, instead: whether hooks keep time on the store that the last run left in the cache.
With --backlog, instead: whether a long backlog slows the workers.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.daemon import COMMAND, Daemon, start_daemon
from benchmarks.history import FIRST_WORD, LAST_WORD, MEGABYTE, History, load_history
from benchmarks.hook import HOOK
from benchmarks.targets import Target, conclude

PAUSE_SECONDS = 3.0
STARTS = 10
SECONDS_BETWEEN_STARTS = 10
SECOND_IMPORT_MEGABYTES = 30
PLAIN_MEGABYTES = 20


class Start(NamedTuple):
    """A session's start, through the installed hook with its usual wait."""

    seconds: float
    briefed: bool


@contextmanager
def warm_daemon(home: Path | None = None) -> Iterator[Daemon]:
    with start_daemon(home) as daemon:
        daemon.api("memories", {"project": "warm-up", "text": "The model is loaded."})
        daemon.wait()
        yield daemon


def plain_cost(files: Sequence[Path], database: Path) -> float:
    """CPU seconds a megabyte of parsing the first files, and putting their strings in FTS5."""

    def strings(value: object) -> list[str]:
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list):
            return [text for each in value for text in strings(each)]
        return [value] if isinstance(value, str) else []

    started, size = time.process_time(), 0
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE VIRTUAL TABLE lines USING fts5(text)")
        for file in files:
            with file.open(encoding="utf-8") as lines:
                rows = ([" ".join(strings(json.loads(line)))] for line in lines if line.strip())
                db.executemany("INSERT INTO lines VALUES (?)", rows)
            if (size := size + file.stat().st_size) >= PLAIN_MEGABYTES * MEGABYTE:
                break
    return (time.process_time() - started) / (size / MEGABYTE)


def run_import(daemon: Daemon, history: History) -> tuple[float, float]:
    """Return the command's own CPU seconds and peak megabytes."""
    command = [*COMMAND, "import", str(history.folder)]
    process = subprocess.Popen(command, env=daemon.environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit("the import failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MEGABYTE


def start_session(daemon: Daemon, history: History) -> Start:
    event = {"hook_event_name": "SessionStart", "source": "startup", "cwd": history.newest_project}
    started = time.monotonic()
    done = subprocess.run(
        [HOOK],
        input=json.dumps(event | {"session_id": str(uuid.uuid4())}),
        env=daemon.environment(),
        capture_output=True,
        text=True,
    )
    return Start(time.monotonic() - started, LAST_WORD in done.stdout)


def ask(daemon: Daemon, history: History, route: str, **fields: object) -> str:
    """The reply about the newest project, or nothing before that is known."""
    project = Path(history.newest_project).name
    if project not in [each["name"] for each in daemon.api("projects")["projects"]]:
        return ""
    return json.dumps(daemon.api(route, fields | {"project": project}))


def has_briefing(daemon: Daemon, history: History) -> bool:
    return LAST_WORD in ask(daemon, history, "context", budget=2500)


def is_searchable(daemon: Daemon, history: History) -> bool:
    """Whether the newest project can be searched back to its first session."""
    return f"{FIRST_WORD} exporter" in ask(daemon, history, "recall", query=FIRST_WORD)


def seconds_until(daemon: Daemon, conditions: dict[str, Callable[[], bool]]) -> Iterator[Target]:
    started, before = time.monotonic(), daemon.cpu_seconds()
    while conditions:
        time.sleep(PAUSE_SECONDS)
        for name in [name for name, holds in conditions.items() if holds()]:
            del conditions[name]
            print(f"the daemon's CPU seconds to {name}: {daemon.cpu_seconds() - before:.0f}")
            yield Target(f"seconds to {name}", time.monotonic() - started, "at most", 60)
        if time.monotonic() - started > 1200:
            sys.exit(f"twenty minutes were not enough for {' and '.join(conditions)}")


def starts_until(
    done: Callable[[], bool],
    daemon: Daemon,
    history: History,
    pause: float = SECONDS_BETWEEN_STARTS,
) -> Iterator[Start]:
    while not done():
        yield start_session(daemon, history)
        time.sleep(pause)


def briefed(when: str, starts: Sequence[Start]) -> Iterator[Target]:
    if not starts:  # A small history is stored before the first of them.
        return
    seconds = [start.seconds for start in starts]
    print(f"{len(starts)} starts {when}: median {median(seconds):.2f} s, most {max(seconds):.2f} s")
    yield Target(f"share briefed {when}", mean(s.briefed for s in starts), "at least", 1)


def some_starts(daemon: Daemon, history: History) -> list[Start]:
    return list(islice(starts_until(lambda: False, daemon, history), STARTS))


def memory(when: str, daemon: Daemon) -> Target:
    daemon.api("recall", {"query": LAST_WORD})  # The index in memory grows when it is searched.
    peak = daemon.rss_mib(peak=True) * 2**20 / MEGABYTE
    return Target(f"the daemon's peak MB {when}", peak, "at most", 400)


def first_import(daemon: Daemon, history: History, plain: float | None) -> Iterator[Target]:
    """Without the plain script's cost, it does not wait for the workers."""
    size, started, before = history.megabytes(), time.monotonic(), daemon.cpu_seconds()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(run_import, daemon, history)
        job.add_done_callback(lambda _: _say(f"{size:.0f} MB stored", started))
        yield from seconds_until(
            daemon,
            {
                "the newest project's briefing": lambda: has_briefing(daemon, history),
                "its keyword search": lambda: is_searchable(daemon, history),
            },
        )
        yield from briefed("during the import", list(starts_until(job.done, daemon, history)))
        command_seconds, command_peak = job.result()
    yield Target("the command's peak MB", command_peak, "at most", 400)
    yield memory("once all is stored", daemon)
    status = daemon.api("status")
    print(f"{status['counts']}, for {daemon.cpu_seconds() - before + command_seconds:.0f} CPU s")
    for name, worker in status["workers"].items():
        print(f"  {name}: backlog {worker['backlog']}, seconds left {worker['seconds_left']}")
    yield from briefed("while the workers catch up", some_starts(daemon, history))
    if plain is None:
        return
    daemon.wait()
    _say("the workers done", started)
    cost = (daemon.cpu_seconds() - before + command_seconds) / size
    print(f"CPU seconds a megabyte: {cost:.3f}, and {plain:.4f} for the plain script")
    yield Target("CPU over the plain script's", cost / plain, "at most", 35)
    yield memory("at the end", daemon)
    yield from briefed("when idle", some_starts(daemon, history))


def a_year(transcripts: Path, megabytes: float, cache: Path | None, wait: bool) -> Iterator[Target]:
    with TemporaryDirectory(prefix="memoryd-benchmark-") as name:
        folder = (cache or Path(name)) / f"history-{megabytes:g}"
        history = load_history(transcripts, folder / "year", megabytes)
        costs = (plain_cost(history.files(), Path(name, f"{n}.db")) for n in range(3))
        plain = min(costs) if wait else None
        shutil.rmtree(folder / "home", ignore_errors=True)
        with warm_daemon(folder / "home") as daemon:
            yield from first_import(daemon, history, plain)


def hooks(transcripts: Path, megabytes: float, cache: Path) -> Iterator[Target]:
    folder = cache / f"history-{megabytes:g}"
    if not (folder / "home").exists():
        sys.exit(f"{folder} has no store: run once without --hooks")
    history = load_history(transcripts, folder / "year", megabytes)
    with TemporaryDirectory(prefix="memoryd-benchmark-") as name, ThreadPoolExecutor(1) as thread:
        more = load_history(transcripts, Path(name, "more"), SECOND_IMPORT_MEGABYTES)
        with start_daemon(folder / "home") as daemon:
            status = daemon.api("status")
            for worker in status["workers"]:
                daemon.api("workers/pause", {"worker": worker})
            daemon.settle(3)  # A daemon that has just started may be making a backup.
            before = daemon.cpu_seconds()
            starts = [start_session(daemon, history) for _ in range(STARTS)]
            cost = (daemon.cpu_seconds() - before) / STARTS
            print(f"{status['counts']['turns']:,} turns: {cost:.3f} CPU seconds for each start")
            yield from briefed("when idle", starts)
            for worker in status["workers"]:
                daemon.api("workers/resume", {"worker": worker})
            job = thread.submit(run_import, daemon, more)
            starts = list(starts_until(job.done, daemon, history, pause=1))
            job.result()
            yield from briefed("during another import", starts)
            yield memory("in all that", daemon)


def _say(what: str, started: float) -> None:
    print(f"{what} after {time.monotonic() - started:.0f} s", flush=True)


def session_cost(sessions: int) -> float:
    """The CPU milliseconds that all workers but encoding take for each of so many sessions."""
    with warm_daemon() as daemon:
        workers = list(daemon.api("status")["workers"])
        for worker in workers:
            daemon.api("workers/pause", {"worker": worker})
        said = ("Why is the report slow?", "It locked the orders table, so I changed report.py.")
        turns = [
            {"project": f"p{n // 30}", "session": f"s{n}", "source_id": role, "role": role}
            | {"text": f"{text} (run {n})"}
            for n in range(sessions)
            for role, text in zip(("user", "assistant"), said, strict=True)
        ]
        daemon.api("turns", {"turns": turns})
        before = daemon.cpu_seconds()
        for worker in set(workers) - {"encoding"}:
            daemon.api("workers/resume", {"worker": worker})
        daemon.wait()
        cost = 1000 * (daemon.cpu_seconds() - before) / sessions
    print(f"{sessions:,} sessions waiting: {cost:.1f} CPU ms each", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that has transcripts/")
    parser.add_argument("--megabytes", type=float, default=1000, help="the size of the history")
    parser.add_argument("--cache", type=Path, help="keeps the history, and the last run's store")
    parser.add_argument("--no-wait", action="store_true", help="end before the workers are done")
    parser.add_argument("--hooks", action="store_true")
    parser.add_argument("--backlog", action="store_true")
    options = parser.parse_args()
    if options.backlog:
        ratio = session_cost(3000) / session_cost(300)
        conclude([Target("a session's cost among 3,000, over 300", ratio, "at most", 1.2)])
    transcripts = options.data / "transcripts"
    if options.hooks:
        if not options.cache:
            parser.error("--hooks needs --cache")
        conclude(hooks(transcripts, options.megabytes, options.cache))
    conclude(a_year(transcripts, options.megabytes, options.cache, not options.no_wait))


if __name__ == "__main__":
    main()
