import asyncio
import json
import sqlite3
from contextlib import closing
from unittest.mock import AsyncMock

import pytest
from pydantic import ValidationError

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import DAY, Item
from memoryd.schemas.requests import Forget
from memoryd.service import gateway
from memoryd.service.gateway import Conversation
from memoryd.service.retention import NOTE, apply_retention
from memoryd.store.tables.gateway import StoredEdit
from tests.support.service import files_holding, serve, turn, work_log

SECRET = "zanzibar"
RULE = f"Never deploy to the {SECRET} cluster."
DONE = "Understood."


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def test_a_session_goes_with_its_subagents_and_all_that_quotes_it(app, tmp_path):
    turns = [
        turn(1, RULE),
        *work_log(30, start=2),
        turn(1, f"We decided to rename {SECRET}.py.", "assistant", session="sub", parent="s1"),
        turn(1, "Fix the login test.", session="s2"),
        turn(1, "Fix the cart.", session="s3", project="blog", agent="codex"),
    ]
    await app.add(*turns)
    await app.wait()
    here, elsewhere = Conversation("shop", "", "s2"), Conversation("blog", "codex", "s3")
    await app.owner.run(gateway.store_edit, here, StoredEdit("injection", 1, 7, RULE), 0)
    await app.owner.run(gateway.store_edit, elsewhere, StoredEdit("injection", 1, 7, "kept"), 0)
    async with app.runtime.store.write() as tables:
        await tables.workers.fail("distillation", Item("segment", 1), f"KeyError: {SECRET}", 1)

    before = await app.rows("memory")
    rehearsed = await app.call("forget", session="s1", dry_run=True)
    assert await app.rows("memory") == before
    with closing(sqlite3.connect(f"file:{app.home.database}?mode=ro", uri=True)) as reader:
        assert reader.execute("SELECT count(*) FROM turns").fetchall() == [(34,)]
        assert await app.recall(SECRET)
        done = await app.call("forget", session="s1")
        assert files_holding(tmp_path, SECRET) == []
    assert done == rehearsed.model_copy(update={"dry_run": False})
    assert (done.sessions, done.turns, len(done.ids)) == (2, 32, 20)
    assert await app.owner.run(gateway.edits_on, elsewhere, [0, 7]) == ({1: "kept"}, None)
    assert (await app.add(*turns)).stored == 0
    await app.wait()
    assert await app.rows("turn", "text") == ["Fix the login test.", "Fix the cart."]


@pytest.mark.usefixtures("each_store")
async def test_a_project_goes_and_no_other(app, tmp_path):
    await app.add(turn(1, RULE), turn(1, "Fix the cart.", project="blog"))
    await app.remember(f"The {SECRET} port is 5433.")
    await app.remember("Posts are in Markdown.", project="blog")
    with pytest.raises(InvalidInputError, match="several projects"):
        await app.call("forget", session="s1")
    await app.call("forget", project="shop")
    await app.wait()
    assert files_holding(tmp_path, SECRET) == []
    assert await app.rows("turn", "text") == ["Fix the cart."]
    assert "Posts are in Markdown." in await app.rows("memory", "text")


@pytest.mark.parametrize("hidden", [False, True])
async def test_a_duplicate_from_elsewhere_takes_the_place_of_its_original(app, hidden):
    for session in ("s1", "s2", "s3"):
        await app.add(turn(1, RULE, session=session), turn(2, DONE, "assistant", session=session))
        await app.wait()
    if hidden:
        await app.call("hide", id="m1")
    assert (await app.call("forget", session="s1")).promoted == 1
    await app.wait()
    assert await app.rows("memory", "state") == ["hidden" if hidden else "active", "duplicate"]


@pytest.mark.usefixtures("each_store")
async def test_a_forgotten_rule_is_harvested_from_none_of_its_turns(app):
    for session, text in enumerate(["use uv, not pip", "Use uv, not pip!", "Use uv, not pip."]):
        await app.add(turn(1, text, session=f"s{session}"))
        await app.wait()
    [rule] = (await app.call("memories", view="rules")).memories
    assert (await app.call("forget", id=rule.id)).sources == ["t1", "t2", "t3"]
    await app.add(*(turn(2, "Understood.", "assistant", session=f"s{n}") for n in range(3)))
    await app.wait()
    assert await app.rows("memory") == []


async def test_a_distillation_in_hand_is_not_written_afterwards(app, tmp_path, monkeypatch):
    began, forgotten = asyncio.Event(), asyncio.Event()

    async def slow_model(turns, extracted, budget):
        began.set()
        await forgotten.wait()
        return extracted

    monkeypatch.setattr(app.runtime.observer, "writes_work_log", AsyncMock(return_value=True))
    monkeypatch.setattr(app.runtime.observer, "observe", slow_model)
    await app.add(turn(1, RULE))
    waiting = asyncio.create_task(app.wait())
    await asyncio.wait_for(began.wait(), 30)
    await app.call("forget", session="s1")
    forgotten.set()
    await waiting
    await app.add(turn(1, "Fix the cart.", session="s2"))
    await app.wait()  # The worker is past the first segment.
    assert files_holding(tmp_path, SECRET) == []


async def test_only_the_backups_that_hold_it_are_rewritten(app):
    await app.remember("The port is 5433.")
    await app.call("backup")
    memory = await app.remember(RULE)
    holding = (await app.call("backup")).file
    done = await app.call("forget", id=memory.id, scrub_backups=True)
    assert (done.scrubbed, done.backups) == ([holding], [])
    assert files_holding(app.home.folder, SECRET) == []


async def test_a_read_that_holds_the_log_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("memoryd.store.sqlite.connection.BUSY_SECONDS", 1)
    async with serve(tmp_path, mode="write") as app:
        await app.add(turn(1, RULE), turn(2, "Fix the cart."))
        with closing(sqlite3.connect(f"file:{app.home.database}?mode=ro", uri=True)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM turns").fetchall()
            assert "a long read" in (await app.call("forget", id="t1")).warning
        assert (await app.call("forget", id="t2")).warning is None
        assert files_holding(tmp_path, SECRET) == []


async def test_a_dry_run_shows_each_kind_of_item_and_records_no_use(app):
    await app.add(turn(1, RULE))
    await app.wait()
    for item in ("t1", "m1", "d1"):
        assert RULE in (await app.call("forget", id=item, dry_run=True)).excerpt
    assert set(await app.rows("memory", "uses")) == {0}


async def test_a_folder_is_not_a_prefix(app):
    await app.add(turn(1, RULE, file="/logs/app-old/a.jsonl"))
    with pytest.raises(NotFoundError):
        await app.call("forget", file="/logs/app")
    assert (await app.call("forget", file="/logs/app/../app-old")).turns == 1


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"id": "t1", "project": "shop"},
        {"session": "s1", "file": "/a"},
        {"project": "shop", "sesion": "s1"},
        {"project": "shop", "session": ""},
        {"project": "shop", "source_ids": []},
        {"file": "relative.jsonl"},
    ],
)
def test_an_unclear_target_is_refused(fields):
    with pytest.raises(ValidationError):
        Forget(**fields)


async def test_retention_drops_only_old_output_that_is_distilled(tmp_path):
    shell = {"tool": "Bash", "call_id": "c1"}
    output = "\n".join([*(f"row {n}" for n in range(3000)), SECRET, *["more rows"] * 3000])
    turns = [
        turn(1, "Never commit directly to main."),
        turn(2, "cat rows.txt", "tool", form="call", **shell),
        turn(3, output, "tool", **shell),
    ]
    retention = {"tool_output_days": 30, "interval_seconds": 0.05}
    async with serve(tmp_path, retention=retention) as app:
        await app.add(*turns)
        await app.wait()
        await app.call("pause", worker="distillation")
        await app.add(turn(1, "not yet distilled", "tool", session="s2"))
        log, learnt = await app.rows("distillation"), await app.rows("memory", "text")
        await apply_retention(app.runtime)
        assert files_holding(tmp_path, SECRET)

        app.clock.now += 31 * DAY
        async with asyncio.timeout(30):
            while files_holding(tmp_path, SECRET):
                await app.call("status")
        assert (await app.rows("turn", "text"))[1:] == ["cat rows.txt", NOTE, "not yet distilled"]
        assert await app.rows("memory", "text") == learnt
        assert (await app.add(*turns, turn(4, "Now fix the cart."))).stored == 1
        await app.call("resume", worker="distillation")
        await app.wait()
        assert (await app.rows("distillation"))[0] == log[0]


def test_a_mistaken_import_is_removed_and_not_imported_again(daemon, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transcripts")
    for name, text in (("bad", RULE), ("good", "Fix the login test.")):
        record = {"type": "user", "uuid": name, "sessionId": name, "cwd": "/shop"}
        record |= {"timestamp": "2026-01-05T10:00:00Z"}
        record |= {"message": {"role": "user", "content": text}}
        (folder / f"{name}.jsonl").write_text(json.dumps(record) + "\n")
    (folder / "AGENTS.md").write_text(f"- Always run the {SECRET} checks before a release.\n")
    sources = (str(folder), str(folder / "AGENTS.md"))
    cli("import", *sources)
    cli("wait")

    rehearsal = cli("forget", "--file", "bad.jsonl", "--dry-run", cwd=folder).stdout
    assert "Would forget 1 session, 1 turn, " in rehearsal
    assert "Forgot 1 session" in cli("forget", "--file", "bad.jsonl", "-y", cwd=folder).stdout
    assert "Forgot 1 memory" in cli("forget", "--file", "AGENTS.md", "-y", cwd=folder).stdout
    cli("import", *sources)
    exported = cli("export").stdout
    assert "login test" in exported
    assert SECRET not in exported
