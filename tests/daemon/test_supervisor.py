import pytest
from structlog.testing import capture_logs

from memoryd.daemon import assembly
from memoryd.workers.decay import DecayWorker
from tests.support.service import run_sql, serve, turn

QUICK = {"backoff_seconds": 0.01}


async def test_a_crashed_worker_restarts_with_back_off_while_others_go_on(tmp_path, monkeypatch):
    class Crashing(DecayWorker):
        broken, starts = True, 0

        async def take(self, lane):
            Crashing.starts += 1
            if Crashing.broken:
                raise RuntimeError("out of order")
            return await super().take(lane)

    monkeypatch.setattr(assembly, "WORKERS", [*assembly.WORKERS[:-1], Crashing])
    with capture_logs() as logs:
        async with serve(tmp_path, workers=QUICK) as app:
            reply = await app.remember("the mirror syncs on Sundays", at="2020-01-01T00:00:00Z")
            assert reply.outcome == "stored"
            status = await app.until(
                lambda status: Crashing.starts > 4 and status.workers["decay"].state == "restarting"
            )
            assert status.workers["decay"].last_error == "RuntimeError: out of order"
            Crashing.broken = False
            await app.until(lambda status: status.workers["decay"].last_run)
            assert await app.rows("memory", "state") == ["archived"]
    pauses = [entry["restart_in"] for entry in logs if entry["event"] == "worker crashed"]
    assert pauses[:4] == [0.01, 0.02, 0.04, 0.08]


@pytest.mark.parametrize(
    ("worker", "item", "event"),
    [
        ("encoding", "memory 1", "UPDATE ON memories WHEN new.id = 1"),
        ("distillation", "segment 1", "INSERT ON distillations WHEN new.session_id = 1"),
    ],
)
async def test_a_failing_item_is_set_aside_blocks_nothing_and_can_be_retried(
    tmp_path, worker, item, event
):
    async with serve(tmp_path, mode="write") as app:
        await app.call("pause", worker="encoding")
        for name in ("first", "second"):
            await app.remember(f"{name} note", name)
            await app.add(turn(1, f"fix the {name} test", session=name))
    database = app.home.database
    run_sql(database, f"CREATE TRIGGER jam BEFORE {event} BEGIN SELECT raise(ABORT, 'jammed'); END")

    async with serve(tmp_path, workers=QUICK) as app:
        await app.call("resume", worker="encoding")
        status = await app.wait()
        [aside] = status.set_aside
        assert (aside.worker, aside.item, aside.attempts) == (worker, item, 3)
        assert "jammed" in aside.error
        assert (status.workers[worker].set_aside, status.workers[worker].backlog) == (1, 0)
        assert (await app.rows("memory", "state"))[1] == "active"
        assert "second" in await app.rows("distillation", "session")
    run_sql(database, "DROP TRIGGER jam")

    async with serve(tmp_path, workers=QUICK) as app:
        assert (await app.wait()).set_aside == [aside]
        assert (await app.call("retry")).items == 1
        status = await app.wait()
        assert (status.set_aside, status.counts.distillations) == ([], 2)
        assert await app.rows("memory", "state") == ["active", "active"]


async def test_a_pause_survives_a_restart(tmp_path):
    async with serve(tmp_path) as app:
        await app.call("pause", worker="distillation")
        await app.add(turn(1, "fix the login test"))
    async with serve(tmp_path) as app:
        status = await app.wait()
        worker = status.workers["distillation"]
        assert (worker.state, worker.backlog, status.counts.distillations) == ("paused", 1, 0)
        await app.call("resume", worker="distillation")
        await app.until(lambda status: status.counts.distillations == 1)


async def test_a_worker_needs_no_row_in_the_store(tmp_path):
    async with serve(tmp_path, mode="write") as app:
        pass
    run_sql(app.home.database, "DELETE FROM workers")
    async with serve(tmp_path) as app:
        await app.add(turn(1, "fix the login test"))
        assert (await app.wait()).workers["distillation"].last_run
        assert (await app.call("pause", worker="decay")).state == "paused"
