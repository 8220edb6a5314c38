import json

import pytest

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.requests import Export
from memoryd.schemas.settings import Limits
from memoryd.service.transfer import export as exporting
from memoryd.service.transfer import file as store_export
from tests.support.service import files_holding, serve, turn, work_log

TURNS = [*work_log(30), turn("gone", "The vault is behind the zebra painting.", session="s2")]


async def fill(app):
    await app.add(*TURNS)
    old = await app.remember("The API listens on port 4100.")
    await app.remember("The API listens on port 4100.")
    await app.remember("The API listens on port 4200.", replaces=old.id, source_id="port")
    await app.remember("Invoices are kept in Oslo.", {"name": "books", "keys": ["path:/books"]})
    await app.call("show", id=old.id)
    await app.call("forget", id="t31")
    await app.wait()


async def export(app, meanwhile=None):
    lines, request = [], Export()
    while request:
        page = await app.sender("export")(request)
        lines += [json.dumps(row) for row in page.rows]
        if meanwhile and request.kind == "header":
            await meanwhile()
        request = page.next
    return lines


async def load(app, lines, send=None):
    file = app.home.folder.parent / "store.jsonl"
    file.write_text("\n".join(lines) + "\n")
    return await store_export.load_export(file, send or app.sender("load"), Limits(), dry_run=False)


@pytest.mark.usefixtures("each_store")
async def test_an_interrupted_import_ends_with_the_same_store(tmp_path, monkeypatch):
    monkeypatch.setattr(store_export, "BATCH_LINES", 7)
    async with serve(tmp_path / "old") as old, serve(tmp_path / "new") as new:
        await fill(old)
        lines = await export(old)
        assert {"memory_link", "distillation", "access"} <= {json.loads(n)["kind"] for n in lines}
        monkeypatch.setattr(exporting, "PAGE_BYTES", 1)
        assert len((await old.sender("export")(Export(kind="turn"))).rows) == 1

        async def breaking(request):
            if request.after > 20:
                raise ConnectionError
            return await new.sender("load")(request)

        with pytest.raises(ConnectionError):
            await load(new, lines, breaking)
        assert {w.state for w in (await new.call("status")).workers.values()} == {"paused"}
        await load(new, lines)
        assert {w.state for w in (await new.wait()).workers.values()} == {"running"}
        assert (await load(new, lines)).stored == 0
        assert (await new.add(*TURNS)).stored == 0
        assert await export(new) == lines
        found = [[hit.id for hit in await app.recall("API port")] for app in (old, new)]
        assert found[0] == found[1] != []
        assert await load(old, lines) is None


async def test_an_export_taken_during_writes_loses_no_later_turn(tmp_path):
    async with serve(tmp_path / "old") as old, serve(tmp_path / "new") as new:
        await fill(old)
        late = work_log(3, start=100)

        async def write():
            await old.add(*late)
            await old.remember("Invoices moved to Bergen.", "books", replaces=invoices)
            await old.wait()

        [invoices] = [m["id"] for m in await old.rows("memory") if "Oslo" in m["text"]]
        await load(new, await export(old, write))
        assert (await new.add(*late)).stored == 3
        assert (await new.wait()).counts.turns == 33
        assert (await new.call("show", id=invoices)).item.state == "active"


async def test_a_damaged_export_is_refused_and_an_edited_one_redacted(tmp_path):
    token = "ghp_" + "aB3dE6gH9" * 4
    async with serve(tmp_path / "old") as old, serve(tmp_path / "new") as new:
        await old.add(turn(1, "Log in with MARK"))
        lines, empty = await export(old), await export(new)
        for damaged, cause in [
            (lines[:-1], "cut short"),
            ([lines[0], *lines[2:]], "removed"),
            ([lines[0].replace('export": 1', 'export": 2'), *lines[1:]], "version 1"),
            ([line.replace('"user"', '"nobody"') for line in lines], "role"),
        ]:
            with pytest.raises(InvalidInputError, match=cause):
                await load(new, damaged)
        assert await export(new) == empty
        await load(new, [line.replace("MARK", token) for line in lines])
        assert await new.rows("turn", "text") == ["Log in with [REDACTED]"]
    assert files_holding(tmp_path / "new", token) == []


def test_the_commands_move_a_store(cli, tmp_path):
    history, file = tmp_path / "turns.jsonl", tmp_path / "store.jsonl"
    history.write_text(json.dumps(turn(1, "Café \u2028 opens at nine.")) + "\n")
    cli("import", str(history))
    file.write_text(exported := cli("export").stdout, encoding="utf-16")
    other = {"MEMORYD_HOME": str(tmp_path / "other")}
    assert "1 turn stored" in cli("import", str(file), **other).stdout
    assert cli("export", **other).stdout == exported
