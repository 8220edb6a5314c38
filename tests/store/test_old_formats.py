"""Every release opens the stores, backups and exports of all releases before it.

The files in `tests/fixtures` were written by the releases themselves: format 1 by commit 137f668,
and format 2 by commit 4df580c. `make.py` there says what each holds.
"""

import gzip
import hashlib
import json
from collections import defaultdict
from functools import partial
from itertools import groupby

import psycopg
import pytest

from memoryd.capture.importer import import_all
from memoryd.config.home import Home
from memoryd.schemas.settings import Limits, Settings
from memoryd.service.backups import restore_backup
from memoryd.service.transfer.file import load_export, markdown_lines, stored_memories
from memoryd.store.postgres import store as postgres
from memoryd.store.sqlite import migrate as sqlite
from tests.api.test_metrics import client_of
from tests.fixtures.make import BANNED, FOLDER, export, unexported
from tests.support.service import serve, turn


def saved(suffix):
    return sorted(file.name.removesuffix(suffix) for file in FOLDER.glob(f"format-*{suffix}"))


RELEASED = saved(".db.gz")
DUMPED = saved(".sql.gz")
STATES = {"pending", "active", "fading", "archived", "duplicate", "superseded", "hidden"}
FACTS = {"files", "command", "commit"}


def unpack(name):
    return gzip.decompress((FOLDER / f"{name}.gz").read_bytes())


def unpack_into(folder, name):
    (folder / name).write_bytes(unpack(name))
    return folder / name


def lines_of(name):
    return [json.loads(line) for line in unpack(f"{name}.jsonl").splitlines()]


def by_kind(lines):
    kinds = defaultdict(list)
    for line in lines:
        kinds[line["kind"]].append(line)
    del kinds["end"]  # It counts the lines, and kinds may be added.
    return kinds


def with_fields_of(old, new):
    """`new` without the fields that were added since `old` was written."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: with_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [with_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return new


async def assert_holds_the_export(memoryd, name):
    expected, found = by_kind(lines_of(name)), by_kind(await export(memoryd))
    for kind, rows in expected.items():
        assert with_fields_of(rows, found[kind]) == rows
    assert all(session["stored"]["former_keys"] for session in found["session"])


def assert_tells_as_much(old, new):
    """A handoff's wording may change, but it still has a line for each thing that it told of."""
    assert (new["branch"], new["final"]) == (old["branch"], old["final"])
    assert new["title"]
    cited = {turn for line in new["lines"] for turn in line["turns"]}
    assert cited >= {line["turns"][0] for line in old["lines"]}
    facts = {(line["kind"], line["text"]) for line in new["lines"]}
    for line in old["lines"]:
        assert line["kind"] not in FACTS or (line["kind"], line["text"]) in facts


async def assert_keeps_its_words(memoryd, name):
    """Workers delete and reword nothing. They may archive only what memoryd itself inferred."""
    old = by_kind(lines_of(name))
    assert await memoryd.rows("turn", "text") == [turn["text"] for turn in old["turn"]]
    memories = {memory["id"]: memory for memory in await memoryd.rows("memory")}
    for before in old["memory"]:
        after = memories[before["id"]]
        assert (after["text"], after["pinned"]) == (before["text"], before["pinned"])
        inferred = before["source"] == "distillation" and before["reflection_kind"] != "inherit"
        assert after["state"] in (before["state"], "archived" if inferred else None)


async def assert_holds_the_rest(memoryd, name):
    """Handoffs are derived from turns, so this lets the workers write them again."""
    if name == "format-1":  # It had no handoffs, and its fixture has no token.
        return
    expected = json.loads(unpack(f"{name}.json"))
    headers = {"Authorization": f"Bearer {expected.pop('secret')}"}
    handoffs = {session: held.pop("handoff") for session, held in expected["sessions"].items()}
    assert with_fields_of(expected, await unexported(memoryd)) == expected
    await memoryd.wait()
    found = await unexported(memoryd)
    assert with_fields_of(expected, found) == expected
    for session, handoff in handoffs.items():
        assert_tells_as_much(handoff, found["sessions"][session]["handoff"])
    await assert_keeps_its_words(memoryd, name)
    async with client_of(memoryd) as http:
        projects = (await http.get("/api/projects", headers=headers)).json()["projects"]
    assert [project["name"] for project in projects] == ["shop"]


async def assert_works(memoryd, name):
    # It shares no word with the note, so only a vector can find it.
    hits = await memoryd.recall("which weekday do we ship releases", kinds=["memory"])
    assert hits[0].text == "Deploys go out on Tuesdays."
    done = await memoryd.call("reindex")
    assert (done.mended, done.corrected, done.after) == (False, 0, done.before)
    expected = by_kind(lines_of(name))
    await memoryd.add(turn("ask", "Why is the nightly report slow?"), turn("new", f"A {BANNED}."))
    texts = await memoryd.rows("turn", "text")
    assert len(texts) == len(expected["turn"]) + 1
    assert texts[-1] == ("A [FORGOTTEN]." if expected["ban"] else f"A {BANNED}.")


def test_the_fixtures_hold_some_of_everything():
    first, second = (by_kind(lines_of(name)) for name in ("format-1", "format-2"))
    assert {memory["state"] for memory in first["memory"]} == STATES
    assert {memory["state"] for memory in second["memory"]} == STATES | {"suggested"}
    for kinds in (first, second):
        assert any(distillation["generation"] for distillation in kinds["distillation"])
    learnt = {m["label"] for m in second["memory"] if m["source"] == "distillation"}
    assert learnt >= {"error", "reflection:Inherit", "reflection:Derive"}
    assert any(memory["pinned"] for memory in second["memory"])
    assert second.keys() >= {"ban", "conflict", "kept_apart", "rewording", "access", "project_key"}


@pytest.mark.parametrize(
    ("store", "digest"),
    [(sqlite, "04bb63c174c7c936"), (postgres, "598dc2dd857e4890")],
    ids=["sqlite", "postgres"],
)
def test_released_migrations_never_change(store, digest):
    released = "".join(store.MIGRATIONS[:7])
    assert hashlib.sha256(released.encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("name", RELEASED)
async def test_a_store_opens_whole(tmp_path, name):
    (tmp_path / "memory.db").write_bytes(unpack(f"{name}.db"))
    async with serve(tmp_path, mode="write") as memoryd:
        await assert_holds_the_export(memoryd, name)
        await assert_holds_the_rest(memoryd, name)
        await assert_works(memoryd, name)


@pytest.mark.parametrize("name", DUMPED)
async def test_a_store_on_postgres_opens_whole(tmp_path, postgres_url, name):
    with psycopg.connect(postgres_url) as db:
        db.execute(unpack(f"{name}.sql"))
    async with serve(tmp_path, mode="write", store={"url": postgres_url}) as memoryd:
        await assert_holds_the_export(memoryd, name)
        await assert_holds_the_rest(memoryd, name)
        await assert_works(memoryd, name)


@pytest.mark.parametrize("name", RELEASED)
async def test_a_backup_is_restored_whole(tmp_path, name):
    folder = tmp_path / "home"
    async with serve(folder, mode="write") as memoryd:
        await memoryd.add(turn("later", "This came after the backup."))
    home = Home.locate({"MEMORYD_HOME": str(folder)})

    await restore_backup(home, Settings(), unpack_into(tmp_path, f"{name}.db"), memoryd.clock.now)

    async with serve(folder, mode="write") as memoryd:
        await assert_holds_the_export(memoryd, name)
        await assert_holds_the_rest(memoryd, name)


@pytest.mark.parametrize("name", RELEASED)
async def test_an_export_is_imported_whole(each_store, tmp_path, name):
    file = unpack_into(tmp_path, f"{name}.jsonl")
    async with serve(tmp_path / "home", mode="write") as memoryd:
        await load_export(file, memoryd.sender("load"), Limits(), dry_run=False)
        await assert_holds_the_export(memoryd, name)


async def test_an_export_with_directives_is_imported_whole(tmp_path):
    *lines, _ = lines_of("format-1")
    place = next(n for n, line in enumerate(lines) if line["kind"] == "memory")
    lines.insert(place, {"kind": "directive", "stored": {"turn_id": 1, "normal_hash": 7}})
    lines.append({"kind": "end", "stored": {"lines": len(lines)}})
    file = tmp_path / "export.jsonl"
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    async with serve(tmp_path / "home", mode="write") as memoryd:
        await load_export(file, memoryd.sender("load"), Limits(), dry_run=False)
        await assert_holds_the_export(memoryd, "format-1")


@pytest.mark.parametrize("name", RELEASED)
async def test_a_markdown_export_is_imported_whole(tmp_path, name):
    file = unpack_into(tmp_path, f"{name}.md")
    async with serve(tmp_path / "home", mode="write") as memoryd:
        call = memoryd.owner.call
        await import_all(
            [file],
            call,
            named=[file],
            stored_memories=partial(stored_memories, call),
            limits=Limits(),
            project=None,
            dry_run=False,
            on_progress=lambda _: None,
        )
        again = "\n".join(await markdown_lines(call, None))
    # Markdown cannot say that two equal memories were kept apart, so they come back as one.
    assert again.splitlines() == [line for line, _ in groupby(file.read_text("utf-8").splitlines())]


@pytest.mark.parametrize(
    "command", [["recall", "--all", "deploys"], ["context", "-p", "shop"], ["export"], ["status"]]
)
def test_a_command_that_only_reads_upgrades_the_store_itself(cli, command):
    home = Home.locate()
    home.create()
    home.database.write_bytes(unpack("format-2.db"))
    assert cli(*command).stdout
    assert "-upgrade.db" in cli("backups").stdout


def test_commands_work_straight_after_an_old_backup_is_restored(cli, tmp_path):
    cli("restore", unpack_into(tmp_path, "format-1.db"))
    assert "Deploys go out on Tuesdays." in cli("export").stdout
