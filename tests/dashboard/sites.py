"""The real app on a port, and a browser for it."""

import asyncio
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
