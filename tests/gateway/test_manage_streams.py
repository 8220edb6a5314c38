"""Refusals that come as an event of a stream whose status is 200."""

import gzip
import json
import re
import threading

import anthropic
import httpx2
import openai
import pytest

from tests.support.conversation import Conversation
from tests.support.upstream import CHAT, MESSAGES, RESPONSES, Raw, Reply, error, too_long
from tests.support.waiting import wait_until

ANSWER = "The crane is fine."
LONG = {"code": "context_length_exceeded", "message": too_long(RESPONSES, 9, 8)}
# A response repeats its instructions, whose words must not be taken for the error's.
HEAD = {"id": "resp_refused", "output": [], "instructions": "Mind the context window."}
MESSAGE = {"id": "msg_refused", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
FIRST = {
    RESPONSES: {"type": "response.created", "response": HEAD},
    MESSAGES: {"type": "message_start", "message": MESSAGE},
    CHAT: {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]},
}


def failed(detail):
    return {"type": "response.failed", "response": HEAD | {"status": "failed", "error": detail}}


REFUSALS = [
    (RESPONSES, failed(LONG)),
    (RESPONSES, {"type": "error", **LONG}),
    (RESPONSES, {"type": "error", "error": LONG}),
    (MESSAGES, {"type": "error", "error": {"message": too_long(MESSAGES, 9, 8)}}),
    (CHAT, {"error": {"message": too_long(CHAT, 9, 8)}}),
]


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def begin(managed, route, *script):
    """A conversation with something to cut, whose next request gets `script`."""
    managed.upstream.reset(Reply("Done.", thinking="That is simple."))
    talk = Conversation(managed, route)
    for n in range(3):
        talk.say(f"Look at crane {n}. {'ebb' * 500}").send()
    managed.upstream.reset(*script, ANSWER)
    talk.fields["stream"] = True
    return talk.say("And the next?")


def late(route, refusal):
    return Raw([event(FIRST[route]), event(refusal)], gate=threading.Semaphore(0))


def read_slowly(talk, first):
    """The provider goes on only once the client has its first event."""
    name = "x-claude-code-session-id" if talk.route == MESSAGES else "session_id"
    headers, body = {name: talk.session, "x-memoryd-project": talk.project}, b""
    options = {"json": talk.body(), "headers": headers, "timeout": 60, "trust_env": False}
    with httpx2.stream("POST", talk.server.url + talk.route, **options) as response:
        for chunk in response.iter_bytes():
            body += chunk
            first.gate.release()
    return body


@pytest.mark.parametrize(("route", "refusal"), REFUSALS)
def test_the_client_sees_nothing_of_a_stream_that_is_refused_at_once(managed, route, refusal):
    talk = begin(managed, route, Raw([event(FIRST[route]) + b": wait\n\n" + event(refusal)]))
    response = talk.post()
    refused, retried = managed.upstream.requests
    assert (response.status, response.body) == (200, retried.sent)
    assert not retried.extends(refused)
    assert retried.rejection is None


@pytest.mark.parametrize("form", ["gzip", "crlf", "untyped", "bytewise"])
def test_a_refusal_is_found_however_it_is_sent(managed, form):
    data = event(FIRST[RESPONSES]) + event(failed(LONG))
    first = {
        "gzip": Raw([gzip.compress(data)], headers={"content-encoding": "gzip"}),
        "crlf": Raw([data.replace(b"\n", b"\r\n")]),
        "untyped": Raw([data], headers={}),
        "bytewise": Raw([bytes([byte]) for byte in data]),
    }[form]
    body = begin(managed, RESPONSES, first).post().body
    assert b"response.completed" in body
    assert b"response.failed" not in body


@pytest.mark.parametrize(("route", "refusal"), REFUSALS)
def test_a_stream_that_is_refused_late_is_continued_by_the_retry(managed, route, refusal):
    talk = begin(managed, route, first := late(route, refusal))
    body, retried = read_slowly(talk, first), managed.upstream.requests[1]
    rest = retried.sent if route == CHAT else retried.sent.partition(b"\n\n")[2]
    assert body == event(FIRST[route]) + re.sub(rb"resp_\w+", b"resp_refused", rest)

    def answers():
        turns = managed.run(managed.memory.rows("turn"))
        return [t for t in turns if (t["session"], t["text"]) == (talk.session, ANSWER)]

    assert len(wait_until(answers)) == 1


@pytest.mark.parametrize("store", [True, False])
def test_openais_client_reads_a_continued_stream(managed, store):
    talk = begin(managed, RESPONSES, first := late(RESPONSES, failed(LONG)))
    if store:  # Its first event is held back, so the client cannot be what the provider waits for.
        threading.Timer(1, first.gate.release).start()
    with (
        openai.OpenAI(base_url=f"{managed.url}/v1", api_key="dummy", max_retries=0) as client,
        client.responses.stream(model="scripted", input=talk.history, store=store) as stream,
    ):
        ids = []
        for each in stream:
            first.gate.release()
            ids += [each.response.id] if each.type == "response.created" else []
        final = stream.get_final_response()
    assert final.output_text == ANSWER
    assert ids == [final.id]
    assert (final.id == "resp_refused") != store


def test_anthropics_client_reads_a_continued_stream(managed):
    talk = begin(managed, MESSAGES, first := late(*REFUSALS[3]))
    body = {key: value for key, value in talk.body().items() if key != "stream"}
    with (
        anthropic.Anthropic(base_url=managed.url, api_key="dummy", max_retries=0) as client,
        client.messages.stream(**body) as stream,
    ):
        for _ in stream:
            first.gate.release()
        assert stream.get_final_text() == ANSWER


@pytest.mark.parametrize(
    "events",
    [
        [failed({"code": "server_error", "message": "Try again."})],
        [failed({"code": "rate_limit_exceeded", "message": "Request too large for this minute."})],
        [{"type": "response.output_text.delta", "delta": "The"}, failed(LONG)],
        [],
    ],
)
def test_other_failures_and_those_after_output_pass_unchanged(managed, events):
    chunks = [*map(event, [FIRST[RESPONSES], *events]), b"data: unfinished"]
    response = begin(managed, RESPONSES, Raw(chunks)).post()
    assert (response.body, len(managed.upstream.requests)) == (b"".join(chunks), 1)


@pytest.mark.parametrize("second", [Raw([event(failed(LONG))]), error(RESPONSES, "Down", 500)])
def test_a_retry_that_fails_too_leaves_the_client_one_error(managed, second):
    talk = begin(managed, RESPONSES, first := late(RESPONSES, failed(LONG)), second)
    assert read_slowly(talk, first) == b"".join(first.chunks)
    assert len(managed.upstream.requests) == 2


def test_a_stream_that_breaks_in_its_preamble_breaks_for_the_client(managed):
    first = Raw([event(FIRST[RESPONSES])], gate=threading.Semaphore(0), cut_short=True)
    with pytest.raises(httpx2.RemoteProtocolError):
        read_slowly(begin(managed, RESPONSES, first), first)


def test_leaving_during_the_preamble_hangs_up_on_the_provider(managed):
    talk = begin(managed, RESPONSES, late(RESPONSES, failed(LONG)))
    with httpx2.stream(
        "POST", managed.url + RESPONSES, json=talk.body(), timeout=60, trust_env=False
    ):
        pass
    assert managed.upstream.requests[0].abandoned.wait(60)
