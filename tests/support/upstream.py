"""A scripted model provider on a loopback port: Messages, Chat Completions and Responses.

In strict mode it refuses what the providers refuse, in their words. A token is four characters of
compact JSON.
"""

import hashlib
import json
import select
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
COUNT = "/v1/messages/count_tokens"
THINKING = ("thinking", "redacted_thinking")


@dataclass
class Reply:
    """What the model says, in the shape of whichever API was asked."""

    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments as a dict)
    thinking: str | None = None
    cache: bool = True  # False reports a miss, whatever was sent.


@dataclass
class Raw:
    """Bytes, sent chunk by chunk. Each chunk after the first waits for a release of `gate`."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})
    gate: threading.Semaphore | None = None
    cut_short: bool = False  # Hang up without ending the body.


@dataclass
class Request:
    method: str
    path: str  # With its query.
    headers: dict  # Names in lower case.
    data: bytes
    body: object  # None unless `data` is JSON.
    prefixes: list = field(default_factory=list)  # A digest of the prompt up to each message.
    tokens: int = 0
    cached: int = 0
    rejection: str | None = None
    usage: dict | None = None
    sent: bytes = b""
    abandoned: threading.Event = field(default_factory=threading.Event)  # The caller hung up.

    @property
    def route(self):
        return self.path.partition("?")[0]

    @property
    def messages(self):
        found = self.body.get("input" if self.route == RESPONSES else "messages", [])
        return [{"role": "user", "content": found}] if isinstance(found, str) else found

    def extends(self, earlier):
        """Whether it begins with all of `earlier`'s tools, system and messages."""
        return self.prefixes[: len(earlier.prefixes)] == earlier.prefixes


class Upstream(ThreadingHTTPServer):
    """Gives the script's answers in order, then the last for ever.

    Each is a text, a `Reply`, a `Raw`, or a function from the `Request` to one of those. A rejected
    request uses none up, and a count or a list of models only a `Raw`.
    """

    def __init__(self, script, strict, window):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.strict, self.window = strict, window
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.reset(*script)

    def reset(self, *script):
        """Forget everything, and take a new script."""
        self.script = list(script) or ["Done."]
        self.requests = []
        self._cache = set()
        self._led_to = {}  # A reasoning item's id: the id of the item after it.
        self._thought_about = set()  # Tool calls that came with thinking.
        self._followed_thought = set()  # Those that came later in a loop that had some.

    @property
    def rejections(self):
        return [request.rejection for request in self.requests if request.rejection]

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            prompt = request.route in (MESSAGES, COUNT, CHAT, RESPONSES)
            prompt = prompt and isinstance(request.body, dict)
            if prompt:
                self._measure(request)
                request.rejection = next(self._faults(request), None) if self.strict else None
            if request.rejection:
                return error(request.route, request.rejection)
            if not isinstance(self.script[0], Raw):
                if request.route == COUNT:
                    return as_json({"input_tokens": request.tokens})
                if request.method == "GET":
                    return as_json({"object": "list", "data": [{"id": "scripted"}]})
            step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(request) if callable(step) else step
        if isinstance(step, Raw):
            return step
        if not prompt:
            return error(request.route, "Not found", 404)
        return self._render(request, Reply(step) if isinstance(step, str) else step)

    def _measure(self, request):
        head = [request.body.get(key) for key in ("tools", "system", "instructions")]
        parts = [_compact(_plain(part)) for part in (head, *request.messages)]
        request.prefixes = _digests(parts)
        sizes = list(accumulate(len(part) // 4 for part in parts))
        request.tokens = sizes[-1]
        hits = (n for n, key in zip(sizes, request.prefixes, strict=True) if key in self._cache)
        request.cached = max(hits, default=0)

    def _faults(self, request):
        if request.route == CHAT:
            yield from _chat_faults(request.messages)
        elif request.route == RESPONSES:
            if not request.body.get("previous_response_id"):
                yield from _item_faults(request.messages, self._led_to)
        else:
            yield from _message_faults(request)
            yield from _system_faults(request.messages)
            yield from _thinking_faults(request)
            yield from _loop_faults(request, self._thought_about, self._followed_thought)
        if request.tokens > self.window and request.route != COUNT:
            yield too_long(request.route, request.tokens, self.window)

    def _render(self, request, reply):
        request.cached *= reply.cache
        self._cache.add(request.prefixes[-1])
        name = f"{len(self.requests)}{request.prefixes[-1][:8]}"
        render = {MESSAGES: _message, CHAT: _completion, RESPONSES: _response}[request.route]
        whole, events = render(request, reply, name)
        request.usage = whole["usage"]
        answered = _of_type(request.messages[-1], "tool_result") if request.messages else []
        if {b["tool_use_id"] for b in answered} & (self._thought_about | self._followed_thought):
            self._followed_thought.update(call[0] for call in reply.calls)
        if reply.thinking is not None:
            self._thought_about.update(call[0] for call in reply.calls)
            if len(output := whole.get("output", [])) > 1:
                self._led_to[output[0]["id"]] = output[1]["id"]
        return Raw(list(map(_event, events))) if request.body.get("stream") else as_json(whole)


@contextmanager
def upstream_server(*script, strict=False, window=200_000):
    with Upstream(script, strict, window) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


def as_json(value, status=200):
    return Raw([json.dumps(value).encode()], status, {"content-type": "application/json"})


def error(route, message, status=400):
    detail = {"type": "invalid_request_error", "message": message}
    if route.startswith(MESSAGES):
        return as_json({"type": "error", "error": detail}, status)
    code = "context_length_exceeded" if "context" in message else None
    return as_json({"error": detail | {"param": None, "code": code}}, status)


def too_long(route, tokens, window):
    return {
        MESSAGES: f"prompt is too long: {tokens} tokens > {window} maximum",
        CHAT: f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {tokens} tokens. Please reduce the length of the messages.",
        RESPONSES: "Your input exceeds the context window of this model. "
        "Please adjust your input and try again.",
    }[route]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self._read()
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, data, body)
        try:
            self._send(request, self.server.answer(request))
        except ConnectionError:
            request.abandoned.set()

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

    def _read(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def _send(self, request, raw):
        self.send_response(raw.status)
        for name, value in raw.headers.items():
            self.send_header(name, value)
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        for index, chunk in enumerate(raw.chunks):
            while index and raw.gate and not raw.gate.acquire(timeout=0.01):
                # The request has been read, so only a hang-up makes the socket readable.
                if self.server.closing.is_set() or select.select([self.connection], [], [], 0)[0]:
                    raise ConnectionError
            request.sent += chunk
            if chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not raw.cut_short:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


# What counts as the same prompt


def _compact(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _plain(value):
    """Without cache breakpoints, and with a message's bare text as a block."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = value | {"content": _blocks(value)}
    return {key: _plain(each) for key, each in value.items() if key != "cache_control"}


def _digest(text):
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def _digests(parts):
    return list(accumulate(parts, lambda before, part: _digest(before + part), initial=""))[1:]


def _blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of_type(message, *types):
    return [block for block in _blocks(message) if block.get("type") in types]


def _bindings(request):
    """For each place in the messages, a digest of all before it. Thinking may be left out."""
    parts = [[request.body.get("tools"), request.body.get("system")]]
    parts += (
        [message["role"], [block for block in _blocks(message) if block["type"] not in THINKING]]
        for message in request.messages
    )
    return _digests(_compact(_plain(part)) for part in parts)


def _sign(request, thinking):
    """Three digests: of the prefix, of the thinking before this, and of the text."""
    earlier = [block for message in request.messages for block in _of_type(message, "thinking")]
    previous = _digest(earlier[-1].get("signature", "")) if earlier else "first"
    return f"{_bindings(request)[-1]}.{previous}.{_digest(thinking)}"


# What strict mode refuses


def _message_faults(request):
    body, messages = request.body, request.messages
    if not messages:
        yield "messages: at least one message is required"
    elif messages[0]["role"] != "user":
        yield 'messages: first message must use the "user" role'
    asked = []
    for index, message in enumerate([*messages, {}]):
        blocks = _blocks(message)
        if message and not blocks and not message.get("output_config"):
            yield f"messages.{index}: all messages must have non-empty content"
        if any(not block["text"].strip() for block in _of_type(message, "text")):
            yield "messages: text content blocks must contain non-whitespace text"
        for result in _of_type(message, "tool_result"):
            if result["tool_use_id"] not in asked:
                yield (
                    f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{result['tool_use_id']}. Each `tool_result` block must have a corresponding "
                    "`tool_use` block in the previous message."
                )
        if missing := set(asked) - {block.get("tool_use_id") for block in blocks[: len(asked)]}:
            yield (
                f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(sorted(missing))}. Each `tool_use` block must have "
                "a corresponding `tool_result` block in the next message."
            )
        asked = [block["id"] for block in _of_type(message, "tool_use")]
    if (found := _breakpoints(body)) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {found}."


def _system_faults(messages):
    roles = [None, *(message["role"] for message in messages), "assistant"]
    for index, (before, role, after) in enumerate(zip(roles, roles[1:], roles[2:], strict=False)):
        if role == "system" and (before, after) != ("user", "assistant"):
            yield f"messages.{index}: role 'system' must follow a user turn and precede a reply"


def _breakpoints(value):
    if isinstance(value, dict):
        return bool(value.get("cache_control")) + _breakpoints(list(value.values()))
    return sum(map(_breakpoints, value)) if isinstance(value, list) else 0


def _thinking_faults(request):
    messages, setting = request.messages, request.body.get("thinking") or {}
    enabled = setting.get("type", "disabled") != "disabled"
    beta = "thinking-binding-controls" in request.headers.get("anthropic-beta", "")
    if "block_binding" in setting and not (enabled and beta):
        yield "thinking.block_binding: Extra inputs are not permitted"
    lenient = setting.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    bindings, before = _bindings(request), None
    for index, message in enumerate(messages):
        for block in _of_type(message, "thinking"):
            invalid = f"messages.{index}.content.0: Invalid `signature` in `thinking` block"
            parts = block.get("signature", "").split(".")
            if len(parts) != 3 or parts[2] != _digest(block["thinking"]):
                yield invalid
            elif not lenient and (parts[0] != bindings[index] or before not in (None, parts[1])):
                yield f"{invalid}. The block is bound to a different conversation."
            before = _digest(block.get("signature", ""))


def _loop_faults(request, thought_about, followed_thought):
    """A running tool loop needs the thinking that opened it, and that of its last step."""
    messages, loop = request.messages, []
    enabled = (request.body.get("thinking") or {}).get("type", "disabled") != "disabled"
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            loop.append(index)
        elif message["role"] == "user" and not _of_type(message, "tool_result"):
            loop = []
    for index in loop[:1] + loop[-1:] if enabled else []:
        calls = {block["id"] for block in _of_type(messages[index], "tool_use")}
        needed = thought_about | followed_thought if index == loop[0] else thought_about
        if calls & needed and _blocks(messages[index])[0]["type"] not in THINKING:
            yield (
                f"messages.{index}.content.0.type: Expected `thinking` or `redacted_thinking`, but "
                "found `tool_use`. When `thinking` is enabled, a final `assistant` message must "
                "start with a thinking block."
            )


def _chat_faults(messages):
    waiting = set()
    for message in [*messages, {}]:
        if message.get("role") == "tool":
            if message["tool_call_id"] not in waiting:
                yield (
                    "Invalid parameter: messages with role 'tool' must be a response to a "
                    "preceeding message with 'tool_calls'."
                )
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield (
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'. The following tool_call_ids did not have "
                f"response messages: {', '.join(sorted(waiting))}"
            )
        waiting = {call["id"] for call in message.get("tool_calls") or []}


def _item_faults(items, led_to):
    came_from = {after: before for before, after in led_to.items()}
    ids = [None, *(item.get("id") for item in items), None]
    waiting = set()
    for before, item, after in zip(ids, items, ids[2:], strict=False):
        kind, name = item.get("type", "message"), item.get("id")
        if name in led_to and after != led_to[name]:
            yield (
                f"Item '{name}' of type 'reasoning' was provided without its required "
                "following item."
            )
        if name in came_from and before != came_from[name]:
            yield (
                f"Item '{name}' of type '{kind}' was provided without its required 'reasoning' "
                f"item: '{came_from[name]}'."
            )
        if kind in ("function_call", "custom_tool_call"):
            waiting.add(item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            if item["call_id"] not in waiting:
                yield f"No tool call found for function call output with call_id {item['call_id']}."
            waiting.discard(item["call_id"])
    for call in sorted(waiting):
        yield f"No tool output found for function call {call}."


# Replies: each function gives the whole, and the same as events


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _written(reply):
    return len(_compact([reply.text, reply.calls, reply.thinking])) // 4


def _message(request, reply, name):
    parts = []  # A block, what it lacks when it starts, and the deltas that fill it.
    if reply.thinking is not None:
        signature = _sign(request, reply.thinking)
        block = {"type": "thinking", "thinking": reply.thinking, "signature": signature}
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(reply.thinking)]
        deltas.append({"type": "signature_delta", "signature": signature})
        parts.append((block, {"thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": half} for half in _halves(reply.text)]
        parts.append(({"type": "text", "text": reply.text}, {"text": ""}, deltas))
    for call, tool, arguments in reply.calls:
        block = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        halves = _halves(json.dumps(arguments))
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        parts.append((block, {"input": {}}, deltas))
    usage = {
        "input_tokens": 1,
        "cache_creation_input_tokens": max(request.tokens - request.cached - 1, 0),
        "cache_read_input_tokens": request.cached,
        "output_tokens": _written(reply),
    }
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    whole = {"id": f"msg_{name}", "type": "message", "role": "assistant", "usage": usage, **stop}
    whole |= {"model": request.body.get("model"), "content": [part[0] for part in parts]}
    events = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
    for index, (block, empty, deltas) in enumerate(parts):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events.append({"type": "message_delta", "delta": stop, "usage": usage})
    return whole, [*events, {"type": "message_stop"}]


def _completion(request, reply, name):
    message = {"role": "assistant", "content": reply.text or None}
    deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(reply.text) if half)]
    for index, (call_id, tool, arguments) in enumerate(reply.calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
        first, second = _halves(function["arguments"])
        pieces = [call | {"function": function | {"arguments": first}}]
        pieces.append({"function": {"arguments": second}})
        deltas += [{"tool_calls": [piece | {"index": index}]} for piece in pieces]
    usage = {
        "prompt_tokens": request.tokens,
        "prompt_tokens_details": {"cached_tokens": request.cached},
        "completion_tokens": _written(reply),
        "total_tokens": request.tokens + _written(reply),
    }
    end = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
    head = {"id": f"chatcmpl-{name}", "created": 1, "model": request.body.get("model")}
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}]}
    head |= {"object": "chat.completion.chunk"}
    choices = [end | {"delta": delta, "finish_reason": None} for delta in deltas]
    events = [head | {"choices": [choice]} for choice in [*choices, end | {"delta": {}}]]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    return whole | {"usage": usage}, [*events, "[DONE]"]


def _response(request, reply, name):
    output = []
    if reply.thinking is not None:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        item = {"type": "reasoning", "id": f"rs_{name}", "summary": summary}
        output.append(item | {"encrypted_content": _digest(reply.thinking)})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant"}
        output.append(item | {"status": "completed", "content": content})
    for call, tool, arguments in reply.calls:
        item = {"type": "function_call", "id": f"fc_{call}", "call_id": call, "name": tool}
        output.append(item | {"status": "completed", "arguments": json.dumps(arguments)})
    usage = {
        "input_tokens": request.tokens,
        "input_tokens_details": {"cached_tokens": request.cached},
        "output_tokens": _written(reply),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": request.tokens + _written(reply),
    }
    head = {"id": f"resp_{name}", "object": "response", "model": request.body.get("model")}
    head |= {"created_at": 1, "status": "in_progress", "output": []}
    whole = head | {"status": "completed", "output": output, "usage": usage}
    events = [{"type": "response.created", "response": head}]
    for index, item in enumerate(output):
        events += [event | {"output_index": index} for event in _item_events(item)]
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": index} for index, event in enumerate(events)]


def _item_events(item):
    empty = {"content": [], "arguments": "", "summary": [], "encrypted_content": None}
    started = {key: empty.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "item": started}
    place = {"item_id": item["id"]}
    for part in item.get("content", []):
        place |= {"content_index": 0}
        yield place | {"type": "response.content_part.added", "part": part | {"text": ""}}
        for half in _halves(part["text"]):
            yield place | {"type": "response.output_text.delta", "delta": half, "logprobs": []}
        yield place | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
        yield place | {"type": "response.content_part.done", "part": part}
    if "arguments" in item:
        for half in _halves(item["arguments"]):
            yield place | {"type": "response.function_call_arguments.delta", "delta": half}
    yield {"type": "response.output_item.done", "item": item}
