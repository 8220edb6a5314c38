import asyncio
import json
from concurrent.futures import ThreadPoolExecutor, wait

from memoryd.capture.importer import import_files
from memoryd.schemas.settings import Limits
from tests.support.service import serve, turn, work_log


async def test_export_gives_every_note_of_more_than_ten_thousand(tmp_path):
    notes = [f"note {n}" for n in range(10_001)]
    async with serve(tmp_path, mode="write") as app:
        await app.call("pause", worker="encoding")
        await app.add(*(turn(note, note) for note in notes))
        await asyncio.gather(*map(app.remember, notes[:401]))
    async with serve(tmp_path, mode="read") as app:
        assert await app.rows("turn", "text") == notes
        assert sorted(await app.rows("memory", "text")) == sorted(notes[:401])


def test_an_acknowledged_memory_outlives_a_stop_and_a_kill(daemon):
    for text, end in [
        ("staging DB is on port 6543", daemon.stop),
        ("the cache lives in /var/cache/shop", daemon.kill),
    ]:
        daemon.api("memories", {"text": text, "project": "shop"})
        end()
        daemon.start()
        assert daemon.api("recall", {"query": text})["hits"][0]["text"] == text


async def test_a_growing_transcript_gives_each_turn_once(tmp_path):
    texts = [f"step {n} is done" for n in range(5)]
    whole = "".join(json.dumps(turn(n, text)) + "\n" for n, text in enumerate(texts))
    three = "".join(whole.splitlines(keepends=True)[:3])
    file = tmp_path / "session.jsonl"
    async with serve(tmp_path / "home", mode="write") as app:
        for content, new in [(three, 3), (whole[:-30], 1), (whole, 1), (whole, 0)]:
            file.write_text(content)
            report = await import_files([file], app.sender("add_turns"), limits=Limits())
            assert (report.stored, report.unreadable, report.skipped_files) == (new, [], [])
        assert await app.rows("turn", "text") == texts


async def test_dedup_leaves_one_live_memory_with_both_sources(tmp_path):
    async with serve(tmp_path) as app:
        first = await app.remember("Run lint before pushing.", source="cli")
        second = await app.remember("run lint before pushing", source="mcp")
        await app.wait()
        await app.wait()
        assert await app.rows("memory", "state") == ["active", "duplicate"]
        assert [hit.id for hit in await app.recall("lint")] == [first.id]
        shown = await app.call("show", id=first.id)
        assert [source.id for source in shown.sources] == [second.id]


def test_writers_and_readers_share_the_store_with_an_import_and_a_fold(start_daemon, tmp_path):
    daemon = start_daemon(MEMORYD_DISTILLATION__SEGMENT_TOKENS=64, MEMORYD_DEDUP__VERDICT_SECONDS=0)
    file = tmp_path / "long.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in work_log(40)))

    def write(client):
        for n in range(100):
            daemon.api("memories", {"text": f"job_{client}_{n} ran", "project": f"team-{client}"})

    daemon.api("turns", {"turns": [turn(0, "the canary sings", session="other")]})
    with ThreadPoolExecutor(9) as pool:
        jobs = [pool.submit(daemon.cli, "import", file), *(pool.submit(write, n) for n in range(8))]
        while wait(jobs, timeout=0.05).not_done:
            assert daemon.api("recall", {"query": "canary"})["hits"][0]["session"] == "other"
        for job in jobs:
            job.result()
    status = daemon.api("wait", {"timeout": 90})["status"]
    notes = [p["memories"] for p in daemon.api("projects")["projects"] if "team" in p["name"]]
    assert (notes, status["counts"]["turns"]) == ([100] * 8, 41)
    assert status["workers"]["consolidation"]["last_run"]
    assert {(w["backlog"], w["last_error"]) for w in status["workers"].values()} == {(0, None)}
