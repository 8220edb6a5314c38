"""The timers that drive polling and decay."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.interval import IntervalTrigger

from memoryd.daemon.tasks import Job, Tasks

# By name, each job and the seconds between its runs.
Timers = Mapping[str, tuple[Job, float]]

CLOCK_CHECK_SECONDS = 5.0


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """The plain trigger lists every run that it missed: millions, if the clock jumps forward."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        due: datetime = now + self.interval
        return due


def schedule(tasks: Tasks, timers: Timers) -> None:
    """Run each job at its interval, until the tasks are cancelled."""
    tasks.keep("schedule", partial(_run_scheduler, tasks, timers))


async def _run_scheduler(tasks: Tasks, timers: Timers) -> None:
    async def run(name: str) -> None:
        job, _ = timers[name]
        await asyncio.wait([tasks.spawn(name, job())])  # Waiting keeps runs from overlapping.

    # By default a job that is a second late, as after a suspend, would be skipped.
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for name, (_, seconds) in timers.items():
        scheduler.add_job(run, _FromNow(seconds=seconds, timezone=UTC), args=[name])
    scheduler.start()
    try:
        while True:  # If the clock is set back, jobs are left far in the future: run them now.
            await asyncio.sleep(CLOCK_CHECK_SECONDS)
            now = datetime.now(UTC)
            for job in scheduler.get_jobs():
                if job.next_run_time > now + job.trigger.interval:
                    job.modify(next_run_time=now)
    finally:
        scheduler.shutdown(wait=False)
