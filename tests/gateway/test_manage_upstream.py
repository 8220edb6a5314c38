"""The strict upstream refuses each thing that manage mode is trusted to avoid."""

import pytest

from tests.support.conversation import BREAKPOINT, Conversation
from tests.support.upstream import CHAT, COUNT, MESSAGES, RESPONSES, Reply, upstream_server

BOUND = "bound to a different conversation"


@pytest.fixture
def upstream():
    with upstream_server(strict=True, window=5000) as server:
        yield server


def tool_loop(upstream, route):
    upstream.reset(*(Reply("", [(f"call_{n}", "read", {})], f"Step {n}.") for n in range(4)))
    talk = Conversation(upstream, route).say("Read the files.")
    for n in range(3):
        talk.send()
        talk.give((f"call_{n}", f"File {n}"))
    return talk


def refusal(response):
    assert response.status == 400
    return response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("route", "removed", "words"),
    [
        (MESSAGES, slice(-1, None), "without `tool_result` blocks"),
        (MESSAGES, slice(-2, -1), "unexpected `tool_use_id`"),
        (MESSAGES, slice(1, 3), BOUND),
        (CHAT, slice(-1, None), "must be followed by tool messages"),
        (CHAT, slice(-2, -1), "must be a response to"),
        (RESPONSES, slice(-1, None), "No tool output found"),
        (RESPONSES, slice(-3, -1), "No tool call found"),
        (RESPONSES, slice(-3, -2), "without its required 'reasoning' item"),
        (RESPONSES, slice(-2, None), "without its required following item"),
    ],
)
def test_a_history_with_a_part_missing_is_refused(upstream, route, removed, words):
    talk = tool_loop(upstream, route)
    assert talk.post().status == 200
    del talk.history[removed]
    assert words in refusal(talk.post())


@pytest.mark.parametrize(
    ("route", "words"),
    [(MESSAGES, "too long"), (CHAT, "maximum context length"), (RESPONSES, "context window")],
)
def test_a_prompt_past_the_window_is_refused(upstream, route, words):
    assert words in refusal(Conversation(upstream, route).say("word " * 4000).post())


def test_a_fifth_breakpoint_is_refused(upstream):
    talk = tool_loop(upstream, MESSAGES)
    assert "A maximum of 4 blocks" in refusal(talk.post(talk.body() | BREAKPOINT))


@pytest.mark.parametrize("route", [MESSAGES, COUNT])
@pytest.mark.parametrize("change", [{"system": "Be brief."}, {"tools": []}])
def test_thinking_is_bound_to_the_system_prompt_and_tools(upstream, route, change):
    talk = tool_loop(upstream, MESSAGES)
    assert BOUND in refusal(talk.post(talk.body() | change, route))


def test_thinking_is_an_unbroken_run_that_reaches_a_running_tool_loop(upstream):
    def without_thinking(index, *, running):
        talk = tool_loop(upstream, MESSAGES)
        del talk.history[index]["content"][0]
        return (talk if running else talk.say("Stop there.")).post()

    assert without_thinking(1, running=False).status == 200
    assert without_thinking(5, running=False).status == 200
    assert BOUND in refusal(without_thinking(3, running=False))
    for index in (1, 5):
        assert "must start with a thinking block" in refusal(without_thinking(index, running=True))


def test_edited_thinking_is_refused(upstream):
    talk = tool_loop(upstream, MESSAGES)
    talk.history[5]["content"][0]["thinking"] = "Something else."
    assert "Invalid `signature`" in refusal(talk.post())


def test_only_an_unchanged_prefix_is_read_from_the_cache(upstream):
    talk = tool_loop(upstream, CHAT)
    talk.post()
    talk.history[0]["content"] = "Read them again."
    talk.post()
    before, extended, edited = upstream.requests[-3:]
    assert (extended.extends(before), extended.cached) == (True, before.tokens)
    assert (edited.extends(extended), edited.cached) == (False, 0)
