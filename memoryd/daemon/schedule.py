"""The timers that drive polling and decay."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.interval import IntervalTrigger

Job = Callable[[], Awaitable[None]]

CLOCK_CHECK_SECONDS = 5.0


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """The plain trigger lists every run that it missed: millions, if the clock jumps forward."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        due: datetime = now + self.interval
        return due


async def _follow_clock(scheduler: AsyncIOScheduler) -> None:
    """Run the jobs that a clock set back has left too far ahead. Sleep does not use that clock."""
    while True:
        await asyncio.sleep(CLOCK_CHECK_SECONDS)
        now = datetime.now(UTC)
        for job in scheduler.get_jobs():
            if job.next_run_time > now + job.trigger.interval:
                job.modify(next_run_time=now)


@contextmanager
def schedule(jobs: Iterable[tuple[Job, float]]) -> Iterator[None]:
    """Run each job every so many seconds."""
    # By default a job that is a second late, as after a suspend, would be skipped.
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for job, seconds in jobs:
        scheduler.add_job(job, _FromNow(seconds=seconds, timezone=UTC))
    scheduler.start()
    following = asyncio.create_task(_follow_clock(scheduler))
    try:
        yield
    finally:
        following.cancel()
        scheduler.shutdown(wait=False)
