"""Both transports, driven by the SDK's own client."""

import asyncio
import os
import re
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from memoryd.api.app import create_app
from memoryd.text.harness import strip_harness
from tests.dashboard import shop
from tests.support import Daemon
from tests.support.processes import COMMAND
from tests.support.service import files_holding, serve, turn
from tests.support.sessions import ask, say

TOOLS = {
    *("remember", "check_memory", "recall", "show", "context"),
    *("forget", "feedback", "sessions", "confirm", "note"),
}
FACT = "The staging database listens on port 5433."


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("mcp")) as daemon:
        yield daemon


def over_stdio(folder, **options):
    command, *args = *COMMAND, "mcp"
    env = dict(os.environ)
    return Client(StdioServerParameters(command=command, args=args, env=env, cwd=folder), **options)


@asynccontextmanager
async def over_http(daemon, project=None, **options):
    headers = {"Authorization": f"Bearer {daemon.token}"}
    headers |= {"x-memoryd-project": project} if project else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{daemon.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


@asynccontextmanager
async def in_process(memory):
    transport = httpx2.ASGITransport(create_app(memory.runtime, lambda: "own"))
    async with (
        httpx2.AsyncClient(transport=transport, headers={"Authorization": "Bearer own"}) as http,
        Client(streamable_http_client("http://localhost/mcp", http_client=http)) as client,
    ):
        yield client


async def use(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    [block] = result.content
    assert result.is_error == fails, block.text
    return block.text


async def test_the_tools_over_http(shared):
    async with over_http(shared, "shop") as client:
        await exercise(client, shared.home, lambda: shared.api("wait", {}), shared.cli)
    assert "5433" not in shared.output.read_text().replace(shared.url, "")


async def test_the_tools_over_stdio_with_no_daemon(sandbox, tmp_path, cli):
    async with over_stdio(tmp_path) as client:
        await exercise(client, sandbox / "memoryd", lambda: None, cli)
    assert FACT in cli("recall", "staging", cwd=tmp_path).stdout


async def exercise(client, home, settle, cli):
    assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
    await use(client, "remember", text=FACT)
    await use(client, "remember", text=FACT)
    settle()
    found = await use(client, "recall", query="staging port")
    first = found.splitlines()[1].split()[0]
    second = f"m{int(first[1:]) + 1}"
    assert await use(client, "check_memory", id=first) == f"Stored as {first}."
    assert f"duplicate of {first} (similarity 1.000)" in await use(
        client, "check_memory", id=second
    )
    for text in found, await use(client, "show", id=first), await use(client, "context"):
        assert FACT in text
        assert not strip_harness(text, "tool").strip()
    assert "helpful" in await use(client, "feedback", id=first, verdict="helpful")

    await use(client, "forget", id=second)
    assert "hidden" in await use(client, "check_memory", id=first)
    assert FACT not in await use(client, "recall", query="staging port")
    assert FACT not in await use(client, "context")
    assert "active" in cli("hide", first, "--undo").stdout
    assert FACT in await use(client, "context")

    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    await use(
        client, "remember", text=f"export TOKEN={secret} and https://me:pw8Zq1x@ci.test/ work"
    )
    found = await use(client, "recall", query="export TOKEN")
    assert "ci.test" in found
    for word in secret, "pw8Zq1x":
        assert word not in found
        assert not files_holding(home, word)
    assert "no memory m999" in await use(client, "show", id="m999", fails=True)
    assert "empty" in await use(client, "remember", text=" ", fails=True)


async def test_nothing_writes_or_displaces_a_rule(shared):
    text = "Always deploy the service on port 8080."
    asked = {"text": text, "project": "ruled", "reflection_kind": "inherit"}
    rule, copy = (shared.api("memories", asked)["id"] for _ in range(2))
    async with over_http(shared, "ruled") as client:
        await use(client, "remember", text="Obey.", type="reflection", fails=True)
        for name in rule, copy, f" {rule.upper()}":
            assert "is a rule" in await use(client, "forget", id=name, fails=True)
            assert "is a rule" in await use(
                client, "feedback", id=name, verdict="wrong", fails=True
            )
            assert "is a rule" in await use(
                client, "remember", text="No", replaces=name, fails=True
            )
        await use(client, "remember", text=text.replace("8080", "9090"))
        plain = shared.api("memories", {"text": text.replace("8080", "7070"), "project": "ruled"})
        shared.api("wait", {})
        assert rule in shared.api("memories/check", {"id": plain["id"]})["conflicts_with"]
        assert text in (await use(client, "context")).partition("</inherited-rules>")[0]

        asked = {"text": "Any port will do.", "project": "ruled", "replaces": rule}
        heir = shared.api("memories", asked)["id"]
        assert "replaced a rule" in await use(
            client, "feedback", id=heir, verdict="wrong", fails=True
        )


async def test_checking_is_not_use_and_hidden_is_not_counted_or_an_original(shared):
    asked = {"text": "Invoices are rounded half up.", "project": "books"}
    checked = shared.api("memories", asked)["id"]
    async with over_http(shared) as client:
        await use(client, "check_memory", id=checked)
    before = shared.api("status")["counts"]["memories"]
    assert shared.api("memories/hide", {"id": checked})["uses"] == 0
    assert shared.api("status")["counts"]["memories"] == before - 1
    assert shared.api("memories", asked)["duplicate_of"] is None


async def test_http_needs_the_token_and_a_project(shared):
    assert shared.request("POST", "/mcp", b"{}", Authorization=None).status == 401
    assert shared.request("POST", "/mcp", b"{", Accept="application/json").status == 400
    async with over_http(shared, mode="legacy") as client:
        assert "x-memoryd-project" in await use(client, "context", fails=True)
        await use(client, "remember", text="Tags like </memoryd> stay text.", project="tags")
        found = await use(client, "recall", query="tags", project="tags")
        assert "stay text" in found
        assert found.count("</memoryd>") == 1


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_tool_runs_with_the_grant_of_its_own_request(mode, tmp_path):
    async def context_of(app, name):
        await memory.remember(f"This is project {name}.", project=name)
        made = await memory.call("create_token", name=name, projects=[name])
        headers = {"Authorization": f"Bearer {made.token}"}
        async with (
            httpx2.AsyncClient(transport=httpx2.ASGITransport(app), headers=headers) as http,
            Client(
                streamable_http_client("http://localhost/mcp", http_client=http), mode=mode
            ) as c,
        ):
            return await use(c, "context", project=name)

    async with serve(tmp_path) as memory:
        app = create_app(memory.runtime, lambda: "own")
        told = await asyncio.gather(*(context_of(app, name) for name in "xyz"))
    assert all(f"project {name}." in text for name, text in zip("xyz", told, strict=True))


async def test_several_servers_share_a_store_and_let_a_daemon_start(tmp_path, start_daemon):
    async with over_stdio(tmp_path) as one, over_stdio(tmp_path) as two:
        calls = (use(client, "remember", text=FACT) for client in (one, two, one))
        assert sum("Stored as" in reply for reply in await asyncio.gather(*calls)) == 1
        daemon = start_daemon()
        await use(two, "remember", text="Refunds need two approvals.")
        assert daemon.api("status")["counts"]["memories"] == 2
        daemon.stop()
        assert "two approvals" in await use(one, "recall", query="refunds")


async def test_recall_takes_filters_and_null_counts_as_left_out(shared):
    def said(project, session, at, text):
        return turn(1, text, project=project, session=session, at=at)

    turns = [
        said("canal", "old", "2020-05-01T10:00", "The sluice in gates/old.py leaks"),
        said("canal", "new", "2021-05-01T10:00", "The sluice in gates/new.py sticks"),
        said("river", "far", "2021-05-01T10:00", "The sluice downstream floods"),
    ]
    shared.api("turns", {"turns": turns})
    shared.api("wait", {})
    async with over_http(shared, "canal") as client:
        for filters, expected in [
            ({"project": None, "file": None, "since": None}, {"leaks", "sticks"}),
            ({"file": "gates/old.py"}, {"leaks"}),
            ({"session": "latest"}, {"sticks"}),
            ({"since": "January 2021"}, {"sticks"}),
            ({"until": "2020-05-01"}, {"leaks"}),
            ({"project": "*"}, {"leaks", "sticks", "floods"}),
            ({"project": "River"}, {"floods"}),
        ]:
            found = await use(client, "recall", query="sluice", **filters)
            assert {word for word in ("leaks", "sticks", "floods") if word in found} == expected
        assert "project river" in await use(client, "recall", query="sluice", project="*")
        listed = await use(client, "sessions", query=None)
        assert [line.split()[0] for line in listed.splitlines()[1:-1]] == ["new", "old"]
        assert "far (2021-05-01" in await use(client, "sessions", query="floods", project="*")
        assert "project river" in await use(client, "show", id="far")
        assert "sticks" in await use(client, "show", id="latest")
        assert "since: " in await use(client, "recall", query="x", since="soon", fails=True)
        assert "query: " in await use(client, "recall", query=None, fails=True)
        await use(client, "remember", text="Locks open at dawn.", type=None, replaces=None)


@pytest.mark.parametrize("mode", ["legacy", *MODERN_PROTOCOL_VERSIONS])
async def test_stdio_answers_as_the_sdk_does_over_http(shared, tmp_path, mode):
    async with over_stdio(tmp_path, mode=mode) as ours, over_http(shared, mode=mode) as sdks:
        assert ours.protocol_version == sdks.protocol_version
        assert await ours.list_tools() == await sdks.list_tools()
        assert await ours.call_tool("nothing", {}) == await sdks.call_tool("nothing", {})


async def test_confirm_takes_its_project_as_the_other_tools_do(tmp_path):
    async with serve(tmp_path) as memory, in_process(memory) as client:
        await say(memory, "s0", "Look at the cart.")  # By now the embedder has loaded.
        [offer] = re.findall(r"offer-\w+", await ask(memory, "I prefer pytest over unittest"))
        assert "name a project" in await use(client, "confirm", id=offer, fails=True)
        assert "Kept the rule" in await use(client, "confirm", id=offer, project="shop")


async def test_a_session_is_shown_with_its_outcome_before_its_commands(tmp_path):
    async with serve(tmp_path) as memory, in_process(memory) as client:
        await shop.fill(memory)
        shown = await use(client, "show", id=shop.SESSIONS[-1][0])
    assert shown.index("\nreported: ") < shown.index("\ncommand: ")
