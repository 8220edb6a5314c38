"""The real app on a port, and a browser for it."""

import asyncio
import html
import re
import shutil
import socket
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

import httpx2
import uvicorn
from playwright.async_api import async_playwright

from memoryd.api.app import create_app
from memoryd.config.token import current_token
from tests.support.requiring import require
from tests.support.service import serve

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@asynccontextmanager
async def open_site(folder, **options):
    """`link()` gives what `memoryd ui` would open."""
    async with serve(folder, **options) as memory:
        token = partial(current_token, memory.home)
        app = create_app(memory.runtime, token)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            serving = asyncio.create_task(server.serve([listener]))
            try:
                async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=30) as http:

                    async def link(secret=None):
                        bearer = {"Authorization": f"Bearer {secret or token()}"}
                        invited = await http.post("/api/ui/code", headers=bearer)
                        return url + invited.json()["path"]

                    yield SimpleNamespace(memory=memory, url=url, http=http, link=link, token=token)
            finally:
                server.should_exit = True
                await serving


async def sign_in(site, token=None):
    """The session's path, and the secret that its forms carry."""
    page = await site.http.get(await site.link(token), follow_redirects=True)
    secret = re.search(r'name="form_secret" value="(.+?)"', page.text)[1]
    return page.url.path, {"form_secret": secret}


class Visitor:
    """Reads pages and presses their buttons, as a browser without scripts would."""

    def __init__(self, http, path):
        self._http, self._path = http, path

    async def open(self, address):
        page = await self._http.get(self._path + address)
        assert page.status_code == 200, page.text
        return page.text

    async def press(self, page, name, **typed):
        """The page that follows."""
        action, fields = buttons(page)[name]
        sent = self._http.post(self._path + action, data=fields | typed, follow_redirects=True)
        return (await sent).text


def buttons(page):
    """The action and the fields of each form that posts, by its button's name."""
    found = {}
    for action, form in re.findall(r'method="post" action="(\w+)">(.*?)</form>', page, re.S):
        label, text = re.search(r'<button[^>]*?(?: aria-label="(.*?)")?>(.*?)<', form).groups()
        fields = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form)
        found[label or text] = action, {name: html.unescape(value) for name, value in fields}
    return found


def words(page):
    """What a reader sees of some HTML."""
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())


@asynccontextmanager
async def open_page(**options):
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        try:
            yield await browser.new_page(**options)
        finally:
            await browser.close()
