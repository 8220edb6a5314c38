"""What a round of sync costs with a large store, beside the same round with a small one.

Figures are the CPU time of both machines' rounds. The workers are paused, so that only sync counts.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.targets import Target, conclude
from memoryd.config.home import Home
from memoryd.daemon.assembly import open_service
from memoryd.schemas import operations
from memoryd.schemas.requests import AddTurns, ChooseWorker, NewTurn, Sync
from memoryd.schemas.settings import Settings, SyncSettings
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller

SMALL = 1000
SESSION_TURNS = 100
REPEATS = 9


@asynccontextmanager
async def machine(root: Path, name: str) -> AsyncIterator[Caller]:
    home = Home.locate({"MEMORYD_HOME": str(root / name)})
    home.create()
    settings = Settings(sync=SyncSettings(folder=str(root), name=name))
    async with open_service(home, settings, mode="write") as runtime:
        caller = Caller(runtime, OWNER)
        for worker in ("encoding", "handoff"):
            await caller.call(operations.PAUSE, ChooseWorker(worker=worker))
        yield caller


async def add_session(caller: Caller, number: int) -> None:
    turns = [
        NewTurn(
            project=f"project-{number % 10}",
            session=f"session-{number}",
            source_id=str(n),
            role="assistant" if n % 2 else "user",
            text=f"Step {n} of task {number} moves src/part_{n * number % 997}.py to the queue.",
        )
        for n in range(SESSION_TURNS)
    ]
    await caller.call(operations.ADD_TURNS, AddTurns(turns=turns))


async def exchange(sender: Caller, receiver: Caller, expected: int) -> float:
    started = time.process_time()
    await sender.call(operations.SYNC, Sync())
    received = (await receiver.call(operations.SYNC, Sync())).turns_received
    if received != expected:
        raise SystemExit(f"{received} turns arrived, and not {expected}")
    return time.process_time() - started


async def measure(turns: int) -> tuple[float, float]:
    """The medians of a round with nothing new, and of one with a new session."""
    sessions, idle, busy = turns // SESSION_TURNS, [], []
    with tempfile.TemporaryDirectory() as root:
        async with machine(Path(root), "laptop") as laptop, machine(Path(root), "desk") as desk:
            for number in range(sessions):
                await add_session(laptop, number)
            first = await exchange(laptop, desk, sessions * SESSION_TURNS)
            for number in range(sessions, sessions + REPEATS):
                await add_session(laptop, number)
                busy.append(await exchange(laptop, desk, SESSION_TURNS))
                idle.append(await exchange(laptop, desk, 0))
    nothing, session = statistics.median(idle), statistics.median(busy)
    print(
        f"{turns:,} turns: the first round {first:.1f} s, nothing new {nothing * 1000:.1f} ms,"
        f" a new session {session * 1000:.0f} ms",
        flush=True,
    )
    return nothing, session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000, help="in the large store")
    turns = parser.parse_args().turns
    small, large = (asyncio.run(measure(size)) for size in (SMALL, turns))
    conclude(
        Target(f"{name}, large store over small", big / little, "at most", 1.5)
        for name, little, big in zip(("nothing new", "a new session"), small, large, strict=True)
    )


if __name__ == "__main__":
    main()
