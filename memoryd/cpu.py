"""CPU work off the event loop, with queries going first and background work last."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

# Background work waits this long for queries at each step, so a flood of them cannot starve it.
PATIENCE_SECONDS = 0.03
NICENESS = 10
LOW_THREADS = 4

_in_background = ContextVar("in_background", default=False)


def lower_priority() -> None:
    """Have this thread give way to other programs. On Linux, so do the threads that it starts."""
    with suppress(OSError):  # A sandbox may forbid it.
        if sys.platform == "darwin":
            # PRIO_DARWIN_THREAD and PRIO_DARWIN_BG, which Python names only from 3.12.
            os.setpriority(3, 0, 0x1000)
        else:
            os.nice(max(NICENESS - os.nice(0), 0))


@contextmanager
def background() -> Iterator[None]:
    """Run at low priority whatever this task gives to a `Cpu` meanwhile."""
    token = _in_background.set(True)
    try:
        yield
    finally:
        _in_background.reset(token)


class Cpu:
    def __init__(self) -> None:
        self._queries = 0
        self._no_queries = threading.Event()
        self._no_queries.set()
        # Threads of their own, since a thread cannot take its priority back.
        self._low_threads = ThreadPoolExecutor(LOW_THREADS, "background", lower_priority)

    def close(self) -> None:
        self._low_threads.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def query(self) -> Iterator[None]:
        """Hold background work back meanwhile. Call it on the event loop."""
        self._queries += 1
        self._no_queries.clear()
        try:
            yield
        finally:
            self._queries -= 1
            if not self._queries:
                self._no_queries.set()

    async def map(self, step: Callable[[In], Out], items: Iterable[In]) -> list[Out]:
        """Run `step` on each item in a thread. Cancelling stops it at the next item."""
        cancelled = threading.Event()

        def run() -> list[Out]:
            results = []
            for item in items:
                self._no_queries.wait(PATIENCE_SECONDS)
                if cancelled.is_set():
                    break
                results.append(step(item))
            return results

        threads = self._low_threads if _in_background.get() else None
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, run)
        finally:
            cancelled.set()

    async def run(self, job: Callable[[], Out]) -> Out:
        [result] = await self.map(lambda call: call(), [job])
        return result
