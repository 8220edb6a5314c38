import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.requiring import require
from tests.support.service import turn, work_log

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = """</textarea></title>"'><b class="leak">{{ 7 * 7 }}&amp;"""

expect.set_options(timeout=30_000)


@pytest.fixture
async def page(site):
    """Signed in. A script's error, a breach of the policy or a failed request fails the test."""
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on PATH")
    errors = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = await browser.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        await page.goto(await site.link())
        yield page
        await browser.close()
    assert errors == []


async def follow(page, name):
    await page.get_by_role("link", name=name, exact=True).click()


async def press(page, name, notice):
    await page.get_by_role("button", name=name, exact=True).click()
    await expect(page.get_by_role("status")).to_contain_text(notice)


async def test_watching_and_reading(site, page):
    memory, place = site.memory, {"project": MARKUP, "session": MARKUP}
    await page.get_by_role("button", name="Pause encoding").press("Enter")
    await expect(page.get_by_role("button", name="Resume encoding")).to_be_focused()
    await memory.add(turn("ask", f"Split the report {MARKUP}", **place), *work_log(3, **place))
    await expect(page.locator(".counts dd").first).to_have_text("4")
    await page.keyboard.press("Enter")  # The refresh has kept the focus.
    await expect(page.locator("#encoding .tag")).to_have_text("running")
    await expect(page.get_by_role("img", name="ending at 4").first).to_be_visible()
    await memory.remember(f"The report is nightly {MARKUP}", MARKUP, pinned=True)
    await memory.wait()

    await page.keyboard.press("/")
    await expect(page.get_by_label("Query")).to_be_focused()
    await page.keyboard.type("split the report\n")
    hits = await memory.recall("split the report", None, limit=20)
    await expect(page.locator(".hit .text")).to_have_text([hit.text for hit in hits])
    similarity = page.locator(".signals tr", has_text="similarity").first
    await expect(similarity).to_contain_text(f"{hits[0].signals['similarity']:.3f}")

    await follow(page, "Sessions")
    await page.get_by_role("link", name=f"Split the report {MARKUP}").click()
    await expect(page.locator(".distillation").first).to_contain_text("src/part_0.py")
    turns, beside = [await page.locator(s).first.bounding_box() for s in (".turn", ".distillation")]
    assert beside["y"] == turns["y"]
    assert beside["x"] > turns["x"] + turns["width"]

    await follow(page, "its context")
    assert await page.locator("#context").text_content() == await memory.context(**place)
    for name in ("Memories", "m1", "Sessions", "Search", "Context"):
        await follow(page, name)
        await expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        assert MARKUP in await page.locator("main").text_content()
        assert await page.locator(".leak").count() == 0

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light


async def test_curating(site, page):
    memory = site.memory
    await memory.remember("The staging database listens on port 5432.")
    await memory.remember("Invoices are rounded half to even.")
    await memory.remember("Invoices are rounded half to even.")
    memory.clock.now += 60
    await memory.remember("The staging database listens on port 6543.")
    await memory.wait()

    async def stored(name):
        return (await memory.call("show", id=name)).item

    await follow(page, "Memories")
    await follow(page, "Duplicates")
    await press(page, "Unmerge m3", "m3 stands by itself")
    assert (await stored("m3")).duplicate_of is None

    await follow(page, "Conflicts")
    await page.get_by_role("button", name="Keep m4 over m1").first.click()
    await expect(page.get_by_text("There are none.")).to_be_visible()
    assert (await stored("m1")).superseded_by == "m4"

    await follow(page, "All")
    await press(page, "Pin m4", "Pinned m4")
    assert (await stored("m4")).pinned
    await page.get_by_label("Edit m4").press("Enter")
    await page.get_by_label("The text of m4").fill(f"Staging has no database.\n{MARKUP}")
    await press(page, "Save", "Saved as m5")
    assert (await stored("m5")).text == f"Staging has no database.\n{MARKUP}"

    await follow(page, "Forget m3")
    await expect(page.get_by_text("Invoices are rounded")).to_be_visible()
    await follow(page, "Keep it")
    await follow(page, "Forget m3")
    await press(page, "Forget for good", "Forgot m3")
    assert 3 not in await memory.rows("memory", "id")
    await expect(page.locator(".memory")).to_have_count(2)
