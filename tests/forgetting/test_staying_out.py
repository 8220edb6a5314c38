"""What was forgotten or revoked stays so: through a restore, a file, or another store."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from shutil import copyfile

import pytest

from memoryd.capture.importer import import_all
from memoryd.config.home import Home
from memoryd.schemas.settings import Limits, Settings
from memoryd.service.backups import restore_backup
from memoryd.service.forget.carrying import carry_over
from memoryd.service.retention import apply_retention
from memoryd.service.tokens import grant_for
from memoryd.service.transfer.file import markdown_lines, stored_memories
from tests.support.service import files_holding, run_sql, serve, turn

SECRET = "zanzibar"
EARLIER = datetime(2026, 5, 1, tzinfo=UTC)
UUID = "0b5e1a52-7c1e-4a52-9c1e-5a527c1e5a52"


def opened(folder, **settings):
    return serve(folder, mode="write", **settings)


async def restore(folder, file=None):
    await restore_backup(Home.locate({"MEMORYD_HOME": str(folder)}), Settings(), file, 0)


async def import_file(app, file):
    call = app.owner.call
    options = {"limits": Limits(), "project": "shop", "dry_run": False}
    stored = partial(stored_memories, call)
    await import_all([file], call, named=[file], stored_memories=stored, on_progress=str, **options)


@pytest.mark.parametrize("fate", ["kept", "deleted", "damaged"])
async def test_a_restore_brings_back_nothing_that_was_forgotten_or_revoked(tmp_path, fate):
    home, own_copy = tmp_path / "home", tmp_path / "copy.db"
    later = turn(1, "Quote for the walrus.", session="s3", at=EARLIER)
    async with opened(home) as app:
        await app.add(turn(1, "yes"), turn(2, "yes"), turn(3, f"Bill {SECRET} today."))
        await app.add(turn(1, "Count the teapots.", session="s2"))
        await app.add(turn(1, "Count the teapots.", session="s2", project="blog"))
        notes = [await app.remember(text) for text in ("The till shuts at six.", "Pay by Friday.")]
        await app.remember(f"{SECRET} pays late.")
        lost = await app.call("create_token", name="lost", projects=["shop"])
        kept = await app.call("create_token", name="kept", projects=["shop"])
        copyfile((await app.call("backup")).file, own_copy)  # No forget can rewrite this one.
        await app.add(later)
        await app.call("rename_project", project="shop", name="store")
        await app.call("revoke_token", name="lost")
        sessions = [{"session": name, "project": "store"} for name in ("s2", "s3")]
        for target in ({"id": "t1"}, {"id": notes[1].id}, {"text": SECRET}, *sessions):
            await app.call("forget", **target)
    if fate == "deleted":
        app.home.database.unlink()
    elif fate == "damaged":
        app.home.database.write_bytes(b"\xff" * 9000)

    await restore(home, own_copy)

    async with opened(home) as app:
        await app.add(later, turn(4, f"Call {SECRET}."))
        assert [(row["project"], row["text"]) for row in await app.rows("turn")] == [
            ("shop", "yes"),
            ("shop", "Bill [FORGOTTEN] today."),
            ("blog", "Count the teapots."),
            ("shop", "Call [FORGOTTEN]."),
        ]
        assert await app.rows("memory", "text") == ["The till shuts at six."]
        assert await grant_for(app.runtime, kept.token)
        assert not await grant_for(app.runtime, lost.token)
        assert await app.runtime.store.check() == []
    assert files_holding(home, SECRET) + files_holding(home, "Friday") == []


@pytest.mark.usefixtures("each_store")
async def test_tombstones_mean_the_same_in_a_store_with_other_ids_and_routes(tmp_path):
    said = partial(turn, agent="codex", at=EARLIER)
    async with opened(tmp_path / "a") as first, opened(tmp_path / "b") as second:
        await first.add(said("hook-1", f"Bill {SECRET}.", route="hook"), said(UUID, "Sell it."))
        await first.remember("Pay by Friday.", at=EARLIER)
        await second.remember("The till shuts at six.", project="blog")
        await second.remember("Pay by Friday.", at=EARLIER)
        await second.add(said(0, "Good morning."), said(1, f"Bill {SECRET}."))
        await first.call("forget", project="shop")

        await carry_over(second.runtime.store, await first.runtime.store.read.forgetting.losses())

        await second.add(said(UUID, "Sell it.", session="fork"))
        assert await second.rows("turn", "text") == ["Good morning."]
        assert await second.rows("memory", "text") == ["The till shuts at six."]
        second.clock.now += 60
        assert (await second.add(turn(2, f"Bill {SECRET}.", agent="codex"))).stored == 1


async def test_a_forgotten_rule_is_not_learnt_again_from_turns_that_follow_a_restore(tmp_path):
    said = [turn(1, f"Never deploy to the {SECRET} cluster.", at=EARLIER)]
    said.append(turn(2, "Understood.", "assistant", at=EARLIER))
    async with opened(tmp_path) as app:
        await app.call("backup")
        await app.add(*said)
        await app.wait()
        [rule] = (await app.call("memories", view="rules")).memories
        await app.call("forget", id=rule.id)
    await restore(tmp_path)
    async with opened(tmp_path) as app:
        assert (await app.add(*said)).stored == 2
        await app.wait()
        assert SECRET not in str(await app.rows("memory", "text"))
        assert (await app.call("memories", view="rules")).memories == []


async def test_what_was_said_anew_before_a_backup_is_restored(tmp_path):
    async with opened(tmp_path) as app:
        await app.call("forget", id=(await app.remember("Pay by Friday.")).id)
        await app.remember("Pay by Friday.")
        await app.call("backup")
    await restore(tmp_path)
    async with opened(tmp_path) as app:
        assert await app.rows("memory", "text") == ["Pay by Friday."]


@pytest.mark.parametrize("target", [{"id": "m1"}, {"project": "shop"}, {"text": SECRET}])
async def test_a_markdown_export_brings_back_no_forgotten_memory(tmp_path, target):
    file = tmp_path / "memories.md"
    async with opened(tmp_path / "home") as app:
        app.clock.now += 0.1234567
        await app.remember(f"The {SECRET} contract ends in March.")
        file.write_text(
            "\n".join([*await markdown_lines(app.owner.call, None), "- Pay by Friday."])
        )
        await app.call("forget", **target)
        await import_file(app, file)
        assert await app.rows("memory", "text") == ["Pay by Friday."]


@pytest.mark.parametrize(
    "edited",
    [
        "- Never call the walrus API from tests.",
        "# Rules\n\n- Never call the walrus API from tests.",
        "## Style\n### Network\n\n* **Never** call the `walrus` API\n  from tests",
    ],
)
async def test_an_edited_rules_file_brings_back_no_forgotten_rule(tmp_path, edited):
    file = tmp_path / "AGENTS.md"
    file.write_text("## Tests\n\n- Never call the walrus API from tests.\n")
    async with opened(tmp_path / "home") as app:
        await import_file(app, file)
        await app.call("forget", id="m1")
        file.write_text(f"{edited}\n\n## Other\n\n- Never call the heron API from tests.\n")
        await import_file(app, file)
        assert await app.rows("memory", "text") == ["Other: Never call the heron API from tests."]


async def test_a_daemon_goes_on_with_backups_that_take_long(tmp_path, monkeypatch):
    monkeypatch.setattr("memoryd.service.forget.BACKUPS_WAIT_SECONDS", 0)
    async with serve(tmp_path, backup={"every_hours": 0}) as app:
        await app.add(turn(1, f"Bill {SECRET}."))
        backup = Path((await app.call("backup")).file)
        assert "goes on rewriting" in (await app.call("forget", id="t1")).warning
        await app.until(lambda _: SECRET.encode() not in backup.read_bytes())


@pytest.mark.parametrize("earlier_release", [False, True])
@pytest.mark.parametrize("way", ["forget", "retention"])
async def test_the_disk_is_given_back(tmp_path, way, earlier_release):
    database, output = tmp_path / "memory.db", "ok 17\n" * 20_000
    async with opened(tmp_path) as app:
        await app.add(*(turn(n, f"{n} {output}", "tool", at=EARLIER) for n in range(30)))
        await app.add(turn(1, "Fix the cart.", project="blog"))
        if way == "retention":
            await app.call("pause", worker="encoding")
            await app.wait()
    if earlier_release:
        run_sql(database, "PRAGMA auto_vacuum = NONE; VACUUM")
    before = database.stat().st_size
    async with opened(tmp_path, retention={"tool_output_days": 7}) as app:
        if way == "forget":
            await app.call("forget", project="shop")
        else:
            await apply_retention(app.runtime)
        assert database.stat().st_size < before / 4
        assert await app.runtime.store.check() == []
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA auto_vacuum").fetchall() == [(2,)]
