"""The few things that editing needs to know about each API's messages.

No method changes its argument: the client's body is also being captured.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import groupby
from typing import Any, ClassVar

import orjson

from memoryd.gateway.routes import Api, Json
from memoryd.gateway.wire.requests import is_instruction
from memoryd.text.harness import strip_harness

ChangeResult = Callable[[str, str], str | None]
"""From a call's id and its result's text to the text to send, or None to leave it."""

THINKING = ("thinking", "redacted_thinking")


class Dialect(ABC):
    key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"

    @abstractmethod
    def calls(self, message: Json) -> list[str]: ...

    @abstractmethod
    def results(self, message: Json) -> list[str]:
        """The ids of the calls that it answers."""

    @abstractmethod
    def with_results(self, message: Json, change: ChangeResult) -> Json: ...

    def is_output(self, message: Json) -> bool:
        return message.get("role") == "assistant"

    def is_prompt(self, message: Json) -> bool:
        """The user's own words, which follow tool results if they interrupted a loop."""
        if message.get("role") != "user":
            return False
        return bool(strip_harness(text_of(message.get("content")), "user").strip())

    def may_begin(self, messages: list[Json]) -> list[int]:
        """Where kept history may begin: at the start of a reply, with no call unanswered."""
        places, unanswered = [], set[str]()
        for n, message in enumerate(messages):
            begins = n and self.is_output(message) and not self.is_output(messages[n - 1])
            if begins and not unanswered:
                places.append(n)
            unanswered = (unanswered | set(self.calls(message))) - set(self.results(message))
        return places

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [{"type": self.text_type, "text": text}]}

    def with_text(self, message: Json, text: str) -> Json:
        """A string becomes a block, so the result is the same whichever form a client resends."""
        content = _content(message, self.text_type)
        return message | {"content": [*content, {"type": self.text_type, "text": text}]}

    def has_bound_thinking(self, message: Json) -> bool:
        return False

    def without_thinking(self, message: Json) -> Json:
        return message

    def detached(self, kept: list[Json]) -> list[Json]:
        """The messages that a cut keeps, with nothing that refers to those before them."""
        return kept

    def arranged(self, opening: list[Json]) -> list[Json]:
        """What a cut puts before the first reply, in an order that the API accepts."""
        return opening


class Messages(Dialect):
    def arranged(self, opening: list[Json]) -> list[Json]:
        """A system message stands between a user's turn and the reply, so several become one."""
        runs = groupby(filter(is_instruction, opening), lasts_one_turn)
        return [*(m for m in opening if not is_instruction(m)), *(_joined(*r) for _, r in runs)]

    def calls(self, message: Json) -> list[str]:
        return [block["id"] for block in _blocks(message, "tool_use")]

    def results(self, message: Json) -> list[str]:
        return [block["tool_use_id"] for block in _blocks(message, "tool_result")]

    def with_results(self, message: Json, change: ChangeResult) -> Json:
        if not self.results(message):
            return message
        return message | {
            "content": [
                _changed(block, "tool_use_id", "content", change)
                if block.get("type") == "tool_result"
                else block
                for block in message["content"]
            ]
        }

    def has_bound_thinking(self, message: Json) -> bool:
        return bool(_blocks(message, *THINKING))

    def without_thinking(self, message: Json) -> Json:
        if not self.has_bound_thinking(message):
            return message
        rest = [block for block in message["content"] if block.get("type") not in THINKING]
        return message | {"content": rest or [{"type": "text", "text": "(no reply)"}]}

    def narrate(self, message: Json) -> str:
        """The message as plain text."""
        content = message.get("content")
        parts = [text_of(content)]
        parts += [
            f"[called {block['name']}] {orjson.dumps(block.get('input')).decode()}"
            for block in _blocks(message, "tool_use")
        ]
        parts += [f"[result] {text_of(b.get('content'))}" for b in _blocks(message, "tool_result")]
        return f"{message.get('role')}: " + "\n".join(filter(None, parts))


class Chat(Dialect):
    def calls(self, message: Json) -> list[str]:
        return [call["id"] for call in message.get("tool_calls") or []]

    def results(self, message: Json) -> list[str]:
        return [message["tool_call_id"]] if message.get("role") == "tool" else []

    def with_results(self, message: Json, change: ChangeResult) -> Json:
        return (
            _changed(message, "tool_call_id", "content", change)
            if self.results(message)
            else message
        )


class Responses(Dialect):
    key = "input"
    text_type = "input_text"

    def is_output(self, message: Json) -> bool:
        kind = str(message.get("type"))
        return message.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")

    def calls(self, message: Json) -> list[str]:
        is_call = str(message.get("type")).endswith("_call") and "call_id" in message
        return [message["call_id"]] if is_call else []

    def results(self, message: Json) -> list[str]:
        is_result = str(message.get("type")).endswith("_output") and "call_id" in message
        return [message["call_id"]] if is_result else []

    def with_results(self, message: Json, change: ChangeResult) -> Json:
        takes_text = message.get("type") in ("function_call_output", "custom_tool_call_output")
        return _changed(message, "call_id", "output", change) if takes_text else message

    def detached(self, kept: list[Json]) -> list[Json]:
        """A call's id ties it to its response's reasoning, which may have been cut."""
        first = next((n for n, m in enumerate(kept) if m.get("type") == "reasoning"), len(kept))
        return [
            {key: value for key, value in item.items() if key != "id"}
            if n < first and item.get("type") in ("function_call", "custom_tool_call")
            else item
            for n, item in enumerate(kept)
        ]


DIALECTS: dict[Api, Dialect] = {"messages": Messages(), "chat": Chat(), "responses": Responses()}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content if isinstance(content, str) else ""


def lasts_one_turn(instruction: Json) -> bool:
    return instruction.get("clear_at") == "next_user_message"


def _joined(first: Json, *others: Json) -> Json:
    if not others:
        return first
    messages = (first, *others)
    joined = first | {"content": [block for m in messages for block in _content(m, "text")]}
    if config := {k: v for m in messages for k, v in (m.get("output_config") or {}).items()}:
        joined["output_config"] = config
    return joined


def _content(message: Json, text_type: str) -> list[Json]:
    content = message.get("content") or []
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content


def _blocks(message: Json, *types: str) -> list[Json]:
    content = message.get("content")
    return [b for b in content if b.get("type") in types] if isinstance(content, list) else []


def _changed(result: Json, id_key: str, text_key: str, change: ChangeResult) -> Json:
    text = change(result[id_key], text_of(result.get(text_key)))
    return result if text is None else result | {text_key: text}
