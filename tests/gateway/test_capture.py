import asyncio
import json
from contextlib import asynccontextmanager

import pytest
import yaml

from memoryd.gateway.capture import Capture, Usage
from tests.support.service import files_holding, serve, turn

TOOLS = [{"name": name} for name in ("Bash", "Read", "Edit")]
CLAUDE = {"X-Claude-Code-Session-Id": "s1"}
SUMMARY = "This session is being continued from a previous conversation. We fixed the cart."
LONG = "The cart totals were wrong because the discount was applied after the tax was added."


def alternating(*contents, first=0):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": c} for n, c in enumerate(contents, first)]


class Client:
    def __init__(self, running):
        self.running, self.capture = running, Capture(running.runtime)

    async def send(self, api, body, reply=None, headers=CLAUDE, counting=False):
        call = await self.capture.identify(
            self.running.owner, api, headers, {"tools": TOOLS} | body, counting=counting
        )
        if call:
            await asyncio.gather(self.capture.request(call), self.capture.request(call))
            if reply:
                await self.capture.reply(call, json.dumps(reply).encode(), "application/json")
        return call

    async def say(self, *contents, reply=None, first=0, **options):
        body = {"messages": alternating(*contents, first=first)}
        return await self.send("messages", body, reply and {"content": reply}, **options)

    async def texts(self):
        return await self.running.rows("turn", "text")


@asynccontextmanager
async def connected(folder):
    async with serve(folder, mode="write") as running:
        client = Client(running)
        yield client
        await client.capture.close()


@pytest.fixture
async def client(tmp_path):
    async with connected(tmp_path) as client:
        yield client


@pytest.mark.parametrize("headers", [CLAUDE, {}])
async def test_resending_retrying_and_rewinding_across_a_restart(tmp_path, headers):
    async with connected(tmp_path) as client:
        await client.say("go", reply="Sure?", headers=headers)
        await client.say("go", "Sure?", "yes", headers=headers)
        await client.say("go", "Sure?", "yes", reply="Sure?", headers=headers)
    async with connected(tmp_path) as client:
        await client.say("go", "Sure?", "yes", "Sure?", "yes", reply="Done.", headers=headers)
        await client.say("go", "Sure?", "no", reply="Stopped.", headers=headers)
        expected = ["go", "Sure?", "yes", "Sure?", "yes", "Done.", "no", "Stopped."]
        assert await client.texts() == expected
        assert len(await client.running.rows("session")) == 1


async def test_compaction_keeps_old_turns_single_and_new_repeats(client):
    history = ["go", "Sure?", "yes", "Done."]
    await client.say(*history[:3], reply="Done.")
    ask = "Your task is to create a detailed summary of the conversation so far."
    await client.say(*history, ask, reply="We fixed the cart.")
    await client.say(SUMMARY, *history[1:], "yes", reply="Done.")
    await client.say(SUMMARY, *history[1:], "yes", "Done.", "bye")
    assert await client.texts() == [*history, SUMMARY, "yes", "Done.", "bye"]
    assert (await client.running.rows("turn", "form"))[4] == "summary"


async def test_a_nameless_session_is_found_after_its_opening_is_cut(tmp_path):
    async with connected(tmp_path) as client:
        first = await client.say("hi", "Hello.", "why?", reply=LONG, headers={})
    async with connected(tmp_path) as client:
        later = await client.say("why?", LONG, "fix it", headers={})
        assert later.session == first.session
        assert await client.texts() == ["hi", "Hello.", "why?", LONG, "fix it"]


async def test_conversations_with_one_opening_lose_nothing(client):
    await client.say("hi", reply="A", headers={})
    await client.say("hi", reply="B", headers={})
    await client.say("hi", "A", "yes", reply="Done.", headers={})
    await client.say("hi", "B", "yes", reply="Done.", headers={})
    assert await client.texts() == ["hi", "A", "B", "yes", "Done.", "yes", "Done."]


async def test_previous_response_id_continues_its_session(tmp_path):
    def response(name):
        return {"id": name, "output": [{"role": "assistant", "content": "Sure?"}]}

    async with connected(tmp_path) as client:
        await client.send("responses", {"input": "yes"}, response("r1"), {"x-memoryd-project": "a"})
    async with connected(tmp_path) as client:
        for _retry in range(2):
            body = {"input": "yes", "previous_response_id": "r1", "tools": []}
            await client.send("responses", body, response("r2"), {})
        assert await client.texts() == ["yes", "Sure?"] * 2
        assert len(await client.running.rows("session")) == 1


async def test_tools_are_paired_and_thinking_and_secrets_left_out(client, tmp_path):
    call = {"type": "tool_use", "id": "c1", "name": "Bash", "input": {"command": "make"}}
    reply = [{"type": "thinking", "thinking": "pondering"}, call]
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "no rule", "is_error": True}
    prompt = "clone https://ann:hunter2pass@example.com/x <memoryd>recalled words</memoryd>"
    await client.say(prompt, reply=reply)
    await client.say(prompt, reply, [result])
    await client.say(prompt, reply, [result | {"content": "[cleared]"}])
    rows = (await client.running.rows("turn"))[1:]
    assert [(r["text"], r["tool"], r["call_id"], r["failed"]) for r in rows] == [
        ("make", "Bash", "c1", False),
        ("no rule", "Bash", "c1", True),
    ]
    for text in ("pondering", "hunter2pass", "recalled words"):
        assert not files_holding(tmp_path, text)


async def test_a_turn_that_the_transcript_brought_is_not_stored_again(client):
    await client.running.add(turn(1, "go", agent="claude-code"))
    await client.say("<system-reminder>x</system-reminder>go", reply="Gone.")
    await client.running.add(turn(2, "Gone.", "assistant", agent="claude-code"))
    assert await client.texts() == ["go", "Gone."]


@pytest.mark.parametrize(
    ("headers", "named"),
    [
        (CLAUDE | {"x-claude-code-agent-id": "a"}, ("claude-code", "s1/a", "s1")),
        ({"originator": "codex_exec", "session_id": "s", "thread-id": "t"}, ("codex", "t", None)),
        (
            {"user-agent": "opencode/1", "x-session-id": "c", "x-parent-session-id": "p"},
            ("opencode", "p/c", "p"),
        ),
        ({"x-session-affinity": "s"}, ("", "s", None)),
    ],
)
async def test_sessions_are_named_as_in_transcripts(client, headers, named):
    call = await client.say("go", headers=headers)
    assert (call.agent, call.session, call.parent) == named
    assert await client.running.rows("turn", "role") == ["assistant" if call.parent else "user"]


async def test_the_project(client):
    body = {"system": "Primary working directory: /nowhere/shop\n", "messages": alternating("go")}
    assert (await client.send("messages", body)).project.name == "shop"
    assert (await client.send("messages", body, None, {"x-memoryd-project": "p"})).project == "p"
    assert (await client.say("go")).project == "gateway"
    folder = {"x-memoryd-project": "file:///nowhere/caf%C3%A9"}
    assert (await client.send("messages", body, None, folder)).project.name == "café"
    body["system"] = "<cwd>\n/nowhere/till\n</cwd>"  # As Pi writes it.
    assert (await client.send("messages", body)).project.name == "till"


async def test_counting_and_broken_replies_store_nothing(client):
    await client.say("a draft", counting=True)
    call = await client.say("go")
    half = b'data: {"type":"content_block_start","content_block":{"type":"text","text":"Ha"}}\n\n'
    for body in (half, b"\xff", b"{", b'{"content": 3, "usage": []}'):
        assert await client.capture.reply(call, body, "") is None
    assert await client.texts() == ["go"]


async def test_two_sessions_that_open_alike_each_keep_their_turns(client):
    for session in ("one", "two"):
        await client.say("Fix the cart", headers={"x-memoryd-agent": "code", "session-id": session})
    assert await client.texts() == ["Fix the cart"] * 2


async def test_usage_counts_the_whole_prompt(client):
    call = await client.say("go")
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    body = json.dumps({"usage": usage}).encode()
    assert await client.capture.reply(call, body, "application/json") == Usage(321, 20)


async def test_recorded_replies_are_the_turns_that_later_requests_carry(client, shared_data):
    apis = {"messages": "messages", "completions": "chat", "responses": "responses"}
    files = sorted((shared_data / "http" / "charmbracelet_fantasy").rglob("*.yaml"))
    assert files
    for number, file in enumerate(files):
        headers = {"x-memoryd-agent": "code", "session-id": str(number)}
        before = len(await client.texts())
        for exchange in yaml.load(file.read_text(), yaml.CSafeLoader)["interactions"]:
            request, response = exchange["request"], exchange["response"]
            api = apis[request["url"].partition("?")[0].rpartition("/")[2]]
            stored = len(await client.texts())
            call = await client.send(api, json.loads(request["body"]), None, headers)
            carried = (await client.running.rows("turn"))[stored:]
            assert all(t["role"] == "user" or t["form"] == "result" for t in carried), file
            await client.capture.reply(call, response["body"].encode(), "")
        roles = (await client.running.rows("turn", "role"))[before:]
        assert (roles[0], roles[-1], roles.count("user")) == ("user", "assistant", 1), file
