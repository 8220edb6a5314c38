"""Takes the manual's picture: `python -m tests.dashboard.picture`."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.dashboard import shop
from tests.dashboard.sites import open_page, open_site

PICTURE = Path(__file__).parents[2] / "docs" / "getting-started" / "dashboard.png"


async def take(folder):
    window = {"viewport": {"width": 1280, "height": 1040}, "device_scale_factor": 1.25}
    async with open_site(folder) as site, open_page(**window) as page:
        await shop.fill(site.memory)
        await shop.hook(site.memory, "SessionStart")
        await page.goto(await site.link())
        await page.locator("#recent-sessions summary", has_text="idempotent").click()
        await page.locator("mark").first.wait_for()
        await page.screenshot(path=PICTURE)


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        asyncio.run(take(Path(home)))
