"""The relay in the test's own process, where its parts can be made to fail."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest

from memoryd.gateway.capture import Capture
from memoryd.gateway.manage.manager import Manager
from memoryd.gateway.relay import Relay
from memoryd.service.grants import OWNER
from tests.support.service import serve
from tests.support.upstream import MESSAGES, upstream_server

BODY = {"model": "m", "max_tokens": 4000, "messages": [{"role": "user", "content": "Fix the cart"}]}
HEADERS = {"x-memoryd-agent": "coder", "x-memoryd-project": "shop"}
ADDRESS = "http://127.0.0.1:6000"  # Only a name: the client calls the app, with no socket.


@asynccontextmanager
async def relaying(folder, url, mode="observe", address=ADDRESS):
    gateway = {"mode": mode, "anthropic_url": url, "openai_url": url}
    async with serve(folder, gateway=gateway) as running:
        relay = Relay(running.runtime)
        transport = httpx2.ASGITransport(lambda scope, *io: relay(scope | {"auth": OWNER}, *io))
        async with httpx2.AsyncClient(transport=transport, base_url=address) as client:
            yield lambda: client.post(MESSAGES, content=json.dumps(BODY), headers=HEADERS)
        await relay.close()


@pytest.mark.parametrize(
    ("mode", "part", "step"),
    [
        ("observe", Capture, "identify"),
        ("observe", Capture, "request"),
        ("observe", Capture, "reply"),
        ("manage", Capture, "identify"),
        ("manage", Manager, "rewrite"),
    ],
)
async def test_a_failing_part_never_fails_the_request(tmp_path, monkeypatch, mode, part, step):
    failed = []

    async def fail(*_, **__):
        failed.append(step)
        raise OSError("the disk is full")

    monkeypatch.setattr(part, step, fail)
    with upstream_server("Fixed.") as upstream:
        async with relaying(tmp_path, upstream.url, mode) as post:
            response = await post()
    assert failed == [step]
    assert (response.status_code, response.content) == (200, upstream.requests[0].sent)
    assert upstream.requests[0].body == BODY


async def test_observe_does_not_wait_for_capture(tmp_path, monkeypatch):
    answered = asyncio.Event()

    async def stall(*_, **__):
        await answered.wait()

    monkeypatch.setattr(Capture, "identify", stall)
    with upstream_server("Fixed.") as upstream:
        async with relaying(tmp_path, upstream.url) as post, asyncio.timeout(30):
            assert (await post()).status_code == 200
            answered.set()


async def test_leaving_before_the_reply_begins_hangs_up_on_the_provider(tmp_path):
    arrived, hung_up = asyncio.Event(), asyncio.Event()

    async def silent(reader, writer):
        arrived.set()
        await reader.read()
        writer.close()
        hung_up.set()

    messages = [{"type": "http.request", "body": b"{}"}]

    async def receive():
        if messages:
            return messages.pop()
        await arrived.wait()
        return {"type": "http.disconnect"}

    scope = {"type": "http", "method": "POST", "path": MESSAGES, "raw_path": MESSAGES.encode()}
    async with await asyncio.start_server(silent, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with serve(tmp_path, gateway={"anthropic_url": url}) as running, asyncio.timeout(30):
            relay = Relay(running.runtime)
            await relay(
                scope | {"query_string": b"", "headers": [], "auth": OWNER}, receive, pytest.fail
            )
            await hung_up.wait()
            await relay.close()


async def test_an_upstream_that_is_the_daemon_itself_is_refused(tmp_path):
    with upstream_server() as upstream:
        async with relaying(tmp_path, upstream.url, address=upstream.url) as post:
            response = await post()
    assert (response.status_code, upstream.requests) == (502, [])
    assert "own address" in response.json()["error"]["message"]
