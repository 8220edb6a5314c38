"""The one owner of background tasks, so that none fails unseen or outlives the service."""

import asyncio
import time
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Self, TypeVar

import structlog

from memoryd.schemas.errors import MemorydError
from memoryd.schemas.replies import TaskFailure
from memoryd.text.times import moment

Job = Callable[[], Coroutine[object, None, object]]
Result = TypeVar("Result")

LONGEST_BACKOFF = 60.0

log = structlog.get_logger()


def backoff(first: float, failures: int) -> float:
    """The seconds to wait after so many failures in a row."""
    return float(min(first * 2 ** min(failures - 1, 30), LONGEST_BACKOFF))


class Tasks:
    """Leaving the context cancels every task, and waits for them to end."""

    def __init__(self, backoff_seconds: float = 1.0) -> None:
        self._backoff_seconds = backoff_seconds
        self._running: set[asyncio.Task[object]] = set()
        self._failures: dict[str, TaskFailure] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel()

    def keep(self, name: str, job: Job) -> asyncio.Task[None]:
        """Run `job` until it returns, restarting it with back-off whenever it raises."""
        return self.spawn(name, self._restart(name, job))

    def spawn(self, name: str, coroutine: Coroutine[object, None, Result]) -> asyncio.Task[Result]:
        """Run `coroutine` once. A failure is reported, and also raised to whoever awaits it."""
        task = asyncio.create_task(coroutine, name=name)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def report(self, name: str, error: BaseException) -> None:
        """Log a failure, and keep it for `status`."""
        count = self._failures[name].count + 1 if name in self._failures else 1
        cause, when = _cause(error), moment(time.time())
        self._failures[name] = TaskFailure(name=name, error=cause, count=count, when=when)
        log.error("task failed", task=name, error=cause, count=count)

    def running(self, name: str) -> list[asyncio.Task[object]]:
        return [task for task in self._running if task.get_name() == name and not task.done()]

    def failures(self) -> list[TaskFailure]:
        return list(self._failures.values())

    async def cancel(self, timeout: float | None = None) -> None:  # noqa: ASYNC109
        """Cancel every task. Those that have not ended after `timeout` seconds are abandoned."""
        while self._running:  # A task may start another as it ends.
            running, self._running = self._running, set()
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=timeout)

    def _ended(self, task: asyncio.Task[object]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.report(task.get_name(), error)

    async def _restart(self, name: str, job: Job) -> None:
        failures = 0
        # A job's clean-up may raise an error of its own in place of the cancellation.
        while (task := asyncio.current_task()) and not task.cancelling():
            started = time.monotonic()
            try:
                await job()
                return
            except Exception as error:
                self.report(name, error)
            failures = 1 if time.monotonic() - started > LONGEST_BACKOFF else failures + 1
            if not task.cancelling():
                await asyncio.sleep(backoff(self._backoff_seconds, failures))


def _cause(error: BaseException) -> str:
    """Describe an error. An unexpected one may quote stored text, so its message is left out."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MemorydError | OSError):
        return str(error).encode(errors="backslashreplace").decode()
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in frames)
