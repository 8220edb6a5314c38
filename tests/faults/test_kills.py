"""kill -9 in the middle of long work."""

import json
from contextlib import suppress
from subprocess import TimeoutExpired

from tests.support.processes import spawn_cli
from tests.support.service import serve, turn, work_log
from tests.support.waiting import wait_until


def count(daemon, kind):
    return daemon.api("status")["counts"][kind]


async def test_an_import_that_loses_its_daemon_fails_and_is_finished_by_another(daemon, tmp_path):
    turns = [turn(n, f"{n} passed", "tool") for n in range(3000)]
    file, output = tmp_path / "long.jsonl", tmp_path / "import.log"
    file.write_text("".join(json.dumps(line) + "\n" for line in turns))
    importing = spawn_cli("import", file, output=output, **daemon.env)
    try:
        seen = wait_until(lambda: count(daemon, "turns"))
        daemon.kill()
        with suppress(TimeoutExpired):
            importing.wait(60)
    finally:
        importing.kill()
    assert importing.wait() > 0
    assert "Traceback" not in output.read_text()

    async with serve(daemon.home, mode="write") as app:
        kept = await app.rows("turn", "text")
        assert seen <= len(kept) < len(turns)
        assert (await app.add(*turns)).skipped == len(kept)
        assert await app.rows("turn", "text") == [line["text"] for line in turns]


async def test_after_a_kill_among_folds_each_turn_is_covered_once(start_daemon):
    daemon = start_daemon(
        MEMORYD_DISTILLATION__SEGMENT_TOKENS=64, MEMORYD_CONSOLIDATION__THRESHOLD=1
    )
    for worker in ("encoding", "consolidation"):
        daemon.api("workers/pause", {"worker": worker})
    daemon.api("turns", {"turns": work_log(40)})
    wait_until(lambda: count(daemon, "distillations") == 40)
    daemon.api("workers/resume", {"worker": "consolidation"})
    wait_until(lambda: count(daemon, "distillations") != 40)
    daemon.kill()

    async def current(app):
        rows = [row for row in await app.rows("distillation") if not row["archived"]]
        spans = sorted((int(row["first_turn"][1:]), int(row["last_turn"][1:])) for row in rows)
        assert [n for first, last in spans for n in range(first, last + 1)] == [*range(1, 41)]
        return len(spans)

    settings = {"distillation": {"segment_tokens": 64}, "consolidation": {"threshold": 1}}
    async with serve(daemon.home, mode="read", **settings) as app:
        assert 6 < await current(app) <= 40
    async with serve(daemon.home, **settings) as app:
        await app.until(lambda status: not status.workers["consolidation"].backlog)
        assert await current(app) == 6
        assert await app.rows("turn", "text") == [line["text"] for line in work_log(40)]
