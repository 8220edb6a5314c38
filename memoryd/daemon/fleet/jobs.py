"""The job queue, on Procrastinate. A job carries no work: it names a lane, and holds its lock."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

import structlog
from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job, JobDeferrer, Status
from psycopg_pool import AsyncConnectionPool

from memoryd.daemon.fleet import database

CHORES = "chores"
CHORES_AT_ONCE = 4
# Procrastinate tells of a new job, but not of a lock that was let go.
FETCH_SECONDS = 0.5
RECOVERY_CRON = "* * * * * */3"

log = structlog.get_logger()


class Jobs:
    def __init__(
        self,
        pool: AsyncConnectionPool,
        queues: Mapping[str, str],
        run: Callable[[str, int], Awaitable[None]],
    ) -> None:
        """`queues` has each job's queue by its name. `run` is given a name and its crashes."""
        # They log each job, and a traceback at each try at a database that is down.
        for name in ("procrastinate", "psycopg.pool"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._pool, self._queues, self._run = pool, queues, run
        self._app = app = App(connector=PsycopgConnector())
        self._manager = app.job_manager
        self._ended: set[int | None] = set()
        self._overdue: set[int | None] = set()
        self._periods: dict[str, int] = {}
        self._task = app.task(name="run", pass_context=True)(self._perform)
        # Procrastinate also notices a failed heartbeat only while it has a periodic task.
        recover = app.task(name="recover", queue=CHORES, queueing_lock="recover")(self._recover)
        app.periodic(cron=RECOVERY_CRON)(recover)

    async def open(self) -> None:
        await self._app.connector.open_async(self._pool)

    async def waiting(self) -> dict[str, int]:
        """The jobs that no node has begun, each with the crashes that came before it."""
        with database.as_store_errors():
            jobs = await self._manager.list_jobs_async(task="run", status="todo")
        return {str(job.lock): int(str(job.task_kwargs["crashes"])) for job in jobs}

    async def add(self, names: Iterable[str], *, crashes: int = 0, pause: float = 0) -> None:
        # Looking first keeps a refusal by the queueing lock, which the server logs, rare.
        waiting = await self.waiting()
        for name in names:
            if name not in waiting:
                with database.as_store_errors(), suppress(AlreadyEnqueued):
                    await self._deferrer(name, pause).defer_async(crashes=crashes)

    async def add_due(self, intervals: Mapping[str, float]) -> None:
        """Add each job once in each of its intervals, however many nodes ask."""
        with database.as_store_errors():
            clock = "SELECT extract(epoch FROM now()) AS now"  # The nodes' own may disagree.
            now = float((await self._app.connector.execute_query_one_async(clock))["now"])
            for name, seconds in intervals.items():
                period = round(now // seconds * seconds * 1000)
                if self._periods.get(name) != period:
                    job = self._deferrer(name).make_new_job(crashes=0, timestamp=period)
                    with suppress(AlreadyEnqueued):
                        await self._manager.defer_periodic_job(job, name, period)
                    self._periods[name] = period

    async def work(self, queue: str) -> None:
        """Run the queue's jobs until cancelled, starting over whenever the database is lost."""
        while (task := asyncio.current_task()) and not task.cancelling():
            try:
                await self._app.run_worker_async(
                    queues=[queue],
                    concurrency=CHORES_AT_ONCE if queue == CHORES else 1,
                    fetch_job_polling_interval=FETCH_SECONDS,
                    update_heartbeat_interval=database.HEARTBEAT_SECONDS,
                    stalled_worker_timeout=database.SILENCE_SECONDS,
                    shutdown_graceful_timeout=0,
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
            except Exception as error:
                log.warning("jobs interrupted", queue=queue, error=database.reason(error))
            if not task.cancelling():
                await asyncio.sleep(database.RETRY_SECONDS)

    async def release_ended(self) -> None:
        """Free the locks of jobs that ended here while the database could not be told."""
        with database.as_store_errors():
            if self._overdue:
                running = await self._manager.list_jobs_async(status="doing")
                await self._replace([job for job in running if job.id in self._overdue])
        self._overdue, self._ended = self._ended, set()

    def _deferrer(self, name: str, pause: float = 0) -> JobDeferrer:
        return self._task.configure(
            queue=self._queues[name],
            lock=name,
            queueing_lock=name,
            schedule_in={"milliseconds": round(pause * 1000)} if pause else None,
        )

    async def _perform(self, context: JobContext, crashes: int, timestamp: int = 0) -> None:
        try:
            await self._run(str(context.job.lock), crashes)
        finally:
            self._ended.add(context.job.id)

    async def _recover(self, timestamp: int) -> None:
        await self._replace(
            await self._manager.get_stalled_jobs(seconds_since_heartbeat=database.SILENCE_SECONDS)
        )

    async def _replace(self, jobs: Iterable[Job]) -> None:
        """A retry of the same job would break the queueing lock if its successor were waiting."""
        for job in jobs:
            with suppress(ConnectorException):  # Another node was first.
                await self._manager.finish_job(job, Status.FAILED, delete_job=True)
                log.info("stalled job recovered", job=job.lock)
            if job.lock and job.lock in self._queues:
                await self.add([job.lock])
