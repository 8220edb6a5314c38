"""What answering SessionStart costs the daemon with a full store, over an empty one."""

import argparse
import random
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain, cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.daemon import Daemon, start_daemon
from benchmarks.targets import Target, conclude
from tests.support.models import write_model

PROJECT = "shop"
MEMORIES = 5000
RULES = 60
SESSION_BYTES = 50_000_000
ROUNDS = 15
MOST = 5
_BATCH = 200
_OUTPUT_LINES = 300
_TYPES = ("fact", "decision", "error", "preference", "insight")

_random = random.Random(1)


def name() -> str:
    """An invented word, so that no two texts are taken for the same."""
    return "".join(_random.choice("bdfgklmnprstvz") + _random.choice("aeiou") for _ in range(3))


def words(count: int) -> str:
    return " ".join(name() for _ in range(count))


def memories(project: str) -> Iterator[dict[str, Any]]:
    for _, kind in zip(range(MEMORIES), cycle(_TYPES)):
        text = f"The {words(4)} is in the {words(3)}, because {words(4)}."
        yield {"project": project, "type": kind, "text": text}


def rules(project: str) -> Iterator[dict[str, Any]]:
    for _ in range(RULES):
        text = f"Always run {name()} on {name()} before you change {name()}."
        yield {"project": project, "reflection_kind": "inherit", "text": text}


def session(project: str) -> Iterator[dict[str, Any]]:
    """Rounds of work, most of whose bytes are tool output, as in a real transcript."""
    turns: list[dict[str, Any]] = []
    size = 0
    while size < SESSION_BYTES:
        file, topic = f"src/{name()}.py", name()
        output = "\n".join(f"{n}: {topic}_{n} = load({n})".ljust(99) for n in range(_OUTPUT_LINES))
        turns.append({"role": "user", "text": f"Make the {topic} report read from {file}."})
        for tool, call, result in (
            *[("Read", file, output)] * 4,
            ("Edit", f"{file}\nold_string: a\nnew_string: {topic}", f"{file} has been updated."),
            ("Bash", "pytest -q", "14 passed in 0.31s"),
        ):
            common = {"role": "tool", "tool": tool, "call_id": str(len(turns))}
            turns += [common | {"form": "call", "text": call}, common | {"text": result}]
            size += len(call) + len(result)
        closing = f"The {topic} report now reads from `{file}`, because {name()} was too slow."
        turns.append({"role": "assistant", "text": closing})
    start = datetime.now(UTC) - timedelta(seconds=len(turns))
    place = {"project": project, "session": "long", "agent": "claude-code"}
    for n, turn in enumerate(turns):
        yield turn | place | {"source_id": str(n), "at": (start + timedelta(0, n)).isoformat()}


def send(daemon: Daemon, event: str, **fields: str) -> str:
    body = {"hook_event_name": event, "session_id": uuid.uuid4().hex, "cwd": f"/projects/{PROJECT}"}
    return str(daemon.api("hook", {"id": uuid.uuid4().hex, "event": body | fields})["output"])


def cost(daemon: Daemon, expected: str, **fields: str) -> float:
    before = daemon.exact_cpu_seconds()
    output = send(daemon, "SessionStart", **{"source": "startup"} | fields)
    time.sleep(0.02)  # For whatever the answer left running.
    spent = daemon.exact_cpu_seconds() - before
    if expected not in output:
        sys.exit(f"the briefing lacks {expected!r}: {output}")
    return spent


def ratio(
    label: str,
    daemon: Daemon,
    empty: Daemon,
    expected: str,
    *,
    announced: bool = False,
    **fields: str,
) -> Target:
    """The two daemons take turns, so that both meet the same load."""
    rounds = []
    for _ in range(ROUNDS):
        if announced:
            send(daemon, "PreCompact", **fields)
            settle(daemon, 0.2)
        rounds.append((cost(daemon, expected, **fields), cost(empty, "")))
    full, none = map(median, zip(*rounds, strict=True))
    print(f"{label}: {full * 1000:.1f} ms of CPU, and {none * 1000:.1f} ms when empty", flush=True)
    return Target(label, full / none, "at most", MOST)


def settle(daemon: Daemon, quiet_seconds: float) -> None:
    """Wait until it is idle, as it is by the time an agent has written its summary."""
    daemon.wait()
    daemon.settle(quiet_seconds)


@contextmanager
def filled(folder: Path, route: str, rows: Iterable[dict[str, Any]]) -> Iterator[Daemon]:
    """A daemon on the store in `folder`. A briefing embeds nothing, so a tiny model will do."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (model := folder / "model").exists():
        write_model(model, 8)  # type: ignore[no-untyped-call]
    with start_daemon(folder / "home", MEMORYD_EMBEDDING__MODEL=str(model)) as daemon:
        if not (done := folder / "filled").exists():
            listed = list(rows)
            for start in range(0, len(listed), _BATCH):
                daemon.api(route, {route.partition("/")[0]: listed[start : start + _BATCH]})
        settle(daemon, 3)  # A daemon that has just started may be making a backup.
        done.touch()
        yield daemon


def measure(folder: Path) -> Iterator[Target]:
    with filled(folder / "empty", "turns", []) as empty:
        both = chain(rules("global"), rules(PROJECT))
        with filled(folder / "rules", "memories/batch", both) as daemon:
            yield ratio("120 rules", daemon, empty, "Always run ")
        with filled(folder / "memories", "memories/batch", memories(PROJECT)) as daemon:
            yield ratio("5,000 memories", daemon, empty, ", because ")
        with filled(folder / "session", "turns", session(PROJECT)) as daemon:
            yield ratio("a 50 MB session", daemon, empty, "<recent-sessions>")
            history, own = "<session-history>", {"session_id": "long", "source": "compact"}
            yield ratio("its compaction", daemon, empty, history, announced=True, **own)
            yield ratio(
                "its compaction, unannounced", daemon, empty, history, announced=False, **own
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the stores between runs")
    cache = parser.parse_args().cache
    with TemporaryDirectory(prefix="memoryd-benchmark-") as folder:
        targets = list(measure(cache or Path(folder)))
    conclude(targets)


if __name__ == "__main__":
    main()
