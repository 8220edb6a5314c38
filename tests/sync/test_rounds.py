"""Two machines and a folder: what travels, what stays, and what a bad file does."""

import asyncio
import gzip
import json
import shutil

import pytest

from memoryd.capture.projects import identify
from memoryd.config.sync_key import current_key, save_key
from memoryd.mcp.tools import Tools
from memoryd.schemas.errors import InvalidInputError, MemorydError
from memoryd.schemas.settings import Limits
from memoryd.service.sync import round as rounds
from memoryd.service.transfer import file as export_file
from memoryd.service.transfer.merge import merge_export
from tests.capture.test_store_export import export, load
from tests.notes.test_agent import REDIS
from tests.notes.test_chat_model import NOTES
from tests.support.chat import chat_server
from tests.support.machines import (
    contents,
    exchange,
    files,
    machines,
    memory_id,
    said_in,
    standing,
)
from tests.support.repositories import Repository
from tests.support.service import files_holding, serve, turn
from tests.support.sessions import agent, block, edit, run, say, send

PORT = "The API listens on port 4100."
VAULT = "The vault is behind the zebra painting."


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "shared"


@pytest.fixture
async def pair(tmp_path):
    async with machines(tmp_path) as both:
        yield both


@pytest.fixture(params=["sqlite", "postgres"])
async def mixed(request, tmp_path):
    """A laptop on SQLite, and a desktop on each store."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    async with machines(tmp_path, desktop={"store": {"url": url}}) as both:
        yield both


async def test_work_is_in_the_next_briefing_at_another_path(mixed, tmp_path, shared):
    laptop, desktop = mixed
    here = Repository.create(tmp_path / "a" / "shop", "git@example.com:team/shop.git")
    there = here.clone(tmp_path / "b" / "checkout", "https://example.com/team/shop")
    await desktop.remember(PORT, identify(there.path))
    await say(laptop, "s1", *REDIS, project=identify(here.path), agent="codex")
    await say(laptop, "s2", "Never push to main.", project=identify(here.path), agent="codex")
    desktop.clock.now = laptop.clock.now + 60
    await exchange(laptop, desktop)

    briefing = await desktop.context(identify(there.path))
    assert "Redis" in briefing
    assert "Never push to main" in block(briefing, "inherited-rules")
    await desktop.wait()  # It learns from the same turns, and finds nothing new in them.
    await exchange(desktop, laptop)
    assert await contents(laptop) == await contents(desktop)
    assert await desktop.rows("memory", "text") == [PORT, "Never push to main."]
    [other] = (await desktop.call("status")).machines
    assert (other.name, other.last_heard.timestamp()) == ("laptop", desktop.clock.now)
    before = files(shared)
    await exchange(laptop, desktop)
    assert files(shared) == before


@pytest.mark.parametrize("branch", ["main", "coupons"])
async def test_work_that_git_has_not_brought_is_told_as_another_machines(mixed, tmp_path, branch):
    laptop, desktop = mixed
    here = Repository.create(tmp_path / "a" / "shop", "git@example.com:team/shop.git")
    there = here.clone(tmp_path / "b" / "shop", "git@example.com:team/shop.git")
    laptop.clock.now = here.now + 3600
    place = {"project": identify(here.path), "branch": branch, "folder": str(here)}
    work = "Add coupons to the cart.", *edit(here.path / "cart.py"), agent("Coupons now work.")
    await say(laptop, "s1", *work, agent="codex", **place)
    to_do = {"kind": "open", "text": "Commit the changes to cart.py."}
    await Tools(laptop.owner.call, lambda: place["project"]).run("note", {"notes": [to_do]})
    desktop.clock.now = laptop.clock.now + 60
    await exchange(laptop, desktop)

    briefing = await desktop.context(identify(there.path))
    assert "cart.py [on another machine; this checkout lacks those edits]" in briefing
    assert "Commit the changes" in briefing
    assert "as done" not in briefing
    assert "is gone" not in briefing
    assert ("Branch coupons was used on another machine" in briefing) == (branch == "coupons")
    there.now = desktop.clock.now
    there.commit("Add coupons", {"cart.py": "after"})
    assert "lacks those edits" not in await desktop.context(identify(there.path))


async def test_decisions_travel_and_two_edits_lose_neither(mixed):
    laptop, desktop = mixed
    desktop.clock.now -= 10**7
    note = await laptop.call("change_note", action="add", kind="rule", text=PORT, project="shop")
    await laptop.remember(VAULT)
    await exchange(laptop, desktop)
    await laptop.call("change_note", action="replace", id=note.id, text="Use port 4200.")
    await desktop.call("edit", id=await memory_id(desktop, PORT), text="Use the socket.")
    await desktop.call("pin", id=await memory_id(desktop, VAULT))
    await exchange(laptop, desktop)
    assert await standing(laptop) == [VAULT, "Use port 4200.", "Use the socket."]
    assert await contents(laptop) == await contents(desktop)
    notes = {n.text: n for n in (await desktop.call("notes", project="shop")).notes}
    assert [change.machine for change in notes["Use port 4200."].changes] == ["laptop"]

    await laptop.call("pin", id=await memory_id(laptop, VAULT), pinned=False)
    await desktop.call("decide", id=notes["Use port 4200."].id, verdict="dismiss")
    await exchange(laptop, desktop)
    assert await standing(laptop) == [VAULT, "Use the socket."]
    assert not any(await desktop.rows("memory", "pinned"))


async def undo_last(app, **scope):
    [change] = (await app.call("changes", limit=1, **scope)).changes
    await app.call("undo_change", number=change.number)
    return change


async def test_changes_show_as_another_machines_and_undoing_travels(mixed):
    laptop, desktop = mixed
    await laptop.add(turn(1, VAULT))
    await laptop.call("hide", id=(await laptop.remember(PORT)).id)
    await laptop.call("feedback", id="t1", verdict="wrong")
    await exchange(laptop, desktop)
    assert (await standing(desktop), await desktop.rows("turn", "doubted")) == ([], [True])

    desktop.clock.now -= 10**7
    undone = [await undo_last(desktop, id=item) for item in ("m1", "t1")]
    assert [(c.action, c.machine) for c in undone] == [("hide", "laptop"), ("doubt", "laptop")]
    await exchange(desktop, laptop)
    assert (await standing(laptop), await laptop.rows("turn", "doubted")) == ([PORT], [False])
    assert [(c.action, c.machine, c.undone) for c in (await laptop.call("changes")).changes] == [
        ("doubt", None, True),
        ("hide", None, True),
        ("add", None, False),
    ]


async def test_one_thing_said_on_both_stands_once_until_it_is_unmerged(pair):
    laptop, desktop = pair
    desktop.clock.now += 5
    for app in pair:
        await app.remember(PORT)
    await exchange(laptop, desktop, laptop)
    assert await standing(laptop) == await standing(desktop) == [PORT]
    [duplicate] = [m["id"] for m in await desktop.rows("memory") if m["duplicate_of"]]
    await desktop.call("unmerge", id=duplicate)
    await exchange(desktop, laptop)
    assert await standing(laptop) == [PORT, PORT]
    await undo_last(laptop)
    await exchange(laptop, desktop)
    for app in pair:
        assert await standing(app) == [PORT]
        assert await app.runtime.store.read.memories.kept_apart(1) == []


async def test_a_session_goes_to_a_chat_model_once(tmp_path):
    with chat_server(NOTES) as server:
        llm = {"url": server.url, "retries": 0, "prompt_tokens": 8000}
        async with machines(tmp_path, llm=llm) as (laptop, desktop):
            await laptop.call("pause", worker="judging")
            await say(laptop, "s1", *REDIS)
            await desktop.add(turn(1, "So that the ids differ.", project="other"))
            desktop.clock.now = laptop.clock.now
            await exchange(laptop, desktop)
            await desktop.wait()
            assert server.requests == []
            await laptop.call("resume", worker="judging")
            await laptop.wait()
            await exchange(laptop, desktop)
            assert (await desktop.wait()).week.covered == 1
            assert len(server.requests) == 1
            assert "delayed retries" in block(await desktop.context(), "decisions")


async def test_chat_models_that_are_added_later_each_read_their_own_sessions(tmp_path):
    async with machines(tmp_path) as pair:
        for app, session in zip(pair, ("s1", "s2"), strict=True):
            await say(app, session, *REDIS)
        await exchange(*pair)
    with chat_server(NOTES) as server:
        llm = {"url": server.url, "retries": 0, "prompt_tokens": 8000}
        async with machines(tmp_path, llm=llm) as pair:
            await exchange(*pair)
            for done, app in enumerate(pair, 1):
                await app.wait()
                assert len(server.requests) == done


async def test_a_turn_is_stored_once_whatever_routes_brought_it(pair):
    laptop, desktop = pair
    transcript = [turn(f"t{n}", "yes", agent="codex", route="transcript") for n in (1, 2)]
    await laptop.add(turn("h1", "yes", agent="codex", route="hook"), *transcript)
    await exchange(laptop, desktop)
    assert await desktop.rows("turn", "source_id") == ["h1", "t2"]
    assert (await desktop.add(*transcript)).stored == 0


async def test_renames_and_merges_travel_and_strangers_at_one_path_stay_apart(pair):
    laptop, desktop = pair
    for app, first in zip(pair, "ab", strict=True):
        keys = ["git:/src/api/.git", "path:/src/api", f"history:{first}"]
        await app.remember(f"It began with {first}.", {"name": "api", "keys": keys})
    await laptop.remember(PORT, "old")
    await laptop.add(turn(1, VAULT))
    await exchange(laptop, desktop)
    await laptop.call("merge_projects", project="old", into="shop")
    await laptop.call("rename_project", project="shop", name="store")
    await exchange(laptop, desktop)
    assert {row["text"]: row["project"] for row in await desktop.rows("memory")} == {
        "It began with a.": "api-2",
        "It began with b.": "api",
        PORT: "store",
    }
    assert await desktop.rows("turn", "project") == ["store"]


async def test_what_is_kept_local_is_in_no_file(tmp_path, shared):
    kept = {"sync": {"keep_local": ["client-*"], "tool_output": False}}
    async with machines(tmp_path, laptop=kept) as (laptop, desktop):
        await laptop.remember(VAULT, "client-a")
        await say(laptop, "s0", "Never push to main, in every project.", project="client-a")
        await say(laptop, "s1", "List the files.", *run("ls", "zebra.txt"), "Thank you.")
        token = await laptop.call("create_token", name="tablet", projects=["shop"])
        assert (await exchange(laptop, desktop)).left == []
        assert await desktop.rows("turn", "text") == ["List the files.", "ls", "Thank you."]
        for private in ("zebra", "client-a", "Never push", "tablet", token.token):
            assert private not in said_in(shared)


@pytest.mark.parametrize("how", ["text", "session and id", "project"])
async def test_forgetting_reaches_every_store_backup_and_file(tmp_path, shared, how):
    async with machines(tmp_path, 3) as (laptop, desktop, late):
        await laptop.add(turn(1, VAULT), turn(1, PORT, project="other"))
        await laptop.remember(VAULT)
        await exchange(laptop, desktop, late)
        await laptop.call("backup")
        await late.call("pin", id=await memory_id(late, VAULT))
        shutil.copytree(shared, tmp_path / "old copy")
        for request in {
            "text": [{"text": "zebra painting"}],
            "session and id": [{"session": "s1", "project": "shop"}, {"id": "m1"}],
            "project": [{"project": "shop"}],
        }[how]:
            await desktop.call("forget", **request)
        await desktop.call("sync")
        assert "zebra" not in said_in(shared)
        assert (await laptop.call("sync")).forgotten == 2

        shutil.copytree(tmp_path / "old copy", shared, dirs_exist_ok=True)
        await late.call("sync", folder=str(tmp_path / "old copy"))
        await laptop.call("sync", folder=str(tmp_path / "old copy"))
        assert (await exchange(late, laptop, desktop)).left == []
        assert "zebra" not in said_in(shared)
        assert PORT in said_in(shared)
        assert await contents(laptop) == await contents(desktop) == await contents(late)
    assert files_holding(tmp_path, "zebra") == []


def with_a_new_field(whole):
    heading, _, body = whole.partition(b"\n")
    bundle = json.loads(gzip.decompress(body))
    bundle["parcels"][0]["pictures"] = ["A newer release sends these."]
    return heading + b"\n" + gzip.compress(json.dumps(bundle).encode())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[:-20], "half copied or damaged"),
        (lambda whole: b"", "half copied or damaged"),
        (lambda whole: whole[:60] + bytes([whole[60] ^ 1]) + whole[61:], "half copied or damaged"),
        (lambda whole: whole.replace(b"sync 1", b"sync 2", 1), "newer memoryd"),
        (with_a_new_field, "does not know: upgrade"),
    ],
)
async def test_a_bad_file_and_what_follows_it_are_left_for_later(pair, shared, spoil, message):
    laptop, desktop = pair
    for number in (1, 2):
        await laptop.add(turn(number, f"Step {number}."))
        await laptop.call("sync")
    first = files(shared)[0]
    first.write_bytes(spoil(whole := first.read_bytes()))
    bad, waiting = (await desktop.call("sync")).left
    assert message in bad
    assert "has not come" in waiting
    assert message in (await desktop.call("status")).machines[0].problem
    first.write_bytes(whole)
    assert (await desktop.call("sync")).machines[0].problem is None
    assert await desktop.rows("turn", "text") == ["Step 1.", "Step 2."]


async def test_what_a_folder_loses_is_written_again(pair, shared):
    laptop, desktop = pair
    await laptop.add(turn(1, VAULT))
    await laptop.call("sync")
    files(shared)[0].write_bytes(b"rubbish")
    assert (await exchange(laptop, desktop)).left == []
    assert await desktop.rows("turn", "text") == [VAULT]
    shutil.rmtree(shared)
    with pytest.raises(MemorydError, match="cannot sync through"):
        await desktop.call("sync")
    shared.mkdir()
    await exchange(desktop, laptop)
    assert said_in(shared).count(VAULT) == 1


async def test_turns_that_are_written_again_keep_their_order(pair, shared, tmp_path):
    laptop, desktop = pair
    for number in (1, 2, 3):
        await laptop.add(turn(number, f"Step {number}."))
        await laptop.call("sync")
    first, middle, last = files(shared)
    first.unlink()
    last.unlink()
    await laptop.call("sync")
    late = middle.rename(tmp_path / "on its way")
    await desktop.call("sync")
    late.rename(middle)
    await desktop.call("sync")
    assert await desktop.rows("turn", "text") == ["Step 1.", "Step 2.", "Step 3."]


async def test_small_files_are_joined(pair, shared, monkeypatch):
    monkeypatch.setattr(rounds, "MOST_SMALL_FILES", 3)
    laptop, desktop = pair
    for number in range(12):
        await laptop.add(turn(number, f"Step {number}."))
        await laptop.call("sync")
        if number % 5 == 0:
            assert (await desktop.call("sync")).turns_sent == 0
    await desktop.call("sync")
    assert await contents(laptop) == await contents(desktop)
    assert len(files(shared)) <= 7


async def test_an_encrypted_folder_takes_nothing_without_its_key(pair, shared):
    laptop, desktop = pair
    save_key(laptop.home)
    await laptop.remember(VAULT)
    assert (await laptop.call("sync")).encrypted
    [file] = files(shared)
    with pytest.raises(OSError, match="gzip"):
        said_in(shared)
    await desktop.remember(PORT)
    for _ in ("no key", "another key"):
        with pytest.raises(InvalidInputError, match="a key that this machine lacks"):
            await desktop.call("sync")
        assert files(shared) == [file]
        desktop.home.sync_key_file.unlink(missing_ok=True)
        save_key(desktop.home)
    with pytest.raises(InvalidInputError, match="already is a key"):
        save_key(desktop.home, current_key(laptop.home))
    shutil.copy(laptop.home.sync_key_file, desktop.home.sync_key_file)
    await exchange(desktop, laptop)
    assert await standing(laptop) == await standing(desktop) == [PORT, VAULT]


@pytest.mark.parametrize("had_a_key", [False, True])
async def test_what_was_written_before_the_right_key_came_is_deleted(
    pair, shared, tmp_path, had_a_key
):
    laptop, desktop = pair
    save_key(laptop.home)
    if had_a_key:
        save_key(desktop.home)
    await laptop.remember(PORT)
    await laptop.call("sync", folder=str(tmp_path / "on its way"))
    await desktop.remember(VAULT)
    await desktop.call("sync")
    [early] = files(shared)
    shutil.copytree(tmp_path / "on its way", shared, dirs_exist_ok=True)
    shutil.copy(laptop.home.sync_key_file, desktop.home.sync_key_file)
    assert (await desktop.call("sync")).left == []
    assert not early.exists()
    assert (await laptop.call("sync")).left == []
    assert await standing(laptop) == await standing(desktop) == [PORT, VAULT]


async def test_two_forgets_in_one_file_merge_in_git_without_a_conflict(pair, shared, tmp_path):
    laptop, desktop = pair
    ours = Repository.create(shared)
    await laptop.add(turn(1, VAULT), turn(2, PORT), turn(3, "Invoices are kept in Oslo."))
    await laptop.call("sync")
    ours.commit("Sync")
    theirs = ours.clone(tmp_path / "checkout")
    await desktop.call("sync", folder=str(theirs))
    for app, checkout, text in (laptop, ours, "zebra"), (desktop, theirs, "Oslo"):
        await app.call("forget", text=text)
        await app.call("sync", folder=str(checkout))
        checkout.commit("Sync")
    for app, checkout, other in (laptop, ours, theirs), (desktop, theirs, ours):
        checkout.git("pull", "--no-rebase", "--no-edit", other, "main")
        assert (await app.call("sync", folder=str(checkout))).left == []
        checkout.commit("Sync")
        said = said_in(checkout.path)
        assert ("zebra" in said, "Oslo" in said, PORT in said) == (False, False, True)
    assert await contents(laptop) == await contents(desktop)


async def test_a_deletion_may_arrive_before_its_reason(pair, shared, tmp_path):
    laptop, desktop = pair
    await laptop.add(turn(1, VAULT), turn(2, PORT))
    await exchange(laptop, desktop)
    before = set(files(shared))
    await desktop.call("forget", text="zebra")
    await desktop.call("sync")
    slow = {file: file.rename(tmp_path / file.name) for file in set(files(shared)) - before}
    assert (await laptop.call("sync")).turns_sent == 2  # It takes its file for lost.
    for file, on_its_way in slow.items():
        on_its_way.rename(file)
    assert (await exchange(laptop, desktop)).left == []
    assert "zebra" not in said_in(shared)
    assert await contents(laptop) == await contents(desktop)
    assert PORT in await desktop.rows("turn", "text")


async def test_an_export_merges_into_a_store_in_use(mixed, tmp_path):
    laptop, desktop = mixed
    await laptop.add(turn(1, VAULT), turn(2, "Noted.", "assistant"))
    await laptop.call("pin", id=(await laptop.remember(VAULT)).id)
    await laptop.call("edit", id=(await laptop.remember(PORT)).id, text="Use the socket.")
    await desktop.remember("Invoices are kept in Oslo.")
    await desktop.add(turn(1, VAULT))
    file = tmp_path / "export.jsonl"
    file.write_text(
        "\n".join([json.dumps(row) async for row in export_file.rows(laptop.owner.call)])
    )

    async def merge(dry_run=False):
        report = await merge_export(file, desktop.owner.call, Limits(), dry_run=dry_run)
        return report.stored, report.memories, report.known

    assert await merge(dry_run=True) == await merge() == (1, 3, 1)
    assert await standing(desktop) == ["Invoices are kept in Oslo.", VAULT, "Use the socket."]
    await desktop.call("pin", id=await memory_id(desktop, VAULT), pinned=False)
    await desktop.call("forget", id=await memory_id(desktop, "Use the socket."))
    before = await contents(desktop)
    assert await merge() == (0, 0, 5)
    assert await contents(desktop) == before


async def test_a_machine_is_known_by_its_home_and_not_by_its_name(tmp_path, shared):
    async def heard_by(home, name):
        async with serve(tmp_path / home, mode="write", sync={"name": name}) as app:
            await app.add(turn(name, VAULT, session=home))
            return [each.name for each in (await app.call("sync", folder=str(shared))).machines]

    shared.mkdir()
    assert await heard_by("first", "at home") == await heard_by("first", "at work") == []
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    await heard_by("copy", "at work")
    assert await heard_by("first", "at work") == ["at work"]
    shutil.rmtree(shared)
    shared.mkdir()
    assert await heard_by("first", "at work") == []


@pytest.mark.parametrize("how", ["export", "backup"])
async def test_a_store_that_was_moved_or_restored_goes_on_syncing(tmp_path, shared, how):
    async with machines(tmp_path) as (laptop, desktop):
        await laptop.add(turn(1, VAULT))
        await laptop.remember(PORT)
        await exchange(laptop, desktop)
        await laptop.call("rename_project", project="shop", name="store")
        await laptop.call("pin", id="m1")
        await laptop.call("sync")
        lines, backup = await export(laptop), await laptop.call("backup")
        await laptop.call("pin", id="m1", pinned=False)
        await laptop.call("forget", id="t1")
        await laptop.add(turn(2, "Said since.", project="store"))
        await exchange(laptop, desktop)
        expected = await contents(desktop)
        (tmp_path / "new").mkdir()
        if how == "backup":
            shutil.copy(backup.file, tmp_path / "new" / "memory.db")
        async with serve(tmp_path / "new", mode="write", sync={"folder": str(shared)}) as new:
            if how == "export":
                await load(new, lines)
            assert (await exchange(new, desktop)).left == []
            assert await contents(new) == await contents(desktop) == expected


async def test_the_daemon_syncs_by_itself(pair, tmp_path, shared):
    laptop, _ = pair
    sync = {"folder": str(shared), "every_seconds": 0.05, "name": "server"}
    async with serve(tmp_path / "server", sync=sync) as server:
        await laptop.add(turn(1, VAULT))
        await laptop.call("sync")
        await server.until(lambda status: status.counts.turns == 1)
        await server.add(turn(2, PORT))
        async with asyncio.timeout(30):
            while not (await laptop.call("sync")).turns_received:  # noqa: ASYNC110
                await asyncio.sleep(0.02)


async def test_a_sessions_end_and_a_forget_do_not_wait_for_the_next_round(tmp_path, shared):
    shared.mkdir()
    async with serve(tmp_path / "home", sync={"folder": str(shared), "every_seconds": 999}) as app:
        await app.call("sync")
        await app.call("sync")  # By now the daemon has made its first.
        await app.add(turn(1, VAULT))
        await send(app, "SessionEnd", cwd=str(tmp_path))
        async with asyncio.timeout(30):
            while VAULT not in said_in(shared):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            [holder] = files(shared)[1:]
            await app.call("forget", text="zebra")
            while holder.exists():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
