"""CPU work off the event loop, with queries going first."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

# Background work waits this long for queries at each step, so a flood of them cannot starve it.
PATIENCE_SECONDS = 0.03


class Cpu:
    def __init__(self) -> None:
        self._queries = 0
        self._no_queries = threading.Event()
        self._no_queries.set()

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

        try:
            return await asyncio.to_thread(run)
        finally:
            cancelled.set()

    async def run(self, job: Callable[[], Out]) -> Out:
        [result] = await self.map(lambda call: call(), [job])
        return result
