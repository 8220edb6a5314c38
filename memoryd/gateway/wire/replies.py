"""A whole reply, streamed or not, as the entries that the next request will carry."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from memoryd.capture.formats.values import mapping, mappings, prose, string
from memoryd.gateway.routes import Api, Json

_LINE_END = re.compile(r"\r\n|\r|\n")


class Usage(NamedTuple):
    input_tokens: int
    """The whole prompt, with its cached part."""
    cached_tokens: int | None
    """None if the provider does not say."""


class Reply(NamedTuple):
    id: str
    entries: list[Json]
    """Empty if the stream broke off, since the client will ask again."""
    usage: Usage | None


def read_reply(api: Api, body: bytes, content_type: str) -> Reply:
    text = body.decode("utf-8-sig", "replace")
    # Some servers leave a stream's type out.
    if "event-stream" in content_type.lower() or not text.lstrip().startswith("{"):
        assemble = {"messages": _message, "chat": _completion, "responses": _response}[api]
        whole = assemble(read_events(text))
    else:
        whole = _object(text)
    if api == "messages":
        entries = [{"role": "assistant", "content": whole.get("content")}]
    elif api == "chat":
        first = mappings(whole.get("choices"))[:1]
        entries = [mapping(choice.get("message")) | {"role": "assistant"} for choice in first]
    else:
        entries = mappings(whole.get("output"))
    return Reply(string(whole.get("id")), entries, _usage(mapping(whole.get("usage"))))


def _object(text: str) -> Json:
    try:
        return mapping(json.loads(text))
    except ValueError:
        return {}


def read_events(stream: str) -> Iterator[Json]:
    data: list[str] = []
    for line in [*_LINE_END.split(stream), ""]:
        if line.startswith("data:"):
            data.append(line.removeprefix("data:").strip())
        elif data and not line:
            yield {"done": True} if data == ["[DONE]"] else _object("\n".join(data))
            data = []


def _message(events: Iterator[Json]) -> Json:
    usage: Json = {}
    started: dict[object, Json] = {}
    pieces: dict[object, list[str]] = defaultdict(list)
    finished = False
    for event in events:
        index, delta = event.get("index"), mapping(event.get("delta"))
        counts = mapping(mapping(event.get("message")).get("usage") or event.get("usage"))
        usage |= {name: count for name, count in counts.items() if count is not None}
        if event.get("type") == "content_block_start":
            started[index] = mapping(event.get("content_block"))
        elif event.get("type") == "content_block_delta":
            pieces[index].append(string(delta.get("text") or delta.get("partial_json")))
        finished = finished or event.get("type") == "message_stop" or bool(delta.get("stop_reason"))
    for index, block in started.items():
        joined = "".join(pieces[index])
        if block.get("type") == "text":
            block["text"] = string(block.get("text")) + joined
        elif joined:
            block["input"] = _object(joined)
    return {"content": list(started.values()) if finished else [], "usage": usage}


def _completion(events: Iterator[Json]) -> Json:
    usage: Json = {}
    text: list[str] = []
    calls: dict[object, Json] = {}
    arguments: dict[object, list[str]] = defaultdict(list)
    finished = False
    for event in events:
        if event.get("error"):
            return {}
        usage = mapping(event.get("usage")) or usage
        finished = finished or "done" in event
        for choice in mappings(event.get("choices")):
            if choice.get("index"):
                continue
            finished = finished or bool(choice.get("finish_reason"))
            delta = mapping(choice.get("delta"))
            text.append(prose(delta.get("content")))
            for part in mappings(delta.get("tool_calls")):
                index = part.get("index", part.get("id") or next(reversed(calls), None))
                function = mapping(part.get("function") or part.get("custom"))
                call = calls.setdefault(index, {})
                call["id"] = call.get("id") or part.get("id")
                call["name"] = call.get("name") or function.get("name")
                arguments[index].append(string(function.get("arguments") or function.get("input")))
    tool_calls = [
        {"id": call["id"], "function": {"name": call["name"], "arguments": "".join(arguments[i])}}
        for i, call in calls.items()
    ]
    message = {"content": "".join(text), "tool_calls": tool_calls}
    return {"choices": [{"message": message}] if finished else [], "usage": usage}


def _response(events: Iterator[Json]) -> Json:
    items = []
    for event in events:
        if event.get("type") == "response.output_item.done":
            items.append(event.get("item"))
        elif event.get("type") in ("response.completed", "response.incomplete"):
            response = mapping(event.get("response"))
            return response | {"output": items or response.get("output")}
    return {}


def _usage(usage: Json) -> Usage | None:
    total = _count(usage.get("prompt_tokens", usage.get("input_tokens")))
    if total is None:
        return None
    details = mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    if details or "prompt_tokens" in usage:
        return Usage(total, _count(details.get("cached_tokens")))
    # Anthropic counts what the cache read and wrote apart from the rest.
    read = _count(usage.get("cache_read_input_tokens"))
    written = _count(usage.get("cache_creation_input_tokens"))
    return Usage(total + (read or 0) + (written or 0), read)


def _count(value: object) -> int | None:
    return value if isinstance(value, int) else None
