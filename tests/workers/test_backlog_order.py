"""Backlogs are worked newest first."""

from memoryd.schemas.records import DAY
from memoryd.text.times import moment
from tests.support.service import serve, turn


async def test_the_newest_session_goes_first_whenever_it_was_stored(tmp_path, each_store):
    async with serve(tmp_path) as app:
        for worker in ("distillation", "encoding"):
            await app.call("pause", worker=worker)
        for days in (30, 1, 300, 7):
            said = f"We decided to keep {days} backups, because the disk is small."
            at = moment(app.clock() - days * DAY)
            await app.add(turn(days, said, "assistant", session=f"s{days}", at=at))
        passages = app.runtime.store.read.passages
        waiting = await passages.get(await passages.unembedded(app.runtime.embedder.tag, 3))
        assert [passage.source_id for passage in waiting] == ["1", "7", "30"]
        await app.call("resume", worker="distillation")
        await app.wait()
        kept = [
            text.split("keep ")[1].split()[0] for text in await app.rows("distillation", "text")
        ]
        if each_store == "sqlite":  # A fleet works several lanes, each in this order.
            assert kept == ["1", "7", "30", "300"]
