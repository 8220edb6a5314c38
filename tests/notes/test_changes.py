"""Every change is listed with its writer, and undoing it puts things back as they were."""

import pytest

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.requests import ListChanges, UndoChange
from memoryd.service.grants import Grant
from memoryd.service.table import Caller
from tests.support.service import OPERATIONS, serve, turn

RULE = "Keep money in integer cents."
STORED = [
    {"text": RULE, "reflection_kind": "inherit"},
    {"text": "The staging database listens on port 5432.", "pinned": True},
    {"text": "The staging database listens on port 6543."},
    {"text": "Invoices are rounded half to even."},
    {"text": "Invoices are rounded half to even."},
]
SUGGESTION = "m6"
ACTS = [
    ("replace", "edit", {"id": "m1", "text": "Keep money in decimals."}),
    ("replace", "edit", {"id": "m3", "text": "Invoices are rounded half to even."}),
    ("add", "change_note", {"action": "add", "project": "shop", "kind": "trap", "text": "No DNS."}),
    ("close", "decide", {"id": "m1", "verdict": "dismiss"}),
    ("accept", "decide", {"id": SUGGESTION, "verdict": "accept"}),
    ("dismiss", "decide", {"id": SUGGESTION, "verdict": "dismiss"}),
    ("pin", "pin", {"id": "m3"}),
    ("unpin", "pin", {"id": "m2", "pinned": False}),
    ("hide", "hide", {"id": "m3"}),
    ("doubt", "feedback", {"id": "m4", "verdict": "wrong"}),
    ("doubt", "feedback", {"id": "t2", "verdict": "wrong"}),
    ("resolve", "resolve", {"id": "m3", "other": "m2"}),
    ("keep_both", "resolve", {"id": "m3", "other": "m2", "keep_both": True}),
    ("unmerge", "unmerge", {"id": "m5"}),
]


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path) as app:
        for memory in STORED:
            await app.remember(**memory)
        await app.add(
            turn(1, "We write one migration per pull request in this repo."),
            turn(2, "Payment webhooks are now idempotent, by `webhook_events`.", "assistant"),
        )
        await app.wait()
        assert (await shown(app, SUGGESTION)).suggestion
        yield app


async def shown(app, name):
    return (await app.call("memories", ids=[name])).memories[0]


async def everything(app):
    memories = (await app.call("memories", ids=[f"m{n}" for n in range(1, 7)])).memories
    return (
        [memory.model_dump(exclude={"uses"}) for memory in memories],
        [memory.id for memory in (await app.call("memories")).memories],
        (await app.call("timeline", project="shop", session="s1")).turns,
        await app.context(),
    )


async def last(app, **fields):
    return (await app.call("changes", limit=1, **fields)).changes[0]


async def test_each_change_takes_effect_and_is_undone_with_encoding_paused(each_store, app):
    await app.call("pause", worker="encoding")
    before = await everything(app)
    for action, operation, fields in ACTS:
        await app.call(operation, **fields)
        assert await everything(app) != before, action
        assert "pending" not in await app.rows("memory", "state"), action
        change = await last(app, project="shop")
        assert (change.action, change.writer, change.can_undo) == (action, "person", True)
        assert (await app.call("undo_change", number=change.number)).undone
        assert await everything(app) == before, action
        with pytest.raises(InvalidInputError, match="already undone"):
            await app.call("undo_change", number=change.number)


async def test_changes_are_undone_from_the_last_and_nothing_acts_on_an_old_wording(app):
    second = await app.call("edit", id="m1", text="Keep money in decimals.")
    first = await last(app)
    assert (first.other.text, first.item.text) == (RULE, "Keep money in decimals.")
    for verdict in ("accept", "dismiss"):
        with pytest.raises(InvalidInputError, match=f"replaced, by {second.id}"):
            await app.call("decide", id="m1", verdict=verdict)
    await app.call("decide", id=second.id, verdict="dismiss")
    assert not (await last(app, id="m1")).can_undo
    with pytest.raises(InvalidInputError, match="undo the later change first"):
        await app.call("undo_change", number=first.number)
    for number in ((await last(app)).number, first.number):
        await app.call("undo_change", number=number)
    assert [rule.text for rule in (await app.call("memories", view="rules")).memories] == [RULE]


async def test_only_accepting_makes_a_rule_of_a_suggestion(app):
    with pytest.raises(InvalidInputError, match="only a suggestion"):
        await app.call("pin", id=SUGGESTION)
    await app.call("decide", id=SUGGESTION, verdict="dismiss")
    assert (await shown(app, SUGGESTION)).suggestion
    assert (await app.call("hide", id=SUGGESTION, hidden=False)).state == "suggested"
    await app.call("decide", id=SUGGESTION, verdict="accept")
    await app.call("hide", id=SUGGESTION)
    assert (await app.call("hide", id=SUGGESTION, hidden=False)).state == "active"


async def test_the_winner_of_a_conflict_gets_the_pin(app):
    assert (await app.call("resolve", id="m3", other="m2")).pinned


async def test_what_memoryd_adopts_and_an_agent_hides_is_listed_under_their_names(app):
    await app.call("hide", id="m4", by="agent")
    assert (await last(app)).writer == "agent"
    await app.add(turn(1, "Never push to main.", session="s2"))
    await app.wait()
    adopted = await last(app)
    assert (adopted.writer, adopted.action) == ("memoryd", "accept")
    assert (await app.call("undo_change", number=adopted.number)).item.state == "suggested"


async def test_a_named_token_sees_and_undoes_only_its_own_projects_changes(app):
    await app.remember("The vault opens at nine.", "vault")
    number = (await last(app)).number
    shop = await app.runtime.store.read.projects.find("shop")
    guest = Caller(app.runtime, Grant((shop.id,)))
    listed = await guest.call(OPERATIONS["changes"], ListChanges())
    assert {change.item.project for change in listed.changes} == {"shop"}
    with pytest.raises(NotFoundError, match=f"no change {number}"):
        await guest.call(OPERATIONS["undo_change"], UndoChange(number=number))


async def test_changes_survive_an_export(each_store, app, tmp_path):
    await app.call("feedback", id="t2", verdict="wrong")
    await app.call("pin", id="m2", pinned=False)
    rows, request = [], OPERATIONS["export"].request()
    while request:
        page = await app.sender("export")(request)
        rows, request = rows + page.rows, page.next
    async with serve(tmp_path / "copy") as copy:
        await copy.call("load", digest="whole", lines=rows)
        assert await copy.call("changes") == await app.call("changes")
