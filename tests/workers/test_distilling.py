from pathlib import Path

import pytest

from memoryd.capture.importer import import_files
from memoryd.schemas.settings import Limits
from tests.support.service import serve, turn, work_log

EXAMPLE = Path(__file__).parents[2] / "examples" / "submodule.jsonl"


@pytest.mark.usefixtures("each_store")
async def test_a_short_last_segment_is_redone_with_the_turns_that_follow(tmp_path):
    async with serve(tmp_path) as app:
        for n in range(3):
            await app.add(*work_log(1, start=n))
            await app.wait()
        [segment] = await app.rows("distillation")
        assert (segment["id"], segment["first_turn"], segment["last_turn"]) == ("d1", "t1", "t3")
        assert "part_0.py" in segment["ledger"]
        assert (await app.recall("part_2", kinds=["distillation"]))[0].id == "d1"


async def test_a_session_is_distilled_once_it_has_been_quiet(tmp_path):
    async with serve(tmp_path, workers={"poll_seconds": 0.05}) as app:
        await app.add(turn(1, "fix the login test"))
        app.clock.now += 599
        status = await app.call("status")
        assert status.workers["distillation"].backlog == status.counts.distillations == 0
        app.clock.now += 2
        await app.until(lambda status: status.counts.distillations == 1)


@pytest.mark.usefixtures("each_store")
async def test_fifteen_old_segments_are_folded_and_the_newest_five_kept(tmp_path):
    async with serve(tmp_path, distillation={"segment_tokens": 64}) as app:
        await app.add(*work_log(19))
        await app.wait()
        assert await app.rows("distillation", "generation") == [0] * 19
        await app.add(*work_log(1, start=19))
        await app.wait()
        *segments, meta = await app.rows("distillation")
        assert [segment["archived"] for segment in segments] == [True] * 15 + [False] * 5
        assert (meta["generation"], meta["first_turn"], meta["last_turn"]) == (1, "t1", "t15")
        await app.call("forget", id=meta["id"])  # Recall gives equal lines only once.
        hits = await app.recall("part_3.py", kinds=["distillation"])
        assert "d4" in [hit.id for hit in hits]


async def test_the_example_tells_why_the_submodule_failed_to_clone(tmp_path):
    async with serve(tmp_path) as app:
        report = await import_files([EXAMPLE], app.sender("add_turns"), limits=Limits())
        assert report.unreadable == []
        await app.wait()
        hits = await app.recall("why did the submodule fail to clone?", limit=3)
        assert any("Permission denied (publickey)" in hit.text for hit in hits), hits
