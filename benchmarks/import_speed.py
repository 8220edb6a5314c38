"""An import, to an empty backlog, beside sentence-transformers merely embedding the same text.

Both sides have their model loaded before the clock starts.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.daemon import Daemon, start_daemon
from benchmarks.long_session import real_turns
from benchmarks.targets import Target, conclude
from memoryd.schemas.records import Category
from memoryd.schemas.settings import Settings
from memoryd.text.passages import cut_passages


def import_and_wait(daemon: Daemon, transcripts: Path, *options: str) -> float:
    """The seconds that `memoryd import` and the work that it leaves take."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
    before, started = daemon.api("status")["counts"]["turns"], time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "memoryd", "import", *options, str(transcripts)],
        env=env | {"MEMORYD_HOME": str(daemon.home)},
        capture_output=True,
        text=True,
    )
    if done.returncode or daemon.api("status")["counts"]["turns"] == before:
        sys.exit(f"the import failed:\n{done.stdout}{done.stderr}")
    daemon.wait()
    return time.monotonic() - started


def time_memoryd(transcripts: Path) -> float:
    with start_daemon() as daemon:
        daemon.api("memories", {"project": "warm-up", "text": "The model is loaded."})
        daemon.wait()
        seconds = import_and_wait(daemon, transcripts)
        turns = daemon.api("status")["counts"]["turns"]
    print(f"memoryd: {seconds:.1f} s for {turns:,} turns", flush=True)
    return seconds


def time_peer(transcripts: Path, sample: int | None) -> float:
    from sentence_transformers import SentenceTransformer  # Slow, and only this needs it.

    # Cut into passages, since the model would drop all of a long turn but its start.
    texts = [
        turn["text"][cut.start : cut.stop]
        for turn in real_turns(transcripts)
        for cut in cut_passages(turn["text"], Category.USER)
    ]
    timed = random.Random(0).sample(texts, min(sample or len(texts), len(texts)))
    model = SentenceTransformer(Settings().embedding.model, device="cpu")
    model.encode(timed[:32])
    started = time.monotonic()
    model.encode(timed)
    seconds = (time.monotonic() - started) * len(texts) / len(timed)
    scaled = f", scaled from {len(timed):,} taken at random" if len(timed) < len(texts) else ""
    size = f"{len(texts):,} passages of {sum(map(len, texts)):,} characters"
    print(f"sentence-transformers: {seconds:.1f} s for {size}{scaled}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that has transcripts/")
    parser.add_argument(
        "--sample",
        type=int,
        metavar="PASSAGES",
        help="time the peer on so many and scale it; under 2,000, padding slows it unfairly",
    )
    options = parser.parse_args()
    transcripts = options.data / "transcripts"
    ratio = time_memoryd(transcripts) / time_peer(transcripts, options.sample)
    conclude([Target("time over sentence-transformers'", ratio, "at most", 0.25)])


if __name__ == "__main__":
    main()
