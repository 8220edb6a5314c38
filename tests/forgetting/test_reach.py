"""Forgetting reaches edits, old stores, the spool, moved files, backups and work in flight."""

import asyncio
import json
import shutil
import time
from pathlib import Path

import pytest

from memoryd import spool
from memoryd.config.home import Home
from memoryd.schemas.errors import NotFoundError, StoreError
from memoryd.schemas.settings import Settings
from memoryd.service import gateway
from memoryd.service.backups import restore_backup
from memoryd.store.tables.gateway import StoredEdit
from tests.support.service import files_holding, run_sql, serve, turn

SECRET = "zanzibar"
SAID = f"The customer is {SECRET}."


def opened(folder):
    return serve(folder, mode="write")


@pytest.fixture
async def app(tmp_path):
    async with opened(tmp_path / "home") as running:
        yield running


def write_transcript(file, session, text):
    record = {"type": "user", "uuid": "u1", "sessionId": session, "cwd": "/gone/shop"}
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(record | {"message": {"role": "user", "content": text}}) + "\n")


@pytest.mark.usefixtures("each_store")
async def test_earlier_wordings_go_but_what_was_replaced_returns(app):
    old = await app.remember("The spare key is under the mat.")
    first = await app.remember(f"The spare key is with {SECRET}.", replaces=old.id)
    second = await app.call("edit", id=first.id, text=f"The spare key is with {SECRET}'s porter.")
    third = await app.call("edit", id=second.id, text="The spare key is at the front desk.")
    done = await app.call("forget", id=third.id)
    assert (done.memories, done.restored) == (3, [old.id])
    await app.wait()
    assert await app.rows("memory", "text") == ["The spare key is under the mat."]
    assert await app.rows("memory", "state") == ["active"]


async def test_forgetting_an_old_wording_leaves_the_new(app):
    first = await app.remember(SAID)
    await app.call("edit", id=first.id, text="The customer is confidential.")
    await app.call("forget", id=first.id)
    assert await app.rows("memory", "text") == ["The customer is confidential."]


@pytest.mark.parametrize(("call", "goes"), [("t1", True), ("t3", True), ("t5", False)])
async def test_a_memory_that_cites_only_results_goes_with_a_call_that_it_quotes(
    tmp_path, call, goes
):
    runs = ["./deploy.sh --all", f"uv add {SECRET}", "ls", "./deploy.sh --all"]
    turns = [
        turn(f"{form}{n}", text, "tool", form=form, tool="Bash", call_id=f"c{n}")
        for n, command in enumerate(runs)
        for form, text in (("call", f"command: {command}"), ("result", "output"))
    ]
    async with opened(tmp_path) as app:
        await app.add(*turns)
        await app.remember(f"`./deploy.sh --all` passed after running `uv add {SECRET}`")
    run_sql(
        tmp_path / "memory.db",
        "UPDATE memories SET source = 'distillation', session_id = 1;"
        "INSERT INTO memory_sources VALUES (1, 2), (1, 8);",
    )
    async with opened(tmp_path) as app:
        assert (await app.call("forget", id=call)).memories == goes


async def test_subagents_of_subagents_go(app):
    family = {"root": None, "root/child": "root", "child/grandchild": "child", "other": None}
    await app.add(*(turn(1, s, session=s, parent=p, agent="codex") for s, p in family.items()))
    await app.call("forget", session="root")
    assert await app.rows("turn", "text") == ["other"]


async def test_what_waits_in_the_spool_goes(app):
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s1", "cwd": "/gone/shop"}
    spool.add(str(app.home.spool), {"id": "1"}, event | {"prompt": SAID})
    assert (await app.call("forget", session="s1")).turns == 1
    assert files_holding(app.home.folder, SECRET) == []


@pytest.mark.parametrize("exists", [True, False])
async def test_a_file_is_forgotten_though_no_turn_was_read_from_it(app, tmp_path, exists):
    file = tmp_path / "moved" / ("renamed.jsonl" if exists else "s1.jsonl")
    if exists:
        write_transcript(file, "s1", SAID)
    await app.add(*(turn(1, SAID, agent="claude-code", session=s) for s in ("s1", "s2")))
    await app.call("forget", file=str(file))
    assert await app.rows("turn", "session") == ["s2"]


async def test_a_gateway_edit_that_was_read_before_is_not_stored_after(app):
    await app.add(turn(1, SAID))
    as_of = await app.owner.run(gateway.deletions)
    await app.call("forget", id="t1")
    conversation, edit = gateway.Conversation("shop", "", "s2"), StoredEdit("cut", 1, 7, SAID)
    with pytest.raises(StoreError, match="forgotten"):
        await app.owner.run(gateway.store_edit, conversation, edit, as_of)


@pytest.mark.parametrize("order", [1, -1])
async def test_a_backup_in_flight_is_clean(app, order):
    await app.add(turn(1, SAID))
    forgetting, backing_up = app.call("forget", id="t1"), app.call("backup")
    await asyncio.gather(*[forgetting, backing_up][::order])
    assert files_holding(app.home.folder, SECRET) == []


async def test_a_forget_that_was_killed_is_finished_by_repeating_it(tmp_path, monkeypatch):
    home, crashed = tmp_path / "home", tmp_path / "crashed"
    async with opened(home) as app:
        await app.add(turn(1, SAID))
        backup = Path((await app.call("backup")).file).name

        async def die():
            shutil.copytree(home, crashed)

        monkeypatch.setattr(app.runtime.store, "scrub", die)
        await app.call("forget", id="t1")
    assert files_holding(crashed, SECRET) != [backup]
    async with opened(crashed) as app:
        assert [Path(f).name for f in (await app.call("forget", id="t1")).scrubbed] == [backup]
        assert files_holding(crashed, SECRET) == []
        with pytest.raises(NotFoundError):
            await app.call("forget", id="t1")


@pytest.mark.parametrize("target", [{"id": "t3"}, {"session": "s2"}, {"text": SECRET}])
async def test_every_copy_is_named_and_rewritten(tmp_path, target):
    home, crashed = tmp_path / "home", tmp_path / "crashed"
    async with opened(home) as app:
        await app.add(turn(1, "Count the teapots."))
        await app.call("backup")
        await app.add(turn(1, SAID, session="s2"))
        shutil.copytree(home, crashed)  # Its log holds the turn, and is set aside with it.
    place = Home.locate({"MEMORYD_HOME": str(crashed)})
    _, replaced = await restore_backup(place, Settings(), None, time.time())
    unfinished = crashed / "backups" / ".unfinished"
    async with opened(crashed) as app:
        await app.add(turn(1, "Order saucers.", session="s3"), turn(1, SAID, session="s2"))
        await app.wait()
        backup = (await app.call("backup")).file
        unfinished.write_text(SAID)
        rehearsed = await app.call("forget", dry_run=True, **target)
        assert rehearsed.backups == [str(replaced), backup, str(unfinished)]
        done = await app.call("forget", **target)
        assert (done.scrubbed, done.backups, done.warning) == ([str(replaced), backup], [], None)
    assert files_holding(crashed, SECRET) == []
    await restore_backup(place, Settings(), Path(backup), time.time())
    async with opened(crashed) as app:
        assert (await app.rows("turn", "text"))[:2] == ["Count the teapots.", "Order saucers."]
        assert await app.runtime.store.check() == []


async def test_a_damaged_backup_is_named_and_left(app):
    await app.add(turn(1, SAID))
    backup = app.home.folder / (await app.call("backup")).file
    backup.write_text(SAID * 100)
    done = await app.call("forget", id="t1")
    assert (done.backups, done.scrubbed) == ([str(backup)], [])
    assert "delete it yourself" in done.warning


async def test_other_writes_get_in_between_the_batches_of_a_large_one(app):
    turns = [turn(n, f"line {n}", "tool") for n in range(2000)]
    for bulk in (lambda: app.add(*turns), lambda: app.call("forget", session="s1")):
        job, counts = asyncio.create_task(bulk()), set()
        while not job.done():
            async with app.runtime.store.write() as tables:
                counts.add((await tables.projects.counts()).turns)
        await job
        assert counts - {0, 2000}
