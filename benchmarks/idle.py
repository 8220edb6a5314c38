"""How often a daemon wakes while it follows a folder in which nothing happens."""

import json
import time
from tempfile import TemporaryDirectory

from benchmarks.daemon import start_daemon
from benchmarks.targets import Target, conclude

SECONDS = 60


def main() -> None:
    with (
        TemporaryDirectory(prefix="memoryd-benchmark-") as folder,
        start_daemon(MEMORYD_CAPTURE__FOLDERS=json.dumps([folder])) as daemon,
    ):
        daemon.api("memories", {"text": "We use PostgreSQL 16", "project": "global"})
        daemon.wait()
        targets = []
        for minute in ("first", "second"):
            before = daemon.wake_ups()
            time.sleep(SECONDS)
            rate = (daemon.wake_ups() - before) / SECONDS
            targets.append(Target(f"wake-ups a second, {minute} idle minute", rate, "at most", 3))
    conclude(targets)


if __name__ == "__main__":
    main()
