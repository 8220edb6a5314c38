"""A control says what it will touch, does that and no more, and can be undone."""

import re

from tests.dashboard import shop
from tests.dashboard.sites import buttons, words
from tests.support.service import files_holding, turn

HOST = "db7.corp.example"


async def id_of(memory, text):
    return next(row["id"] for row in await memory.rows("memory") if row["text"] == text)


async def rules(memory):
    return [rule.text for rule in (await memory.call("memories", view="rules")).memories]


async def told(memory):
    blocks = (await memory.call("preview", project="shop")).blocks
    return [line for lines in blocks.values() for line in lines if line.source]


async def test_every_line_of_the_briefing_can_be_removed_and_brought_back(site, visitor):
    memory = site.memory
    await shop.fill(memory)
    failing = shop.run("uv run pytest", "FAILED tests/test_cart.py::test_total\n1 failed", True)
    steps = ["Add coupons to the cart.", shop.edit("shop/cart.py"), failing, "Looking into it."]
    await memory.add(*shop.turns_of("running", "main", steps, memory.clock.now - 800))
    memory.clock.now += 100
    memory.runtime.supervisor.wake("handoff")
    await memory.until(lambda status: not status.workers["handoff"].backlog)
    lines = await told(memory)
    [running] = [line for line in lines if "test_cart.py" in line.text]
    assert running.source.startswith("t")
    assert {line.source[0] for line in lines} == {"m", "t"}

    for line in lines:
        page = await visitor.open("project")
        removing = rf"(Retire|Close|Hide|Dismiss|Mark .*wrong) {line.source}"
        name = next(name for name in buttons(page) if re.fullmatch(removing, name))
        page = await visitor.press(page, name)
        assert line.source not in [each.source for each in await told(memory)], line
        await visitor.press(page, "Undo")
        assert line in await told(memory)


async def test_a_turn_that_a_session_was_given_shows_that_it_is_marked_wrong(site, visitor):
    await shop.fill(site.memory)
    await shop.hook(site.memory, "SessionStart", shop.SESSIONS[-1][0])
    page = await visitor.open("session?session=latest")
    name = next(name.split()[-1] for name in buttons(page) if name.startswith("Mark wrong t"))
    after = buttons(await visitor.press(page, f"Mark wrong {name}"))
    assert [button for button in after if button.endswith(f" {name}")] == [f"Mark right {name}"]


async def test_a_dismissed_suggestion_comes_back_only_as_a_suggestion(site, visitor):
    await shop.fill(site.memory)
    name = await id_of(site.memory, shop.SUGGESTION)
    await visitor.press(await visitor.open("project"), f"Dismiss {name}")
    page = await visitor.press(await visitor.open("memories?view=hidden"), f"Suggest again {name}")
    assert "Suggested again" in page
    assert await rules(site.memory) == [shop.RULE]
    assert f"Make it a rule {name}" in buttons(await visitor.open("project"))


async def test_a_page_that_is_out_of_date_changes_nothing(site, visitor):
    memory = site.memory
    await memory.remember(shop.RULE, reflection_kind="inherit")
    page = await visitor.open("item?id=m1")
    await memory.call("edit", id="m1", text="Keep money in decimals.")
    for name in ("Retire m1", "Pin m1", "Save"):
        refused = words(await visitor.press(page, name, text="Long labour"))
        assert re.search("Nothing was changed.* is now replaced, by m2", refused)
    assert "Long labour" in refused

    page = await visitor.open("item?id=m2")
    await memory.call("pin", id="m2")
    assert "is now current and pinned" in await visitor.press(page, "Retire m2")
    assert await rules(memory) == ["Keep money in decimals."]


async def test_a_rule_for_every_project_says_so_before_and_after(site, visitor):
    await site.memory.remember("Never force-push.", "global", reflection_kind="inherit")
    await site.memory.remember("The logo is teal.")
    page = await visitor.open("project?project=shop")
    assert "in every project" in page
    assert "Retired everywhere" in await visitor.press(page, "Retire everywhere m1")


async def test_settling_a_conflict_marks_what_quotes_the_loser_and_can_be_undone(site, visitor):
    memory = site.memory
    report = "I moved the staging database, which listens on port 5432, into the compose file."
    steps = ["Put staging in the compose file.", shop.edit("compose.yml"), report]
    await memory.add(*shop.turns_of("s1", "main", steps, memory.clock.now - 9000))
    await memory.remember(shop.OLDER, pinned=True)
    await memory.remember(shop.NEWER)
    await memory.wait()
    page = await visitor.press(await visitor.open("project"), "Keep only the newer m2")
    assert [line.text for line in await told(memory) if "5432" in line.text] == [
        f'Agent: "{report}" [outdated by m2]'
    ]
    assert await memory.rows("memory", "pinned") == [True, True]
    assert "Keep only the newer m2" in buttons(await visitor.press(page, "Undo"))
    assert await memory.rows("memory", "pinned") == [True, False]


async def test_with_indexing_paused_a_change_takes_effect_or_says_that_it_waits(site, visitor):
    memory = site.memory
    await memory.remember("The logo is teal.")
    await memory.call("pause", worker="encoding")
    page = await visitor.press(await visitor.open("project"), "Add", kind="rule", text=shop.RULE)
    assert shop.RULE in await memory.context()
    page = await visitor.press(await visitor.open("item?id=m1"), "Save", text="The logo is plum.")
    assert "plum" in await memory.context()
    await visitor.press(page, "Undo")
    assert "teal" in await memory.context()

    page = await visitor.press(await visitor.open("project"), "Add", text="Tabs are four wide.")
    assert "no agent is told of it until then" in page
    assert re.search(r"Indexing for search: \d+ to go, but paused", words(page))
    assert "Tabs" not in await memory.context()


async def test_changes_are_listed_with_who_and_what_and_are_undone_later(site, visitor):
    memory = site.memory
    await shop.fill(memory)
    work, rule = await id_of(memory, shop.OPEN_WORK), await id_of(memory, shop.RULE)
    await memory.call("edit", id=rule, text="Keep money in decimals.")
    await memory.call("decide", id=work, verdict="dismiss")
    assert f"Restore {work}" in buttons(await visitor.open("memories?view=ended"))

    page = await visitor.open("changes?project=shop")
    assert "The agent added this open work" in words(page)
    assert f"{shop.RULE} Keep money in decimals" in words(page)
    assert "A person reworded this rule 2026-" in words(page)
    for change in (await memory.call("changes", limit=2)).changes:
        page = await visitor.press(page, f"Undo change {change.number}")
    assert await rules(memory) == [shop.RULE]
    assert shop.OPEN_WORK in await memory.context()


async def test_forgetting_a_turn_names_what_goes_and_offers_the_string(site, visitor, tmp_path):
    memory = site.memory
    await memory.add(
        turn(1, f"Never deploy to {HOST} without asking me first."),
        turn(2, f"Understood: I will ask before anything goes to {HOST}.", "assistant"),
    )
    await memory.wait()
    before = await visitor.open("forget?id=t1")
    await memory.call("pin", id=(await memory.call("edit", id="m1", text="Ask to deploy.")).id)
    assert "out of date" in await visitor.press(before, "Forget t1 for good")

    page = await visitor.open("forget?id=t1")
    assert re.search("These go with it.* pinned .*Ask to deploy", words(page))
    assert f"{HOST} is also in 1 other place, and in a session's title" in words(page)
    page = await visitor.press(page, "See where, and forget it string 1")
    assert "t2 shop" in words(page)
    assert "a session's title Never deploy to [FORGOTTEN]" in words(page)
    page = await visitor.press(page, "Forget the string for good")
    assert "Forgot that string, which was in 2 turns" in page
    await memory.wait()
    assert HOST not in page
    assert files_holding(tmp_path, HOST) == []


async def test_forgetting_a_sessions_only_turn_leads_to_its_project(site, visitor):
    await site.memory.add(turn(1, "Hello there."), turn(1, "Good morning.", session="s2"))
    timeline = await visitor.open("timeline?around=t1")
    link = re.search('href="(forget[^"]+)"', timeline)[1].replace("&amp;", "&")
    page = await visitor.press(await visitor.open(link), "Forget t1 for good")
    assert "Forgot t1." in page
    assert "<h1><bdi>shop</bdi>" in page
