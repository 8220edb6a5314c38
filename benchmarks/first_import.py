"""What a first import costs, how soon it is useful, and whether a long backlog slows the work."""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon import COMMAND, Daemon, start_daemon
from benchmarks.targets import Target, conclude
from memoryd.schemas.records import DAY

MEGABYTE = 1_000_000
NEWEST = "newest"
POLL_SECONDS = 0.2
_FOLDER = re.compile(r'"cwd": ?"[^"]*"')
_ID = re.compile(r'"(?:sessionId|uuid|parentUuid)": ?"')
_YEAR = re.compile(r'(?<="timestamp":")\d{4}|(?<="timestamp": ")\d{4}')
_ITEM = re.compile(r"\b[a-z]\d+\b")


@contextmanager
def warm_daemon(command: Sequence[str] = COMMAND) -> Iterator[Daemon]:
    with start_daemon(None, command) as daemon:
        daemon.api("memories", {"project": "warm-up", "text": "The model is loaded."})
        daemon.wait()
        yield daemon


@contextmanager
def importing(
    daemon: Daemon, folder: Path, command: Sequence[str] = COMMAND
) -> Iterator["subprocess.Popen[bytes]"]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
    env["MEMORYD_HOME"] = str(daemon.home)
    with subprocess.Popen([*command, "import", folder], env=env, stdout=subprocess.DEVNULL) as run:
        yield run
    if run.returncode:
        sys.exit("the import failed")


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / MEGABYTE


def import_cost(command: Sequence[str], folder: Path) -> float:
    """CPU seconds a megabyte, of the command and the daemon, until no worker has a backlog."""
    with warm_daemon(command) as daemon:

        def used() -> float:
            return daemon.cpu_seconds() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before = used()
        with importing(daemon, folder, command):
            pass
        daemon.wait()
        cost = (used() - before) / megabytes(folder)
        turns = daemon.api("status")["counts"]["turns"]
    print(f"{' '.join(command)}: {cost:.2f} CPU s a megabyte, {turns:,} turns", flush=True)
    return cost


def write_project(sources: Sequence[Path], folder: Path, name: str, years_ago: int) -> None:
    """Copy Claude Code transcripts as another project's sessions, from an earlier year."""
    (folder / name).mkdir(parents=True)
    for source in sources:
        text = _FOLDER.sub(f'"cwd":"/projects/{name}"', source.read_text(encoding="utf-8"))
        text = _YEAR.sub(lambda year: str(int(year[0]) - years_ago), text)
        file = folder / name / f"{name}-{source.name}"
        file.write_text(_ID.sub(rf"\g<0>{name}-", text), encoding="utf-8")
        os.utime(file, (time.time() - (1 + 365 * years_ago) * DAY,) * 2)


def briefing(daemon: Daemon) -> str:
    """The newest project's, without the ids, which depend on the order of work."""
    if NEWEST not in [project["name"] for project in daemon.api("projects")["projects"]]:
        return ""
    return _ITEM.sub("", daemon.api("context", {"project": NEWEST, "budget": 2500})["text"])


def seconds_to_briefing(folder: Path, whole: str) -> tuple[float, float]:
    """How long until the briefing is `whole`, and the daemon's peak MiB when all is stored."""
    with warm_daemon() as daemon:
        started = time.monotonic()
        with importing(daemon, folder):
            while briefing(daemon) != whole:
                if time.monotonic() - started > 600:
                    sys.exit("the briefing never became what it is alone")
                time.sleep(POLL_SECONDS)
            seconds = time.monotonic() - started
        peak = daemon.rss_mib(peak=True)
    size = megabytes(folder)
    print(f"{size:.1f} MB: briefed in {seconds:.1f} s, {peak:.0f} MiB at the peak", flush=True)
    return seconds, peak


def newest_first(transcripts: Path, size: float) -> list[Target]:
    sources = sorted((transcripts / "claude-code").glob("*/*.jsonl"))
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_project(sources[::4], folder, NEWEST, 0)
        with warm_daemon() as daemon:
            with importing(daemon, folder):
                pass
            daemon.wait()
            if not (whole := briefing(daemon)):
                sys.exit("the newest project has no briefing")
        alone, _ = seconds_to_briefing(folder, whole)
        for n in count():
            if megabytes(folder) >= size:
                break
            write_project(sources, folder, f"old-{n}", 1 + n % 20)
        among, peak = seconds_to_briefing(folder, whole)
    return [
        Target("time to the newest briefing, over that alone", among / alone, "at most", 2),
        Target("peak MB", peak * 2**20 / MEGABYTE, "at most", 400),
    ]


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
    parser.add_argument("--against", metavar="PROGRAM", help="another release's `memoryd`")
    parser.add_argument("--megabytes", type=float, default=1000, help="the size of the history")
    parser.add_argument("--only", choices=["cost", "order", "backlog"])
    options = parser.parse_args()
    transcripts, targets = options.data / "transcripts", []
    if options.only in (None, "cost"):
        cost = import_cost(COMMAND, transcripts)
        if options.against:
            ratio = cost / import_cost([options.against], transcripts)
            targets.append(Target("CPU over the other release's", ratio, "at most", 1))
    if options.only in (None, "order"):
        targets += newest_first(transcripts, options.megabytes)
    if options.only in (None, "backlog"):
        ratio = session_cost(3000) / session_cost(300)
        targets.append(Target("a session's cost among 3,000, over 300", ratio, "at most", 1.2))
    conclude(targets)


if __name__ == "__main__":
    main()
