"""One reply as the stream of events that each model API would send."""

import json
from typing import NamedTuple
from uuid import uuid4


class Call(NamedTuple):
    """A reply that calls a tool. Any other reply is a string."""

    name: str
    arguments: dict | str
    """A string for a tool that takes free text."""
    namespace: str | None = None


def _id(prefix):
    return f"{prefix}_{uuid4().hex}"


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def messages(reply, model):
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": _id("toolu"), "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        stop = "tool_use"
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        stop = "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    yield _event("message_start", message=message | {"content": [], "usage": usage})
    yield _event("content_block_start", index=0, content_block=block)
    yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": stop}, usage=usage)
    yield _event("message_stop")


def responses(reply, model):
    if isinstance(reply, Call):
        call, field, delta = "function_call", "arguments", json.dumps(reply.arguments)
        if isinstance(reply.arguments, str):
            call, field, delta = "custom_tool_call", "input", reply.arguments
        item = {"type": call, "id": _id("fc"), "call_id": _id("call"), "name": reply.name}
        item |= {field: ""} | ({"namespace": reply.namespace} if reply.namespace else {})
        kind, done = f"{call}_{field}", item | {field: delta}
    else:
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": []}
        kind, delta = "output_text", reply
        done = item | {"content": [{"type": "output_text", "text": reply, "annotations": []}]}
    done["status"] = "completed"
    response = {"id": _id("resp"), "object": "response", "created_at": 0, "model": model}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    yield _event("response.created", response=response)
    yield _event("response.output_item.added", output_index=0, item=item)
    yield _event(f"response.{kind}.delta", delta=delta, **place)
    yield _event("response.output_item.done", output_index=0, item=done)
    response |= {"status": "completed", "output": [done], "usage": usage}
    yield _event("response.completed", response=response)


def chat_completions(reply, model):
    if isinstance(reply, Call):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    else:
        delta, stop = {"content": reply}, "stop"
    chunk = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": model}
    for part, reason in (({"role": "assistant"} | delta, None), ({}, stop)):
        choice = {"index": 0, "delta": part, "finish_reason": reason}
        yield f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n"
    yield "data: [DONE]\n\n"


def gemini_reply(reply):
    part = {"text": reply}
    if isinstance(reply, Call):
        part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
    return json.dumps({"candidates": [candidate], "usageMetadata": usage})


def generate_content(reply, _model):
    yield f"data: {gemini_reply(reply)}\n\n"


STREAMS = {
    "/v1/messages": messages,
    "/v1/responses": responses,
    "/v1/chat/completions": chat_completions,
    "streamGenerateContent": generate_content,
}
