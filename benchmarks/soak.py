"""Many clients write while the daemon is killed: is anything lost, doubled or not forgotten?

Kills come in the first half. The second half is one daemon's life, so that a leak can show.
"""

import argparse
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from benchmarks.daemon import Daemon, start_daemon
from benchmarks.targets import Target, conclude

CLIENTS = 8
BATCH = 25
SESSION = 500
BATCHES_PER_MEMORY = 10
BATCHES_PER_HOOK = 2
BATCHES_PER_FORGET = 50
DOOMED = "doomed"
SECRET = re.compile(rb"zq\d+x\d+x")
FOLDERS = ("billing", "search", "orders", "mail", "reports", "login", "stock", "export")


def make_turn(client: int, n: int) -> dict[str, str]:
    """One turn in fifty is prose, and the rest are tool output."""
    file = f"src/{FOLDERS[client]}/part_{n % 97}.py"
    role, text = "tool", f"{file}: {n % 41} passed in {n % 13}.{client}s (run {n})"
    if n % 50 == 0:
        role, text = "assistant", f"We decided to split {file}, because run {n} was slow."
    place = {"project": FOLDERS[client], "session": f"s{client}-{n // SESSION}"}
    return place | {"source_id": f"{client}-{n}", "role": role, "text": text}


class Clients:
    """Each sends a request again until it is acknowledged, and never after that."""

    def __init__(self, turns: int) -> None:
        self.each = turns // CLIENTS
        self.daemon: Daemon | None = None
        self.over = Event()
        self.turns: list[str] = []
        self.memories: list[str] = []
        self.prompts: list[str] = []
        self.forgotten: list[str] = []
        self.interrupted: list[str] = []

    def work(self, client: int) -> None:
        project = FOLDERS[client]
        for batch, start in enumerate(range(0, self.each, BATCH)):
            turns = [make_turn(client, n) for n in range(start, min(start + BATCH, self.each))]
            self._send("turns", {"turns": turns})
            self.turns.extend([turn["text"] for turn in turns])
            if batch % BATCHES_PER_MEMORY == 0:
                text = f"Queue {batch} of {project} is drained on port {7000 + batch}."
                memory = {"project": project, "source_id": str(batch), "text": text}
                self._send("memories/batch", {"memories": [memory]})
                self.memories.append(text)
                self._send("recall", {"project": project, "query": f"why split part_{batch}.py"})
            if batch % BATCHES_PER_HOOK == 0:
                self._prompt(client, batch)
            if batch % BATCHES_PER_FORGET == client:
                self._forget(client, batch)

    def _prompt(self, client: int, batch: int) -> None:
        prompt = f"Look into run {batch} of {FOLDERS[client]}"
        event = {"hook_event_name": "UserPromptSubmit", "session_id": f"hooks-{client}"}
        event |= {"cwd": f"/gone/{FOLDERS[client]}", "prompt": prompt}
        self._send("hook", {"id": f"{client}-{batch}", "event": event})
        self.prompts.append(prompt)

    def _forget(self, client: int, batch: int) -> None:
        """Say a made-up word, and then forget it: by its session, or as a text."""
        word, session = f"zq{client}x{batch}x", f"{DOOMED}-{client}-{batch}"
        turn = {"project": DOOMED, "session": session, "source_id": "1", "role": "user"}
        self._send("turns", {"turns": [turn | {"text": f"Never deploy to {word} on Fridays."}]})
        target = {"text": word} if client % 2 else {"session": session}
        self._send("forget", target | {"scrub_backups": True}, unless="no such session")
        self.forgotten.append(word)

    def _send(self, route: str, body: object, unless: str | None = None) -> None:
        """`unless` is the refusal by which a repeat shows that the first try had got through."""
        failed = None
        while not self.over.is_set():
            daemon = self.daemon
            if daemon is None or daemon is failed:
                time.sleep(0.02)
                continue
            try:
                daemon.api(route, body)
            except SystemExit as refusal:
                if failed and unless and unless in str(refusal):
                    return
                raise
            except (OSError, HTTPException):
                if daemon is self.daemon:
                    sys.exit(f"/api/{route} failed though the daemon was not killed")
                failed = daemon
                self.interrupted.append(route)
            else:
                return
        sys.exit("the soak ended early")


def compare(name: str, acknowledged: list[str], rows: Iterator[dict[str, Any]]) -> list[Target]:
    sent, stored = Counter(acknowledged), Counter(row["text"] for row in rows)
    print(f"{name}: {sent.total()} acknowledged, {stored.total()} stored")
    return [
        Target(f"{name} lost", (sent - stored).total(), "at most", 0),
        Target(f"{name} doubled", (stored - sent).total(), "at most", 0),
    ]


def still_on_disk(forgotten: list[str], home: Path) -> Target:
    files = [file for file in home.rglob("*") if file.is_file()]
    found = {word for file in files for word in SECRET.findall(file.read_bytes())}
    print(f"words: {len(forgotten)} forgotten, {len(found)} found in {len(files)} files")
    return Target("forgotten words on disk", len(found), "at most", 0)


def settled_mib(daemon: Daemon) -> float:
    """With no work left, and the model and index loaded."""
    daemon.wait()
    for project in FOLDERS:
        daemon.api("recall", {"project": project, "query": "which run was slow"})
    return daemon.rss_mib()


def soak(
    clients: Clients,
    kills: list[int],
    home: Path,
    check: Callable[[], None],
    finish: Callable[[], object],
) -> list[Target]:
    def run_until(daemon: Daemon, turns: int) -> float:
        """Let the clients write until so many are acknowledged. Returns the most MiB seen."""
        clients.daemon, most = daemon, daemon.rss_mib()
        while len(clients.turns) < turns:
            check()
            time.sleep(0.02)
            most = max(most, daemon.rss_mib())
        print(f"{len(clients.turns):>7} turns, {most:.0f} MiB", flush=True)
        return most

    for turns in kills:
        with start_daemon(home) as daemon:
            run_until(daemon, turns)
            clients.daemon = None
            os.kill(daemon.pid, signal.SIGKILL)
    total = clients.each * CLIENTS
    with start_daemon(home) as daemon:
        peaks = [run_until(daemon, total * tenths // 10) for tenths in range(6, 11)]
        finish()
        print(f"{len(kills)} kills cut these requests short: {dict(Counter(clients.interrupted))}")
        worn = settled_mib(daemon)
        ours = (row for row in daemon.rows("memory") if row["source"] == "api")
        turns = [row for row in daemon.rows("turn") if row["project"] != DOOMED]
        hooked = {row["session"] for row in turns if row["session"].startswith("hooks-")}
        targets = [
            *compare("turns", clients.turns, (t for t in turns if t["session"] not in hooked)),
            *compare(
                "hooks' prompts", clients.prompts, (t for t in turns if t["session"] in hooked)
            ),
            still_on_disk(clients.forgotten, home),
            *compare("memories", clients.memories, ours),
            Target("memory in the last tenth / the eighth", peaks[4] / peaks[2], "at most", 1.1),
        ]
    # The index in memory grows with the store. A leak is what a restart would give back.
    with start_daemon(home) as daemon:
        fresh = settled_mib(daemon)
    print(f"at the end: {worn:.0f} MiB, and {fresh:.0f} MiB after a restart")
    return [*targets, Target("memory at the end / after a restart", worn / fresh, "at most", 1.25)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    kills = sorted(chance.sample(range(1, options.turns // 2), options.kills))
    clients = Clients(options.turns)
    with TemporaryDirectory(prefix="memoryd-soak-") as folder, ThreadPoolExecutor(CLIENTS) as pool:
        jobs = [pool.submit(clients.work, client) for client in range(CLIENTS)]

        def raise_failures() -> None:
            for job in jobs:
                if job.done():
                    job.result()

        try:
            targets = soak(
                clients,
                kills,
                Path(folder, "home"),
                raise_failures,
                lambda: [job.result() for job in jobs],
            )
        finally:
            clients.over.set()
    conclude(targets)


if __name__ == "__main__":
    main()
