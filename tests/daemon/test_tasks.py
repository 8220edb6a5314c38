import asyncio

from structlog.testing import capture_logs

from memoryd.daemon.tasks import Tasks
from memoryd.schemas.errors import StoreError
from tests.support import wait_until


async def test_a_kept_job_is_restarted_until_it_returns_and_its_text_is_not_logged():
    errors = [ValueError("the pelican plan")] * 3

    async def job():
        if errors:
            raise errors.pop()

    with capture_logs() as logs:
        async with Tasks(backoff_seconds=0.001) as tasks:
            await tasks.keep("flaky", job)
    [failure] = tasks.failures()
    assert (failure.name, failure.count, len(logs)) == ("flaky", 3, 3)
    assert failure.error.startswith("ValueError at test_tasks.py:")
    assert "pelican" not in f"{logs}{failure}"


async def test_a_spawned_task_fails_once():
    async def job():
        raise StoreError("the disk is full")

    async with Tasks() as tasks:
        await asyncio.wait([tasks.spawn("once", job())])
    assert [(each.error, each.count) for each in tasks.failures()] == [("the disk is full", 1)]


async def test_leaving_ends_even_a_job_whose_clean_up_fails():
    started = asyncio.Event()

    async def job():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            raise OSError("cannot close")

    async with Tasks(backoff_seconds=0.001) as tasks:
        task = tasks.keep("stubborn", job)
        await started.wait()
    assert task.done()
    assert [each.count for each in tasks.failures()] == [1]


def test_status_and_doctor_show_a_failed_task(start_daemon, cli):
    daemon = start_daemon(MEMORYD_CAPTURE__FOLDERS="~no_such_user/logs")
    wait_until(lambda: daemon.api("status")["failed_tasks"])
    for command in ("status", "doctor"):
        assert "~no_such_user/logs" in cli(command, check=False).stdout
