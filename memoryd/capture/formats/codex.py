"""Codex CLI: JSON lines of Responses items, bare in the old generation and enveloped in the new."""

import re

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import (
    Json,
    blocks,
    element,
    is_failure,
    mapping,
    only_elements,
    prose,
    string,
)
from memoryd.capture.records import parse

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_HARNESS_ELEMENTS = re.compile(r"[a-z_]+_(?:context|instructions|notification)|turn_aborted|skill")
_IMAGE_MARK = re.compile(r"</?image(?: [^<>]*)?>")
_IDE_REQUEST = "## My request for Codex:"
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
# A call that never ran has no exit code, only the harness's own words.
_REFUSAL = re.compile(r"failed |execution error|aborted|[\w ]{1,30} (?:rejected|failed)\b")


class CodexReader(Reader):
    agent = "codex"
    usual_folder = ("CODEX_HOME", ".codex", "sessions")
    _has_header = False
    _remote: str | None = None

    @staticmethod
    def claims(record: Json) -> bool:
        enveloped = record.get("type") in _ENVELOPES and "payload" in record
        return enveloped or "record_type" in record or _is_old_header(record)

    def feed(self, record: Json, position: int) -> Turns:
        kind, payload = record.get("type"), mapping(record.get("payload"))
        self.set_time(record.get("timestamp"))
        if kind == "session_meta" or _is_old_header(record):
            self._header(payload or record)
        elif kind == "turn_context":
            self.locate(string(payload.get("cwd")), self._remote)
        elif kind == "compacted":
            yield from self.summary(str(position), string(payload.get("message")))
        elif kind != "event_msg":  # Events repeat the items.
            yield from self._item(str(position), payload or record)

    def _header(self, header: Json) -> None:
        if self._has_header:  # A fork repeats the header of the session that it came from.
            return
        self._has_header = True
        spawn = mapping(mapping(mapping(header.get("source")).get("subagent")).get("thread_spawn"))
        session = string(header.get("id")) or self.session
        self.set_session(session, string(spawn.get("parent_thread_id")))
        self._remote = string(mapping(header.get("git")).get("repository_url")) or None
        self.locate(string(header.get("cwd")), self._remote)

    def _item(self, source_id: str, item: Json) -> Turns:
        kind, call_id = string(item.get("type")), string(item.get("call_id"))
        if kind.endswith("_call"):
            tool = string(item.get("name")) or kind.removesuffix("_call")
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            yield from self.call(source_id, call_id, tool, self._unwrap(arguments) or arguments)
        elif kind.endswith("_call_output"):
            text, failed = self._output(item.get("output"))
            yield from self.result(source_id, call_id, text, failed=failed)
        elif item.get("role") == "assistant":
            yield from self.reply(source_id, prose(item.get("content")))
        elif item.get("role") == "user":
            texts = (self._request(string(b.get("text"))) for b in blocks(item.get("content")))
            yield from self.prompt(source_id, "\n".join(filter(None, texts)))

    def _unwrap(self, value: object) -> Json:
        """An object, which may be written as JSON inside a string."""
        is_json = isinstance(value, str) and value.startswith("{")
        return mapping(parse(string(value), self.limits) if is_json else value)

    def _output(self, output: object) -> tuple[str, bool]:
        wrapper = self._unwrap(output)
        if "output" in wrapper and "metadata" in wrapper:
            exit_code = mapping(wrapper["metadata"]).get("exit_code")
            return prose(wrapper["output"]), is_failure(exit_code)
        text = prose(output) or prose(wrapper.get("content"))
        if stated := _EXIT_CODE.search(text[:300]):
            return text, stated[1] != "0"
        return text, bool(_REFUSAL.match(text))

    def _request(self, text: str) -> str:
        """The user's own words in a block, if it has any."""
        if only_elements(text, _HARNESS_ELEMENTS):
            # The old generation names its folder nowhere else.
            plain = text.partition("Current working directory:")[2].partition("\n")[0].strip()
            self.locate(element(text, "cwd") or plain, self._remote)
            return ""
        if text.startswith("# Context from my IDE setup") and _IDE_REQUEST in text:
            return text.partition(_IDE_REQUEST)[2].strip()
        injected = text.startswith("# AGENTS.md instructions") or _IMAGE_MARK.fullmatch(text)
        return "" if injected else text


def _is_old_header(record: Json) -> bool:
    has_details = "instructions" in record or "git" in record
    return has_details and "id" in record and "timestamp" in record and "type" not in record
