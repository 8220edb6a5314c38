import socket

import pytest

from memoryd.gateway.capture import Capture
from memoryd.gateway.sessions import side_reasons
from memoryd.gateway.wire.requests import entries
from tests.support.chat import chat_server
from tests.support.service import serve, work_log

TOOLS = [{"name": name} for name in "abc"]
LONG = "Be careful. " * 200
TITLE_SCHEMA = {"format": {"schema": {"properties": {"title": {}}}}}


def chat(*texts, **fields):
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)]
    } | fields


def codex(*instructions):
    return {"input": [*instructions, {"role": "user", "content": "go"}]}


@pytest.mark.parametrize(
    ("headers", "body", "side"),
    [
        ({"x-memoryd-agent": "Title"}, chat("go", tools=TOOLS, system=LONG), True),
        ({"x-lore-agent": "classify"}, chat("go", tools=TOOLS, system=LONG), True),
        ({"x-memoryd-agent": "build"}, chat("go"), False),
        ({"x-memoryd-agent": "unheard-of"}, chat("go"), True),
        ({"x-claude-code-request-class": "auxiliary"}, chat("go", tools=TOOLS), True),
        ({"x-claude-code-request-class": "main"}, chat("count"), False),
        ({}, chat("go", tools=TOOLS[:2], system="x" * 499), True),
        ({}, chat("go", system="x" * 500), False),
        ({}, chat("go", system=LONG, max_tokens=300), True),
        ({}, chat("go", system=LONG, max_tokens=301), False),
        ({}, chat("go", system="Summarize this. " + "x" * 600), True),
        ({}, chat("go", system="Summarize this. " + LONG), False),
        ({}, chat("a", "b", "c", system="Summarize this."), False),
        ({}, chat("go", system=LONG, output_config=TITLE_SCHEMA, max_tokens=64000), True),
        ({}, chat("Warmup", tools=TOOLS, system=LONG), True),
        ({}, chat("Warmup", "Ready.", "go", tools=TOOLS, system=LONG), False),
        ({}, chat("count", tools=TOOLS), True),
        ({}, codex({"role": "developer", "content": "You are a title generator. " + LONG}), True),
        ({}, codex({"type": "additional_tools", "role": "developer", "tools": TOOLS}), False),
    ],
)
def test_side_requests(headers, body, side):
    history = entries("responses" if "input" in body else "messages", body)
    assert bool(side_reasons(headers, body, history)) == side


async def test_a_first_turn_is_counted_as_a_side_request_and_stored_once_it_goes_on(tmp_path):
    async with serve(tmp_path, mode="write") as running:
        capture = Capture(running.runtime)
        assert await capture.identify(running.owner, "chat", {}, chat("a"), counting=False) is None
        await capture.request(
            await capture.identify(running.owner, "chat", {}, chat(*"abc"), counting=False)
        )
        assert await running.rows("turn", "text") == ["a", "b", "c"]
        counted = (await running.call("status")).side_requests
        assert counted == {"few tools, few messages, short system prompt": 1}


async def test_a_compaction_by_the_provider_repeats_no_prompt(tmp_path):
    asked = [{"role": "user", "content": text} for text in ("Oil the crane.", "Paint it.")]
    reply = {"role": "assistant", "content": "Done."}
    talk = [asked[0], reply, asked[1], reply | {"content": "Painted."}]
    compacted = [*asked, {"type": "compaction", "encrypted_content": "x"}]
    histories = talk, [*talk, {"type": "compaction_trigger"}], [*compacted, asked[0]]
    async with serve(tmp_path, mode="write") as running:
        capture, calls = Capture(running.runtime), []
        for history in histories:
            body, headers = {"input": history, "tools": TOOLS}, {"session-id": "s"}
            calls.append(
                await capture.identify(running.owner, "responses", headers, body, counting=False)
            )
            await capture.request(calls[-1])
        assert [call.aside for call in calls] == [False, True, False]
        assert await running.rows("turn", "text") == [
            entry["content"] for entry in [*talk, asked[0]]
        ]


def test_the_chat_model_may_be_reached_through_the_daemons_own_gateway(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with chat_server("nothing to add") as model:
        daemon = start_daemon(
            port=port,
            MEMORYD_LLM__URL=f"http://127.0.0.1:{port}/v1",
            MEMORYD_LLM__MODEL="small",
            MEMORYD_LLM__WORK_LOGS=True,
            MEMORYD_GATEWAY__OPENAI_URL=model.url,
        )
        daemon.api("turns", {"turns": work_log(3)})
        assert daemon.api("wait", {"timeout": 60})["done"]
        status = daemon.api("status")
        assert model.requests
        assert status["side_requests"] == {"agent summarize": len(model.requests)}
        assert status["counts"]["turns"] == 3
        assert "x-memoryd-token" not in model.requests[0].headers
        assert "agent summarize" in daemon.cli("status").stdout


def test_no_other_chat_server_is_sent_the_token(start_daemon):
    with chat_server("nothing to add") as model:
        daemon = start_daemon(
            MEMORYD_LLM__URL=model.url, MEMORYD_LLM__MODEL="small", MEMORYD_LLM__WORK_LOGS=True
        )
        daemon.api("turns", {"turns": work_log(3)})
        daemon.api("wait", {"timeout": 60})
        assert daemon.token not in str(model.requests[0].headers)
