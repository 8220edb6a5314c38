"""What a round of sync costs with a large store, beside the same round with a small one.

Figures are the CPU time of both machines' rounds. The workers are paused, so that only sync counts.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import structlog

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
REPEATS = 15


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


@dataclass
class Pair:
    laptop: Caller
    desktop: Caller
    sessions: int
    idle: list[float] = field(default_factory=list)
    busy: list[float] = field(default_factory=list)


async def filled(stack: AsyncExitStack, turns: int) -> Pair:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    laptop = await stack.enter_async_context(machine(root, "laptop"))
    desktop = await stack.enter_async_context(machine(root, "desktop"))
    sessions = turns // SESSION_TURNS
    for number in range(sessions):
        await add_session(laptop, number)
    first = await exchange(laptop, desktop, sessions * SESSION_TURNS)
    print(f"{turns:,} turns: the first round {first:.1f} s", flush=True)
    return Pair(laptop, desktop, sessions)


async def measure(turns: int) -> list[Target]:
    """Rounds with the two sizes are interleaved, so that other load weighs on both alike."""
    async with AsyncExitStack() as stack:
        small, large = await filled(stack, SMALL), await filled(stack, turns)
        for repeat in range(REPEATS):
            for pair in (small, large):
                await add_session(pair.laptop, pair.sessions + repeat)
                pair.busy.append(await exchange(pair.laptop, pair.desktop, SESSION_TURNS))
                pair.idle.append(await exchange(pair.laptop, pair.desktop, 0))
    return [
        compared("nothing new", small.idle, large.idle),
        compared("a new session", small.busy, large.busy),
    ]


def compared(name: str, small: list[float], large: list[float]) -> Target:
    little, big = statistics.median(small), statistics.median(large)
    print(f"{name}: {little * 1000:.1f} ms with the small store, {big * 1000:.1f} with the large")
    return Target(f"{name}, large store over small", big / little, "at most", 1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000, help="in the large store")
    turns = parser.parse_args().turns
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    conclude(asyncio.run(measure(turns)))


if __name__ == "__main__":
    main()
