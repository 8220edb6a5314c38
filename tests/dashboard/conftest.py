import asyncio
import socket
from functools import partial
from types import SimpleNamespace

import httpx2
import pytest
import uvicorn

from memoryd.api.app import create_app
from memoryd.config.token import current_token
from tests.support.service import serve


@pytest.fixture
async def site(tmp_path):
    """The real app on a port. `link()` gives what `memoryd ui` would open."""
    async with serve(tmp_path) as memory:
        token = partial(current_token, memory.home)
        app = create_app(memory.runtime, token)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            serving = asyncio.create_task(server.serve([listener]))
            async with httpx2.AsyncClient(base_url=url, trust_env=False) as http:

                async def link():
                    bearer = {"Authorization": f"Bearer {token()}"}
                    return url + (await http.post("/api/ui/code", headers=bearer)).json()["path"]

                yield SimpleNamespace(memory=memory, url=url, http=http, link=link, token=token)
            server.should_exit = True
            await serving
