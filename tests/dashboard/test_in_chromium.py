import re

import pytest
from playwright.async_api import expect

from memoryd.cli.daemon import page_leading_to
from memoryd.dashboard.signin import SESSION_SECONDS
from memoryd.schemas.records import DAY
from tests.dashboard import shop
from tests.dashboard.sites import open_page
from tests.support.service import turn, work_log

MARKUP = """</textarea></title>"'><b class="leak">{{ 7 * 7 }}&amp;"""

expect.set_options(timeout=30_000)


@pytest.fixture
async def page(site):
    """Signed in as by `memoryd ui`.

    A script's error, a breach of the policy or a failed request fails the test.
    """
    errors = []
    async with open_page() as page:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        await page.goto(page_leading_to(await site.link()).as_uri())
        await expect(page.locator("main")).to_be_visible()
        yield page
    assert [error for error in errors if "401 (Unauthorized)" not in error] == []


async def follow(page, name):
    await page.get_by_role("link", name=name, exact=True).first.click()
    await page.wait_for_load_state()


async def press(page, name, notice):
    await page.get_by_role("button", name=name, exact=True).click()
    await expect(page.get_by_role("status")).to_contain_text(notice)


async def id_of(memory, text):
    [found] = [row["id"] for row in await memory.rows("memory") if row["text"] == text]
    return found


async def test_a_first_visit_and_an_import_being_watched(site, page):
    memory = site.memory
    await expect(page.locator("main")).to_contain_text("memoryd connect")
    await expect(page.locator("#agents")).to_contain_text("No agent has been connected")

    await follow(page, "Overview")
    await page.get_by_role("button", name="Pause indexing for search").press("Enter")
    await expect(page.get_by_role("button", name="Resume indexing for search")).to_be_focused()
    await memory.add(*work_log(4))
    await expect(page.get_by_role("img", name=re.compile("^Turns .* ending at 4$"))).to_be_visible()
    await expect(page.locator(".backlog figcaption b")).not_to_have_text("0")
    await page.keyboard.press("Enter")  # The refresh has kept the focus.
    await memory.wait()
    await expect(page.locator(".backlog figcaption b")).to_have_text("0")
    await expect(page.locator("#progress")).to_contain_text("Up to date")
    await expect(page.locator(".steps")).to_have_count(0)

    memory.clock.now += SESSION_SECONDS
    await expect(page.get_by_role("heading", level=1)).to_have_text("You are not signed in")
    await page.goto(site.url)
    await expect(page.locator("pre")).to_have_text("memoryd ui")


async def test_the_project_page(site, page):
    memory = site.memory
    await shop.fill(memory)
    await page.reload()
    told = re.findall(r"\(([mt]\d+)[^()]*\)$", await shop.hook(memory, "SessionStart"), re.M)
    sources = await page.locator(".briefing .line > .aside .source").all()
    labels = [await source.get_attribute("aria-label") for source in sources]
    assert sorted(labels) == sorted(f"Source {name}" for name in told)
    await expect(page.locator("#sessions .day")).to_have_count(2)
    await page.locator("#state summary", has_text="Refunds").click()
    await expect(page.locator("#state .turn mark")).to_have_text(shop.OPEN_WORK.rstrip("."))

    await page.keyboard.type("yn/yes, no")  # No letter is lost, and none acts.
    await expect(page.get_by_label("Search the memory")).to_have_value("yes, no")
    await expect(page.locator(".suggestion")).to_contain_text(shop.SUGGESTION)
    assert shop.SUGGESTION not in await page.locator("#inherited-rules").text_content()
    await page.locator(".suggestion").get_by_role("button", name="Make it a rule").click()
    await expect(page.get_by_role("status")).to_contain_text("Made a rule")

    await expect(page.locator(".conflict")).to_have_count(1)
    newer = await id_of(memory, shop.NEWER)
    await press(page, f"Keep only the newer {newer}", f"Kept only: “{shop.NEWER}”")
    await press(page, f"Close {await id_of(memory, shop.OPEN_WORK)}", "Closed")
    await press(page, f"Retire {await id_of(memory, shop.RULE)}", "Retired")
    assert shop.RULE not in await memory.context()
    await expect(page.locator(".done")).to_be_focused()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status")).to_contain_text("Undid")

    await follow(page, f"Edit {newer}")
    await page.get_by_label(f"The text of {newer}").fill("Staging has no database.")
    await press(page, "Save", "Saved")
    await expect(page.locator("#notes")).to_contain_text("Staging has no database.")
    await press(page, f"Hide {await id_of(memory, 'Staging has no database.')}", "Hid")
    await page.get_by_label("What to remember").fill("Ask before adding a dependency.")
    await expect(page.get_by_label("Its kind")).to_have_value("fact")
    await page.get_by_label("Its kind").select_option("rule")
    await press(page, "Add", "Added")

    await memory.wait()
    context = await memory.context()
    rules = context.partition("</inherited-rules>")[0]
    assert all(rule in rules for rule in (shop.RULE, shop.SUGGESTION, "Ask before adding"))
    assert not re.search("5432|6543|Staging|Refunds", context)


async def test_a_notice_is_seen_when_the_next_line_is_folded_away(site, page):
    await shop.fill(site.memory)
    await page.reload()
    await expect(page.locator("#state .heading").first).to_contain_text("Fix the invoice totals")
    await expect(page.locator("#earlier .line").first).to_be_attached()
    await page.locator("#recent-sessions > ul button").last.press("Enter")
    await expect(page.locator(".done")).to_be_focused()
    await expect(page.locator(".done").get_by_role("button", name="Undo")).to_be_visible()


async def test_at_the_width_of_a_phone(site, page):
    memory, long_name = site.memory, "a-project-name-of-37-characters-long."
    await shop.fill(memory)
    await memory.call("rename_project", project="shop", name=long_name)
    await page.set_viewport_size({"width": 390, "height": 700})
    await page.reload()
    state, review = [await page.locator(part).bounding_box() for part in ("#state", "#review")]
    assert state["y"] < 250 < review["y"]

    await page.get_by_label("Projects").press("Enter")
    menu = await page.locator(".menu .card").bounding_box()
    assert 0 <= menu["x"] < menu["x"] + menu["width"] <= 390
    await page.keyboard.press("Escape")
    await expect(page.locator(".menu .card")).to_be_hidden()

    for name in ("Project", "Memories", "Changes", "Context", "Overview", "Sessions"):
        await follow(page, name)
        assert await page.evaluate("document.documentElement.scrollWidth") == 390, name
    await memory.add(*work_log(12, project=long_name))
    await page.goto(page.url.replace("sessions?", "timeline?session=s1&"))
    await page.get_by_role("button", name="Sign out").focus()
    for _ in range(12):
        await page.keyboard.press("Shift+Tab")
        tabs, focus = [await page.locator(each).bounding_box() for each in (".tabs", ":focus")]
        assert focus["y"] >= tabs["y"] + tabs["height"]


async def test_the_browser_names_its_time_zone(site):
    await site.memory.remember("The logo is teal.")
    async with open_page(timezone_id="Pacific/Kiritimati") as page:
        await page.goto(await site.link())
        await expect(page.locator("#changes")).to_contain_text("2026-06-02 02:00")


async def test_a_session_and_what_it_was_given(site, page):
    memory, session = site.memory, shop.SESSIONS[-1][0]
    await shop.fill(memory)
    await shop.hook(memory, "SessionStart", session, source="startup")
    await follow(page, "Sessions")
    await page.get_by_label("About").fill("invoice totals")
    await page.keyboard.press("Enter")
    await expect(page.locator(".session")).to_have_count(1)
    await page.locator(".session > a").click()

    headings = ["Handoff", "Work log", "What memoryd gave it"]
    await expect(page.get_by_role("heading", level=2)).to_have_text(headings)
    await expect(page.locator("#handoff")).to_contain_text("Round VAT once per invoice")
    await expect(page.locator(".turn")).to_have_count(0)
    await page.locator("#log .line summary", has_text="a cent off").click()
    await expect(page.locator("#log .turn.user")).to_contain_text("Fix the invoice totals")

    await expect(page.locator("#given h3")).to_contain_text("As it started")
    rule, work = [await id_of(memory, text) for text in (shop.RULE, shop.OPEN_WORK)]
    await press(page, f"Helpful {rule}", "Marked helpful")
    assert (await memory.call("memories", view="rules")).memories[0].uses == 1
    await press(page, f"Mark wrong {work}", "Marked wrong")
    assert shop.OPEN_WORK not in await memory.context()

    await follow(page, "10 turns")
    output = page.get_by_text("214 passed").last
    await expect(output).to_be_hidden()
    await page.get_by_text("4 tool calls").click()
    await page.locator(".tool summary", has_text="214 passed").click()
    await expect(output).to_be_visible()


async def test_from_a_search_into_a_long_session(site, page, monkeypatch):
    monkeypatch.setattr("memoryd.dashboard.pages.TURNS", 20)
    memory = site.memory
    wanted = "The nightly exporter was uploading empty ledgers to the archive bucket all week."
    texts = [wanted if n == 45 else f"Step {n} is done." for n in range(1, 91)]
    filler = "".join(f"Paragraph {n} is about something else.\n\n" for n in range(150))
    texts[44] = filler + wanted
    await memory.add(*(turn(n, text, "assistant") for n, text in enumerate(texts)))
    await memory.add(turn(1, wanted, "assistant", session="s2"))
    await memory.add(turn(1, wanted, "tool", session="s3"))
    await memory.wait()

    await page.keyboard.press("/")
    await page.keyboard.type("the uploads of a ledger\n")
    hits = await memory.recall("the uploads of a ledger", None, limit=20)
    await expect(page.locator(".hit .text")).to_have_text([hit.text for hit in hits])
    best = page.locator(".hit").first
    await expect(best.locator("mark")).to_have_text(["uploading", "ledgers"])
    await expect(best.locator("summary")).to_contain_text("has your words", ignore_case=True)
    similarity = best.locator("tr", has_text="close in meaning")
    await expect(similarity).to_be_hidden()
    await best.locator("summary").click()
    await expect(similarity).to_contain_text(f"{hits[0].signals['similarity']:.3f}")
    await expect(page.get_by_label("Open t92")).to_have_count(0)
    await follow(page, "Show copies")
    await expect(page.locator(".hit", has=page.get_by_label("Open t92"))).to_contain_text("copy")
    await press(page, "Mark wrong t91", "Marked wrong")
    await expect(page.get_by_label("Mark right t91")).to_be_visible()

    await follow(page, "Open t45")
    await expect(page.locator("#t45 mark", has_text="nightly exporter")).to_be_in_viewport()
    for name, shown in [("End", 90), ("Earlier turns", 70), ("Start", 1), ("Later turns", 21)]:
        await follow(page, name)
        await expect(page.locator(f"#t{shown}")).to_be_in_viewport()

    await follow(page, "Forget t35")
    await follow(page, "Keep it")
    await expect(page.locator("#t35")).to_be_in_viewport()
    await follow(page, "Forget t35")
    await press(page, "Forget t35 for good", "Forgot t35")
    await expect(page.locator("#t35")).to_have_count(0)
    await expect(page.locator("#t36")).to_be_in_viewport()


async def test_curating(site, page):
    memory = site.memory
    for text in (shop.OLDER, *["Invoices are rounded half to even."] * 2):
        await memory.remember(text)
    memory.clock.now += DAY
    await memory.remember(shop.NEWER)
    await memory.wait()

    async def stored(name):
        return (await memory.call("show", id=name)).item

    await follow(page, "Memories")
    await follow(page, "Duplicates")
    await press(page, "Unmerge m3", "Unmerged")
    assert (await stored("m3")).duplicate_of is None

    await follow(page, "Conflicts")
    buttons = ["Keep only the newer", "Keep only the older", "Keep both"]
    await expect(page.locator(".conflict button")).to_have_text(buttons)
    await press(page, "Keep only the older m1", f"Kept only: “{shop.OLDER}”")
    assert (await stored("m4")).superseded_by == "m1"

    await follow(page, "All")
    await press(page, "Pin m1", "Pinned")
    assert (await stored("m1")).pinned
    await follow(page, "m1")
    await page.get_by_label("Edit m1").press("Enter")
    await page.get_by_label("The text of m1").fill(text := f"Staging has no database.\n{MARKUP}")
    await page.get_by_role("button", name="Save").dblclick(delay=30)
    await expect(page.get_by_role("heading", level=1)).to_have_text("Memory m5")
    assert await page.locator("#m5 > .text").text_content() == text
    assert await memory.rows("memory", "id") == ["m1", "m2", "m3", "m4", "m5"]

    await follow(page, "Forget m5")
    await press(page, "Forget m5 for good", "Forgot m5")
    await expect(page.get_by_role("heading", level=1)).to_have_text("shop")


async def test_stored_text_stays_text(site, page):
    memory, place = site.memory, {"project": MARKUP, "session": MARKUP}
    await memory.remember("The logo is teal.")
    asked = turn("ask", f"Split the report `{MARKUP}` **a{MARKUP}**", branch=MARKUP, **place)
    await memory.add(asked, *work_log(3, **place))
    await memory.remember(f"The report is nightly {MARKUP}", MARKUP, pinned=True)
    await memory.wait()

    await page.reload()
    await page.get_by_label("Projects").click()
    for name in (MARKUP, "Changes", "Memories", "m2", "Context", "Sessions"):
        await follow(page, name)
        assert MARKUP in await page.locator("main").text_content()
        assert await page.locator(".leak").count() == 0
    await page.locator(".session > a").click()
    await page.locator("#log .line summary").first.click()
    await expect(page.locator("#log .turn")).to_contain_text(MARKUP)
    for name in ("4 turns", "Its context"):
        assert await page.locator(".leak").count() == 0
        await follow(page, name)

    await page.get_by_role("combobox").first.select_option("shop")
    await page.get_by_role("button", name="Build").click()
    await expect(page.get_by_text("This project has no session")).to_be_visible()
    shown = await page.locator("#context").text_content()
    assert shown == await shop.hook(memory, "SessionStart")

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light
