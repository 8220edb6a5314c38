"""A real daemon between real clients and a scripted provider."""

import gzip
import json
import socket
import threading
import uuid
from contextlib import closing, contextmanager
from http.client import HTTPConnection, IncompleteRead
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import pytest
import yaml

from tests.support import Daemon
from tests.support.service import files_holding
from tests.support.upstream import CHAT, COUNT, MESSAGES, RESPONSES, Raw, Reply, upstream_server
from tests.support.waiting import wait_until

KEY = "made-up-provider-key-4471"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALL = ("call_1", "read", {"path": "café.py"})
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def provider():
    with upstream_server() as server:
        yield server


@pytest.fixture
def upstream(provider):
    provider.reset()
    provider.strict = False
    return provider


@pytest.fixture(scope="module")
def gateway(provider, tmp_path_factory):
    with Daemon(
        tmp_path_factory.mktemp("gateway"),
        MEMORYD_GATEWAY__ANTHROPIC_URL=provider.url,
        MEMORYD_GATEWAY__OPENAI_URL=provider.url + "/",
        MEMORYD_LIMITS__REQUEST_BYTES=1_000_000,
        MEMORYD_LOG__LEVEL="debug",
    ) as daemon:
        yield daemon


def ours(gateway):
    return {
        "x-memoryd-token": gateway.token,
        "x-memoryd-project": "shop",
        "x-memoryd-agent": "coder",
        "x-session-id": uuid.uuid4().hex,
    }


@contextmanager
def opened(gateway, path, body, method="POST", **headers):
    headers = ours(gateway) | JSON | {"x-api-key": KEY} | headers
    with closing(HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        with connection.getresponse() as response:
            yield response


def fetch(*args, **headers):
    with opened(*args, **headers) as response:
        return response.status, response.headers, response.read()


def ask(text, **fields):
    messages = [{"role": "user", "content": text}]
    return json.dumps({"model": "m", "max_tokens": 4000, "messages": messages} | fields).encode()


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode()


def answer(text):
    message = {"id": "msg_1", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
    return [
        event("message_start", message=message),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}),
        event("content_block_stop", index=0),
        event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 1}),
        event("message_stop"),
    ]


def stored(gateway, text):
    rows, request = [], {"kind": "turn"}
    while request and request["kind"] == "turn":
        page = gateway.api("export", request)
        rows, request = rows + page["rows"], page["next"]
    return [row["role"] for row in rows if text in row["text"]]


def sdk(kind, gateway, path=""):
    return kind(
        base_url=gateway.url + path,
        api_key=KEY,
        default_headers=ours(gateway),
        max_retries=0,
        http_client=httpx2.Client(trust_env=False),
    )


def talk_messages(gateway, prompt, streaming):
    tools = [{"name": "read", "input_schema": SCHEMA}]
    messages = [{"role": "user", "content": prompt}]
    with sdk(anthropic.Anthropic, gateway) as client:

        def step():
            request = {"model": "m", "max_tokens": 4000, "tools": tools, "messages": messages}
            if not streaming:
                return client.messages.create(**request)
            with client.messages.stream(**request) as stream:
                return stream.get_final_message()

        first = step()
        call = first.content[-1]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "x = 1"}
        messages += [
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": [result]},
        ]
        return (call.id, call.name, call.input), step().content[0].text


def talk_chat(gateway, prompt, streaming):
    tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
    messages = [{"role": "user", "content": prompt}]
    with sdk(openai.OpenAI, gateway, "/v1") as client:

        def step():
            request = {"model": "m", "tools": tools, "messages": messages}
            if not streaming:
                return client.chat.completions.create(**request).choices[0].message
            with client.chat.completions.stream(**request) as stream:
                return stream.get_final_completion().choices[0].message

        (call,) = step().tool_calls
        function = {"name": call.function.name, "arguments": call.function.arguments}
        calls = [{"id": call.id, "type": "function", "function": function}]
        messages += [
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call.id, "content": "x = 1"},
        ]
        return (call.id, function["name"], json.loads(function["arguments"])), step().content


def talk_responses(gateway, prompt, streaming):
    tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
    items = [{"role": "user", "content": prompt}]
    with sdk(openai.OpenAI, gateway, "/v1") as client:

        def step():
            if not streaming:
                return client.responses.create(model="m", tools=tools, input=items)
            with client.responses.stream(model="m", tools=tools, input=items) as stream:
                return stream.get_final_response()

        output = step().output
        call = output[-1]
        items += [*output, {"type": "function_call_output", "call_id": call.call_id, "output": "1"}]
        return (call.call_id, call.name, json.loads(call.arguments)), step().output_text


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("talk", [talk_messages, talk_chat, talk_responses])
def test_the_official_sdks_use_tools_through_it(gateway, upstream, talk, streaming):
    mark = f"{talk.__name__} {streaming}"
    upstream.strict = True
    upstream.reset(Reply(calls=[CALL], thinking="I should look."), f"It sets x, for {mark}.")
    assert talk(gateway, f"What is in it, {mark}?", streaming) == (CALL, f"It sets x, for {mark}.")
    wait_until(lambda: "assistant" in stored(gateway, mark), 10)
    assert stored(gateway, mark) == ["user", "assistant"]


def test_the_sdks_list_models_and_count_tokens(gateway, upstream):
    with sdk(openai.OpenAI, gateway, "/v1") as client:
        assert [model.id for model in client.models.list()] == ["scripted"]
    with sdk(anthropic.Anthropic, gateway) as client:
        messages = [{"role": "user", "content": "foo"}]
        count = client.messages.count_tokens(model="m", messages=messages)
    assert (upstream.requests[-1].route, upstream.requests[-1].tokens) == (
        COUNT,
        count.input_tokens,
    )


def recorded_body(message):
    if "parsed_body" in message:
        return json.dumps(message["parsed_body"]).encode()
    body = message.get("body") or b""
    body = body["string"] if isinstance(body, dict) else body
    return body.encode() if isinstance(body, str) else body


def test_recordings_pass_both_ways_byte_for_byte(gateway, upstream, shared_data):
    passed = 0
    for file in sorted((shared_data / "http").rglob("*.yaml")):
        for exchange in yaml.safe_load(file.read_text())["interactions"]:
            request, response = exchange["request"], exchange["response"]
            url = urlsplit(request.get("uri") or request["url"])
            path = url.path.removeprefix("/api") + (f"?{url.query}" if url.query else "")
            sent, body = recorded_body(request), recorded_body(response)
            status = response.get("code") or response["status"]["code"]
            headers = {name.lower(): values[0] for name, values in response["headers"].items()}
            for name in ("connection", "content-length", "date", "server", "transfer-encoding"):
                headers.pop(name, None)
            upstream.reset(
                Raw([body[i : i + 97] for i in range(0, len(body), 97)], status, headers)
            )
            got_status, got_headers, got = fetch(gateway, path, sent)
            assert (got_status, got) == (status, body), file
            assert {name: got_headers[name] for name in headers} == headers, file
            assert [(r.path, r.data) for r in upstream.requests] == [(path, sent)], file
            passed += 1
    assert passed > 50


def test_each_event_arrives_before_the_next_is_sent_and_thinking_is_untouched(gateway, upstream):
    signature = {"type": "signature_delta", "signature": "c2ln+/=="}
    chunks = [event("ping"), event("content_block_delta", index=0, delta=signature)]
    chunks.append(event("from_the_future", value="é"))
    upstream.reset(Raw(chunks, gate=(gate := threading.Semaphore(0))))
    body = rb"""{ "stream":true, "new":1.10, "messages":[{"role":"user","content":"caf\u00e9"},
        {"role":"assistant","content":[{"signature":"a\/b","type":"thinking","thinking":""},
        {"type":"redacted_thinking","data":"zz"}]}, {"role":"user","content":"Go on"}]}"""
    with opened(gateway, MESSAGES + "?beta=true", body) as response:
        for chunk in chunks:
            assert response.read(len(chunk)) == chunk
            gate.release()
        assert response.read() == b""
    assert upstream.requests[0].data == body


def test_leaving_mid_stream_hangs_up_on_the_provider(gateway, upstream):
    upstream.reset(Raw(answer("Never read."), gate=threading.Semaphore(0)))
    with opened(gateway, MESSAGES, ask("Stop me halfway")) as response:
        response.read(1)
    assert upstream.requests[0].abandoned.wait(10)
    assert wait_until(lambda: stored(gateway, "Stop me halfway"), 10) == ["user"]


def test_a_client_that_leaves_at_the_last_event_has_its_reply_stored(gateway, upstream):
    whole = b"".join(answer("Read to the last event."))
    upstream.reset(Raw([whole, b"\n"], gate=threading.Semaphore(0)))
    with opened(gateway, MESSAGES, ask("Be brief")) as response:
        response.read(len(whole))
    assert wait_until(lambda: stored(gateway, "Read to the last event."), 10) == ["assistant"]


def test_a_reply_that_breaks_off_does_so_for_the_client_too(gateway, upstream):
    chunks = answer("Half a")[:3]
    upstream.reset(Raw(chunks, cut_short=True))
    with pytest.raises(IncompleteRead) as caught:
        fetch(gateway, MESSAGES, ask("Break off"))
    assert caught.value.partial == b"".join(chunks)


def test_a_compressed_reply_stays_compressed_and_is_stored(gateway, upstream):
    packed = gzip.compress(b"".join(answer("This was packed.")))
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
    upstream.reset(Raw([packed[:30], packed[30:]], headers=headers))
    accepted = {"accept-encoding": "br, gzip;q=0.9, zstd"}
    assert fetch(gateway, MESSAGES, ask("Pack it"), **accepted)[2] == packed
    assert upstream.requests[0].headers["accept-encoding"] == "gzip;q=0.9"
    assert wait_until(lambda: stored(gateway, "This was packed."), 10) == ["assistant"]


@pytest.mark.parametrize(
    "body",
    [gzip.compress(ask("Hi"), mtime=0), b"", b"{", b"[1]", b"[" * 5000, b'{"messages": [3]}'],
    ids=["compressed", "empty", "cut", "list", "deep", "odd"],
)
def test_a_body_that_capture_cannot_read_is_relayed(gateway, upstream, body):
    upstream.reset(Raw([b"<h1>No</h1>"], 418, {"retry-after": "7"}))
    status, headers, got = fetch(gateway, MESSAGES, body)
    assert (status, headers["retry-after"], got) == (418, "7", b"<h1>No</h1>")
    assert upstream.requests[0].data == body


def test_only_the_providers_headers_cross_and_no_credential_is_kept(gateway, upstream):
    theirs = {"authorization": f"Bearer {KEY}", "anthropic-beta": "a,b", "x-new": "1"}
    hops = {"connection": "x-hop", "x-hop": "1", "te": "trailers", "x-memoryd-other": "1"}
    back = {"request-id": "r1", "set-cookie": "a=b", "keep-alive": "5", "x-memoryd-x": "1"}
    upstream.reset(Raw(answer("Headers seen."), headers=back))
    for _ in range(2):  # The second would carry a cookie, had it been kept.
        _, headers, _ = fetch(gateway, MESSAGES, ask("Check the headers"), **theirs, **hops)
    seen = upstream.requests[1].headers
    usual = {"host", "accept-encoding", "content-length", "content-type", "x-session-id"}
    assert {k: v for k, v in seen.items() if k not in usual} == theirs | {"x-api-key": KEY}
    assert seen["host"] == upstream.url.removeprefix("http://")
    assert [name for name in back if name in headers] == ["request-id", "set-cookie"]
    assert len(headers.get_all("date")) == 1
    wait_until(lambda: stored(gateway, "Check the headers"), 10)
    assert files_holding(gateway.home.parent, KEY) == []


def test_a_redirect_goes_back_to_the_client(gateway, upstream):
    upstream.reset(Raw([], 307, {"location": f"{upstream.url}/elsewhere"}))
    assert fetch(gateway, CHAT, ask("Hi"))[0] == 307
    assert len(upstream.requests) == 1


def test_a_path_that_it_does_not_know_passes_through(gateway, upstream):
    upstream.reset(Raw([b'{"results": []}']))
    status, _, body = fetch(gateway, "/v1/alpha/search", b'{"query": "tides"}')
    assert (status, body) == (200, b'{"results": []}')
    [request] = upstream.requests
    assert (request.path, request.data) == ("/v1/alpha/search", b'{"query": "tides"}')


@pytest.mark.parametrize("path", ["/v1//files", "/v1/models/../files", "/v1/models/%2e%2e/files"])
def test_paths_that_are_not_plain_are_refused(gateway, upstream, path):
    status, _, body = fetch(gateway, path, None, "GET")
    assert (status, upstream.requests) == (404, [])
    assert "relays only" in json.loads(body)["error"]["message"]


def test_the_token_counts_only_in_its_own_header(gateway, upstream):
    misplaced = {"x-memoryd-token": None, "authorization": f"Bearer {gateway.token}"}
    status, _, body = fetch(gateway, MESSAGES, ask("Hi"), **misplaced)
    error = json.loads(body)
    assert (status, error["type"], error["error"]["type"]) == (401, "error", "authentication_error")
    assert "x-memoryd-token" in error["error"]["message"]
    assert fetch(gateway, "/api/status", None, "GET")[0] == 401
    assert upstream.requests == []


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_past_the_limit_is_refused(gateway, upstream, chunked):
    body = b" " * 1_000_001
    status, _, got = fetch(gateway, RESPONSES, iter([body]) if chunked else body)
    assert (status, json.loads(got)["error"]["code"]) == (413, "limit_exceeded")
    assert upstream.requests == []


def test_each_provider_gets_its_own_requests_and_an_absent_one_is_named(start_daemon, upstream):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateway = start_daemon(
            MEMORYD_GATEWAY__ANTHROPIC_URL=f"{upstream.url}/under",
            MEMORYD_GATEWAY__OPENAI_URL=f"http://127.0.0.1:{closed.getsockname()[1]}",
        )
        assert fetch(gateway, "/v1/models?limit=5", None, "GET")[0] == 200
        with (
            sdk(openai.OpenAI, gateway, "/v1") as client,
            pytest.raises(openai.InternalServerError, match=r"connect to gateway\.openai_url"),
        ):
            client.models.list()
    assert [request.path for request in upstream.requests] == ["/under/v1/models?limit=5"]
    assert "Traceback" not in gateway.output.read_text()


def test_the_daemon_stops_cleanly_in_the_middle_of_a_reply(start_daemon, upstream):
    gateway = start_daemon(MEMORYD_GATEWAY__ANTHROPIC_URL=upstream.url)
    upstream.reset(Raw(answer("Never sent."), gate=threading.Semaphore(0)))
    with opened(gateway, MESSAGES, ask("Take your time")) as response:
        response.read(1)
        assert gateway.stop() == 0
        with pytest.raises(IncompleteRead):
            response.read()
    assert "Traceback" not in gateway.output.read_text()
