"""What is kept of a session of 400,000 tokens, and what one ten times as long costs."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.daemon import Daemon, start_daemon
from benchmarks.facts import Fact, invent_facts
from memoryd.capture.finding import find_files
from memoryd.capture.transcripts import read_transcript
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits
from memoryd.text.harness import strip_harness
from memoryd.text.tokens import CHARS_PER_TOKEN

SHORT, LONG = 400_000, 4_000_000
BUDGETS = (8000, 2500)
RECALL_BUDGET = 2000
PLACE = {"project": "work", "session": "long"}
_BATCH = 200
_TURN_GAP = timedelta(seconds=10)

Turn = dict[str, Any]


@dataclass(frozen=True)
class Run:
    tokens: int  # As the distiller reads them.
    folds: int
    seconds: float
    cpu_seconds: float
    peak_mib: float
    recalled: list[float]  # The share of each quarter's facts.
    in_context: dict[int, int]  # Facts, by budget.
    in_tail: dict[int, int]


def real_turns(folder: Path) -> list[Turn]:
    """The turns of every transcript under `folder`, without what the daemon would drop."""
    fields = {"role", "form", "speaker", "tool", "call_id", "failed"}
    return [
        turn.model_dump(include=fields) | {"text": text}
        for file in find_files([folder])
        for turn in read_transcript(file, limits=Limits(), project=PLACE["project"])
        if isinstance(turn, NewTurn) and (text := strip_harness(turn.text, turn.role)).strip()
    ]


def join(real: Sequence[Turn], facts: Sequence[Fact], tokens: int) -> list[Turn]:
    """One session that ends now, with the facts evenly spaced and in their order."""
    turns: list[Turn] = []
    read = planted = 0
    for turn in _laps(real):
        if turn["form"] != "result":  # A call stays beside its result.
            while planted < len(facts) and read >= (planted + 0.5) * tokens / len(facts):
                turns += _telling(facts[planted])
                planted += 1
            if read >= tokens:
                break
        turns.append(turn)
        read += reading_tokens(turn["role"], turn["text"])
    start = datetime.now(UTC) - len(turns) * _TURN_GAP
    return [
        turn | PLACE | {"source_id": str(n), "at": (start + n * _TURN_GAP).isoformat()}
        for n, turn in enumerate(turns)
    ]


def _laps(real: Sequence[Turn]) -> Iterator[Turn]:
    """The turns over and over. Each lap shifts the digits, so that it brings new names."""
    digits = "0123456789"
    for lap in count():
        shift = str.maketrans(digits[1:], digits[1 + lap % 9 :] + digits[1 : 1 + lap % 9])
        for turn in real:
            call_id = turn["call_id"] and f"{lap}-{turn['call_id']}"
            yield turn | {"text": turn["text"].translate(shift), "call_id": call_id}


def _telling(fact: Fact) -> list[Turn]:
    if fact.teller != "tool":
        return [{"role": "user" if fact.teller == "user" else "assistant", "text": fact.text}]
    call = {"role": "tool", "tool": "Bash", "call_id": fact.answer}
    return [
        call | {"form": "call", "text": fact.command},
        call | {"form": "result", "text": fact.text, "failed": True},
    ]


def measure(turns: Sequence[Turn], facts: Sequence[Fact]) -> Run:
    with start_daemon() as daemon:
        # Loading the model is a fixed cost, which would flatter the ratio of the times.
        daemon.api("memories", {"project": "warm-up", "text": "The model is loaded."})
        daemon.wait()
        started, cpu_before = time.monotonic(), daemon.cpu_seconds()
        for start in range(0, len(turns), _BATCH):
            daemon.api("turns", {"turns": turns[start : start + _BATCH]})
        daemon.wait()
        seconds, cpu_seconds = time.monotonic() - started, daemon.cpu_seconds() - cpu_before
        found = [_recalls(daemon, fact) for fact in facts]
        contexts = {b: daemon.api("context", PLACE | {"budget": b})["text"] for b in BUDGETS}
        peak_mib = daemon.rss_mib(peak=True)
        distillations = list(daemon.rows("distillation"))
    if not (folds := max(row["generation"] for row in distillations)):
        sys.exit("the session was never consolidated")
    whole, quarter = "\n".join(turn["text"] for turn in turns), len(facts) // 4
    return Run(
        tokens=_tokens(turns),
        folds=folds,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        peak_mib=peak_mib,
        recalled=[mean(found[n * quarter : (n + 1) * quarter]) for n in range(4)],
        in_context={budget: _held(facts, text) for budget, text in contexts.items()},
        in_tail={b: _held(facts, whole[-b * CHARS_PER_TOKEN :]) for b in BUDGETS},
    )


def _recalls(daemon: Daemon, fact: Fact) -> bool:
    ask = {"query": fact.question, "project": PLACE["project"], "budget": RECALL_BUDGET}
    found = any(fact.answer in hit["text"] for hit in daemon.api("recall", ask)["hits"])
    if not found:
        print(f"not recalled: {fact.question}")
    return found


def _tokens(turns: Sequence[Turn]) -> int:
    return sum(reading_tokens(turn["role"], turn["text"]) for turn in turns)


def _held(facts: Sequence[Fact], text: str) -> int:
    return sum(fact.answer in text for fact in facts)


def describe(run: Run) -> str:
    quarters = ", ".join(f"{share:.2f}" for share in run.recalled)
    return "\n  ".join(
        [
            f"{run.tokens:,} tokens, {run.folds} folds",
            f"{run.seconds:.1f} s, {run.cpu_seconds:.1f} s of CPU, {run.peak_mib:.0f} MiB at peak",
            f"recall by quarter: {quarters}",
            *(
                f"facts in {b:,} tokens: context {run.in_context[b]}, tail {run.in_tail[b]}"
                for b in BUDGETS
            ),
        ]
    )


def targets(short: Run, long: Run) -> Iterator[tuple[str, bool]]:
    yield f"recall in the worst quarter {min(short.recalled):.2f}", min(short.recalled) >= 0.95
    for budget in BUDGETS:
        # A tail that holds nothing counts as holding one, or any context would do.
        gain = short.in_context[budget] / max(short.in_tail[budget], 1)
        yield f"context over tail at {budget:,} tokens {gain:.1f}x", gain >= 2
    for name, ratio, most in (
        ("time", long.seconds / short.seconds, 12),
        ("CPU time", long.cpu_seconds / short.cpu_seconds, 12),
        ("peak memory", long.peak_mib / short.peak_mib, 2),
    ):
        yield f"{name} {ratio:.2f}x", ratio <= most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that has transcripts/")
    folder = parser.parse_args().data / "transcripts"
    if not folder.is_dir() or not (real := real_turns(folder)):
        parser.error(f"no transcripts in {folder}")
    facts = invent_facts()
    real_tokens = _tokens(real)
    print(f"{real_tokens:,} tokens of transcripts, {len(facts)} facts", flush=True)
    runs = []
    for tokens in (SHORT, LONG):
        runs.append(measure(join(real, facts, tokens), facts))
        print(describe(runs[-1]), flush=True)
    results = dict(targets(*runs))
    for figure, met in results.items():
        print(f"{'met  ' if met else 'SHORT'} {figure}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
