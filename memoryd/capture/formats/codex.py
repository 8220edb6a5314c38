"""Codex CLI: JSON lines of Responses items, bare in the old generation and enveloped in the new."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from memoryd.agents import CODEX
from memoryd.capture.formats.codex_scripts import Step, step_of
from memoryd.capture.formats.reader import Reader, Sent, Turns, block_id, sent
from memoryd.capture.formats.values import (
    Json,
    blocks,
    element,
    integer,
    is_failure,
    joined,
    mapping,
    mappings,
    only_elements,
    prose,
    string,
)
from memoryd.capture.records import parse
from memoryd.schemas.records import Author
from memoryd.schemas.settings import Limits

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_HARNESS_ELEMENTS = re.compile(r"[a-z_]+_(?:context|instructions|notification)|turn_aborted|skill")
_HOOK_PROMPT = re.compile("hook_prompt")
_IMAGE_MARK = re.compile(r"</?image(?: [^<>]*)?>")
_IDE_REQUEST = "## My request for Codex:"
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
# A call that never ran has no exit code, only the harness's own words.
_REFUSAL = re.compile(r"failed |execution error|aborted|[\w ]{1,30} (?:rejected|failed)\b")
_DECLINED = re.compile(r"(?:[\w ]{1,30} rejected|(?:Wall time: .*\n)?aborted) by user|aborted$")
# A fork writes its parent's history all at once, and stamps it with the time of writing.
_COPY_PAUSE_SECONDS = 1


class _Script(NamedTuple):
    """A call in code mode, where the model writes JavaScript that runs the tools."""

    position: str
    at: datetime | None
    code: object


class CodexReader(Reader):
    agent = CODEX.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._thread = ""
        self._remote: str | None = None
        self._approves = False
        self._sender: Author = "person"
        self._own_from = 0
        self._copied_until: float | None = None
        self._ids: Counter[str] = Counter()
        self._exchanges: list[list[Sent]] = []
        self._questions: dict[str, list[Json]] = {}
        self._scripts: dict[str, _Script] = {}
        self._last_script: _Script | None = None
        self._steps: list[Step] = []
        self._direct_calls: set[str] = set()

    @staticmethod
    def claims(record: Json) -> bool:
        enveloped = record.get("type") in _ENVELOPES and "payload" in record
        return enveloped or "record_type" in record or _is_old_header(record)

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        return [usual, usual.parent / "archived_sessions"]

    def feed(self, record: Json, position: int) -> Turns:
        kind, payload = record.get("type"), mapping(record.get("payload"))
        self.set_time(record.get("timestamp"))
        if kind == "session_meta" or _is_old_header(record):
            self._header(payload or record)
            return
        self._notice_end_of_copy(payload)
        ordinal = integer(record.get("ordinal", position - 1))
        inherited = ordinal is not None and ordinal < self._own_from
        if inherited or (self.parent and self.copied_from):  # A subagent's parent has its own file.
            self.leaves_out = True
            return
        if kind == "turn_context":
            self.locate(string(payload.get("cwd")), self._remote)
        elif kind == "compacted":
            yield from self.summary(str(position), string(payload.get("message")))
        elif kind == "event_msg":
            yield from self._event(payload)
        else:
            yield from self._item(str(position), payload or record)

    def _header(self, header: Json) -> None:
        thread = string(header.get("id")) or self.session
        git = mapping(header.get("git"))
        if self._thread:  # A fork repeats the header of the session that it came from.
            if thread == self._thread:
                self.set_branch(string(git.get("branch")))
            elif not (self.copied_from or self._own_from or self._ids):
                self._begin_copy(thread)
            return
        self._thread = thread
        subagent = mapping(mapping(header.get("source")).get("subagent"))
        spawned_by = string(mapping(subagent.get("thread_spawn")).get("parent_thread_id"))
        self.set_session(thread, spawned_by)
        # Review and approval threads keep their own id as their name, which stores know them by.
        self.parent = self.parent or string(header.get("parent_thread_id")) or None
        self._approves = subagent.get("other") == "guardian"
        self._sender = _sender(header.get("source"))
        self._remote = string(git.get("repository_url")) or None
        self.set_branch(string(git.get("branch")))
        self.locate(string(header.get("cwd")), self._remote)
        if (start := integer(header.get("subagent_history_start_ordinal"))) is not None:
            self._own_from = start
        elif not (header.get("history_base") or self.parent):  # With a base, nothing is copied.
            self._begin_copy(string(header.get("forked_from_id")))

    def _begin_copy(self, source: str) -> None:
        if source.strip() and self.at:
            self.copied_from, self._copied_until = source, self.at.timestamp()

    def _notice_end_of_copy(self, payload: Json) -> None:
        if self._copied_until is None or self.at is None:
            return
        paused = self.at.timestamp() > self._copied_until + _COPY_PAUSE_SECONDS
        if paused or _is_later_id(string(payload.get("turn_id")), self._thread):
            self.copied_from = self._copied_until = None
        else:
            self._copied_until = max(self._copied_until, self.at.timestamp())

    def _event(self, event: Json) -> Turns:
        """Most events repeat the items."""
        item, count = mapping(event.get("item")), integer(event.get("num_turns"))
        if event.get("type") == "thread_rolled_back" and count:
            for _ in range(min(count, len(self._exchanges))):
                yield from self.withdraw(self._exchanges.pop())
        elif event.get("type") == "item_completed" and self._last_script:
            if string(item.get("id")) in self._direct_calls or not (step := step_of(item)):
                return
            self._steps.append(step)
            if not self._scripts:  # It outlived its script.
                script = self._last_script
                yield from self._run_steps(string(item.get("id")), script, script)

    def _item(self, position: str, item: Json) -> Turns:
        kind, call_id = string(item.get("type")), string(item.get("call_id"))
        if kind == "custom_tool_call" and item.get("name") == "exec":
            self._last_script = _Script(position, self.at, item.get("input"))
            self._scripts[call_id] = self._last_script
        elif kind.endswith("_call"):
            tool = string(item.get("name")) or kind.removesuffix("_call")
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            unwrapped = self._unwrap(arguments)
            self._direct_calls.add(call_id)
            if CODEX.kind_of(tool) == "ask":
                self._questions[call_id] = mappings(unwrapped.get("questions"))
            yield from self.call(position, call_id, tool, unwrapped or arguments)
        elif kind.endswith("_call_output") and call_id in self._scripts:
            yield from self._end_script(position, call_id, item.get("output"))
        elif kind.endswith("_call_output"):
            yield from self._result(position, call_id, item.get("output"))
        elif kind == "agent_message":
            text = prose(item.get("content"))
            # A payload that is encrypted leaves only its envelope, which says nothing.
            body = text.split("\nPayload:\n", 1)[-1] if text.startswith("Message Type:") else text
            from_parent = string(item.get("recipient")).startswith(f"{item.get('author')}/")
            speaker = "parent agent" if from_parent else "subagent"
            yield from self.reply(position, body, speaker)
        elif item.get("role") == "assistant":
            yield from self.reply(position, prose(item.get("content")))
        elif item.get("role") == "user":
            yield from self._told(position, item)

    def _told(self, position: str, item: Json) -> Turns:
        # Most such items are injected, and an approval thread's quote its parent's history.
        self.leaves_out = any(block.get("text") for block in blocks(item.get("content")))
        if not self._approves:
            text = "\n".join(filter(None, map(self._request, _typed_blocks(item))))
            if text and not only_elements(text, _HOOK_PROMPT):
                self._exchanges.append([])
            yield from self.prompt(position, text, self._sender)

    def _end_script(self, position: str, call_id: str, output: object) -> Turns:
        """What a script ran stands for it. Its own code is kept only if it says more."""
        start, end = self._scripts.pop(call_id), _Script(position, self.at, None)
        self._last_script = end
        explained = any(step.failed or step.declined for step in self._steps)
        if ran := len(self._steps):
            yield from self._run_steps(call_id, start, end)
        if not ran or (self._output(output)[1] and not explained):
            self.at = start.at
            yield from self.call(start.position, block_id(call_id, ran), "exec", start.code)
            self.at = end.at
            yield from self._result(position, block_id(call_id, ran), output)

    def _run_steps(self, script_id: str, start: _Script, end: _Script) -> Turns:
        """Each step takes the script's positions and times, by which older stores know it."""
        steps, self._steps = self._steps, []
        for index, step in enumerate(steps):
            call_id = block_id(script_id, index) if script_id else ""
            self.at = start.at
            yield from self.call(start.position, call_id, step.tool, step.arguments)
            self.at = end.at
            yield from self.result(
                end.position, call_id, step.output, failed=step.failed, declined=step.declined
            )

    def _result(self, position: str, call_id: str, output: object) -> Turns:
        text, failed = self._output(output)
        given = mapping(self._unwrap(output).get("answers")) if call_id in self._questions else {}
        answers = [
            (string(question.get("question")), answer)
            for question in self._questions.pop(call_id, [])
            if (answer := joined(mapping(given.get(string(question.get("id")))).get("answers")))
        ]
        if answers:
            return self.answered(position, call_id, answers)
        if _DECLINED.match(text):
            return self.declined(position, call_id, text)
        return self.result(position, call_id, text, failed=failed)

    def _turn(self, source_id: str, text: str, **fields: Any) -> Turns:
        """Items have no ids. Positions repeat in a thread's next file, so times stand in.

        The length tells apart turns of one time. So a change to the text that this reader takes
        from an item changes its id, and must pass the old one as `former_id`.
        """
        if not text.strip():
            return
        role = "user" if fields.get("author") == "script" else fields["role"]
        mark = f"{self.at.timestamp() if self.at else 0:.3f}-{role}-{len(text)}"
        own_id = block_id(mark, self._ids[mark])
        self._ids[mark] += 1
        for turn in super()._turn(own_id, text, **{"former_id": source_id, **fields}):
            if self._exchanges:
                self._exchanges[-1].append(sent(turn))
            yield turn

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


def _sender(source: object) -> Author:
    """Who writes the prompts of a thread that was started from `source`."""
    if "subagent" in mapping(source):
        return "agent"
    return "script" if source in ("exec", "mcp") else "person"


def _typed_blocks(message: Json) -> list[str]:
    """A user message's texts, without those that Codex marks as its own."""
    texts = [string(block.get("text")) for block in blocks(message.get("content"))]
    details = mapping(message.get("internal_chat_message_metadata_passthrough"))
    kinds = details.get("content_item_kinds")
    if not isinstance(kinds, list) or len(kinds) != len(texts):
        return texts
    marked = zip(texts, kinds, strict=True)
    return [text for text, kind in marked if kind in ("user.text", "unknown")]


def _is_later_id(one: str, other: str) -> bool:
    """Version 7 UUIDs sort by the time at which they were made."""
    return one[14:15] == other[14:15] == "7" and one > other


def _is_old_header(record: Json) -> bool:
    has_details = "instructions" in record or "git" in record
    return has_details and "id" in record and "timestamp" in record and "type" not in record
