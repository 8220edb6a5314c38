"""What `memoryd-hook` adds to the daemon's answer, and how long it takes with no answer."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.daemon import start_daemon
from benchmarks.targets import Target, conclude

HOOK = Path(sys.executable).with_name("memoryd-hook")
ROUNDS = 40
EVENT = {
    "hook_event_name": "UserPromptSubmit",
    "session_id": "benchmark",
    "cwd": "/projects/shop",
    "prompt": "Which database do we use?",
}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(*command: str | Path) -> bytes:
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
    stdin = json.dumps(EVENT).encode()
    return subprocess.run(command, input=stdin, env=env, capture_output=True, check=True).stdout


def main() -> None:
    with start_daemon() as daemon:
        daemon.api("memories", {"text": "We use PostgreSQL 16", "project": "global"})
        daemon.wait()
        if b"PostgreSQL" not in run(HOOK, "--home", daemon.home):
            sys.exit("the hook did not give the memory")
        jobs: list[Callable[[], object]] = [
            lambda: run(sys.executable, "-c", "pass"),
            lambda: daemon.api("hook", {"id": uuid.uuid4().hex, "event": EVENT}),
            lambda: run(HOOK, "--home", daemon.home),
            lambda: run(HOOK, "--home", daemon.home / "no-daemon"),
        ]

        def once_idle(job: Callable[[], object]) -> float:
            daemon.wait()
            return seconds(job)

        rounds = [[once_idle(job) for job in jobs] for _ in range(ROUNDS)]
        python, answer, hook, down = map(median, zip(*rounds, strict=True))
        os.kill(daemon.pid, signal.SIGSTOP)
        try:
            hung = max(seconds(jobs[2]) for _ in range(5))
        finally:
            os.kill(daemon.pid, signal.SIGCONT)
    print(f"medians: {python=:.4f} s, {answer=:.4f} s, {hook=:.4f} s, {down=:.4f} s")
    conclude(
        [
            Target("hook less the answer, over Python", (hook - answer) / python, "at most", 3),
            Target("seconds with no daemon", down, "at most", 1),
            Target("seconds with a hung daemon", hung, "at most", 1),
        ]
    )


if __name__ == "__main__":
    main()
