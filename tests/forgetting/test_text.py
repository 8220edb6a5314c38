"""`forget --text`: a string goes from everywhere, and stays out."""

import random
import re

import pytest
import typer

from memoryd.cli.forget import commands
from memoryd.schemas.errors import ForbiddenError
from memoryd.schemas.requests import Export, Forget
from memoryd.service.forget import forget
from memoryd.service.grants import Grant
from memoryd.text import masking
from tests.support.service import files_holding, serve, turn


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path / "home", backup={"every_hours": 0}) as running:
        yield running


@pytest.mark.usefixtures("each_store")
async def test_every_holder_is_shown_and_cleared_and_the_rest_stays(app):
    await app.add(
        turn(1, "Never email Quokka Ltd on Fridays."),
        turn(2, "Understood.", "assistant", speaker="quokka ltd"),
        turn(1, "invoice for QUOKKA\n   LTD: 400 euros", "tool", project="blog"),
        turn(2, "A quokka is a marsupial.", project="blog"),
    )
    note = await app.remember("Quokka Ltd pays late.")
    await app.wait()
    rehearsed = await app.call("forget", text="Quokka Ltd", dry_run=True)
    assert {"t1", "t2", "t3", note.id} <= {holder.id for holder in rehearsed.holders}
    assert (await app.add(turn(3, "Call Quokka Ltd."))).stored == 1
    assert "Call Quokka Ltd." in await app.rows("turn", "text")

    done = await app.call("forget", text="Quokka Ltd")
    assert done.masked == 4
    assert "quokka ltd" not in done.model_dump_json().lower()
    await app.wait()
    assert await app.rows("turn", "text") == [
        "Never email [FORGOTTEN] on Fridays.",
        "Understood.",
        "invoice for [FORGOTTEN]: 400 euros",
        "A quokka is a marsupial.",
        "Call [FORGOTTEN].",
    ]
    assert (await app.recall("invoice euros", "blog", kinds=["turn"]))[0].id == "t3"
    assert "Ltd" not in str([await app.rows(kind) for kind in ("memory", "distillation")])
    assert files_holding(app.home.folder, "ltd") == []
    assert await app.runtime.store.check() == []


async def test_it_stays_out_by_every_route_and_after_an_export(app, tmp_path):
    said = {"session": "s9", "agent": "codex"}
    await app.add(turn("hook", "The key is k3y_Wombat%77.", route="hook", **said))
    await app.call("forget", text="k3y_wombat%77")
    assert (await app.add(turn("file", "The key is k3y_Wombat%77.", **said))).stored == 0
    lines, request = [], Export()
    while request:
        page = await app.sender("export")(request)
        lines, request = lines + page.rows, page.next
    async with serve(tmp_path / "copy") as copy:
        await copy.call("load", digest="d", lines=lines)
        await copy.add(turn(1, "export KEY_ID=xk3y_wombat%77x"))
        await copy.remember("Rotate K3Y_WOMBAT%77 in May.")
        assert (await copy.rows("turn", "text"))[1] == "export KEY_ID=x[FORGOTTEN]x"
        assert "Rotate [FORGOTTEN] in May." in await copy.rows("memory", "text")
    assert files_holding(tmp_path, "wombat") == []


async def test_a_name_that_holds_it_is_reported(app):
    await app.add(turn(1, "Fix the cart.", project="wombat-shop"))
    assert "project" in (await app.call("forget", text="Wombat")).warning


async def test_a_named_token_cannot_reach_every_project(app):
    for request in (Forget(text="wombat"), Forget(scrub_backups=True)):
        with pytest.raises(ForbiddenError):
            await forget(app.runtime, Grant((2,)), request)


@pytest.mark.usefixtures("each_store")
async def test_forgetting_an_id_names_the_others_that_its_token_can_see(app):
    text = "Die Tür öffnet mit 100% Sicherheit"
    await app.add(turn(1, text), turn(2, f"Du: {text.upper()}!"), turn(3, "Die Tür öffnet"))
    await app.add(turn(1, text, project="blog"))
    note = await app.remember(text)
    assert (await app.call("forget", id="t1", dry_run=True)).also_in == [note.id, "t2", "t4"]
    assert (await forget(app.runtime, Grant((2,)), Forget(id="t1"))).also_in == [note.id, "t2"]


@pytest.mark.parametrize("seed", range(5))
def test_masking_finds_what_a_plain_search_finds(seed):
    chance = random.Random(seed)
    string = chance.choice(["Ab é", "ab  c", "東京b", "b🧪a"])
    pieces = [*"abcABéÉ東京🧪 \n", "  ", string, string.upper()]
    text = "".join(chance.choices(pieces, k=100_000))  # More than one block.
    plain = re.sub(r"\s+".join(string.split()), masking.FORGOTTEN, text, flags=re.IGNORECASE)
    assert masking.mask(text, [masking.ban(each) for each in masking.spellings(string)]) == plain


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([], "choose one of an id"), (["--text", "ab"], "the text must have at least 3 characters")],
)
def test_a_mistaken_command_is_told_its_mistake_before_it_is_asked_for_yes(arguments, reason):
    with pytest.raises(typer.BadParameter, match=f"^{reason}"):
        commands(arguments, standalone_mode=False)
