"""Gemini CLI: a chat document, or its header and its messages as JSON lines."""

import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from memoryd.agents import GEMINI
from memoryd.capture.formats.reader import Reader, Sent, Turns, sent
from memoryd.capture.formats.side_files import whole_output
from memoryd.capture.formats.values import (
    LONGEST_PATH,
    Json,
    call_text,
    joined,
    mapping,
    mappings,
    path_and_parents,
    prose,
    string,
)
from memoryd.capture.projects import identify
from memoryd.capture.records import parse
from memoryd.schemas.requests import ProjectIdentity
from memoryd.schemas.settings import Limits

_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_SIDE_FILE = re.compile(r"For full output see: (.+)")
_OPENING, _CLOSING = "<untrusted_context>\n", "\n</untrusted_context>"
# A compression writes its summary, a reply to that, and the messages that it keeps, all at once.
_SUMMARY_END = "</state_snapshot>"
_SUMMARY_REPLY = "Got it. Thanks for the additional context!"
_REWRITING_SECONDS = 2


class GeminiReader(Reader):
    agent = GEMINI.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._sent: dict[str, set[Sent]] = {}
        self._is_subagent = False
        self._first_ids: dict[int, str] = {}
        self._compressed_at: datetime | None = None
        self._last_shown = self._last_opening = ""
        chats = next((up for up in path.parents[:2] if up.name == "chats"), path.parent)
        self._project_folder = chats.parent

    @staticmethod
    def claims(record: Json) -> bool:
        return "sessionId" in record and ("projectHash" in record or "messages" in record)

    def feed(self, record: Json, position: int) -> Turns:
        if not self.claims(record):
            yield from self._change(record, position)
            return
        messages = mappings(record.get("messages"))
        self.session = string(record.get("sessionId")) or self.session
        self.set_time(record.get("startTime"))
        self._is_subagent = record.get("kind") == "subagent"
        if self._is_subagent and self.path.parent.parent.name == "chats":
            self.parent = self.path.parent.name  # Its name stays its id, which stores know it by.
        if digest := string(record.get("projectHash")):
            self.project = self.project or self._identify(digest, messages)
            self.locate(self._folder_of(digest, messages))
        yield from self._messages(messages, position)

    def _change(self, record: Json, position: int) -> Turns:
        """A line after the header: a message, a snapshot of all of them, or a rewind."""
        if "$set" in record:
            yield from self._messages(mappings(mapping(record["$set"]).get("messages")), position)
        elif (target := string(record.get("$rewindTo"))) in self._sent:
            while target in self._sent:
                yield from self.withdraw(self._sent.popitem()[1])
        else:
            yield from self._noted(record, str(position))

    def _messages(self, messages: list[Json], position: int) -> Turns:
        for index, message in enumerate(messages):
            yield from self._noted(message, f"{position}.{index}")

    def _noted(self, message: Json, position: str) -> Turns:
        """A message's turns that are new. It is written again each time that it grows."""
        message_id = string(message.get("id")) or position
        self.portable_id = message_id != position
        earlier = self._sent.setdefault(message_id, set())
        known = {turn.source_id for turn in earlier}
        self.set_time(message.get("timestamp"))
        if self._is_rewritten(message, message_id):
            self.leaves_out = True
            # Earlier releases stored it again.
            yield from self.withdraw([Sent(message_id, None, self.at)])
            return
        for turn in self._message(message, message_id):
            if turn.source_id not in known:
                earlier.add(sent(turn))
                yield turn

    def _is_rewritten(self, message: Json, message_id: str) -> bool:
        """Whether a compression wrote it: it gives new ids to the messages that it keeps."""
        text = prose(message.get("content")).strip()
        if not text or self._sent[message_id]:
            return False
        if message.get("type") == "user" and text.endswith(_SUMMARY_END):
            self._compressed_at = self.at
        key = hash((string(message.get("type")), *text.split()))
        is_repeat = self._first_ids.setdefault(key, message_id) != message_id
        if not (self.at and self._compressed_at) or message.get("toolCalls"):
            return False
        elapsed = self.at.timestamp() - self._compressed_at.timestamp()
        return 0 <= elapsed < _REWRITING_SECONDS and (is_repeat or text == _SUMMARY_REPLY)

    def _identify(self, digest: str, messages: list[Json]) -> ProjectIdentity:
        alias = f"path:gemini/{digest}"
        if folder := self._folder_of(digest, messages):
            found = identify(folder)
            return ProjectIdentity(name=found.name, keys=(*found.keys, alias))
        return ProjectIdentity(name=f"gemini-{digest[:8]}", keys=(alias,))

    def _folder_of(self, digest: str, messages: list[Json]) -> str:
        """A chat records only the SHA-256 of its folder, so try the folders that it mentions."""
        for folder in self._folders(messages):
            if hashlib.sha256(folder.encode("utf-8", "replace")).hexdigest() == digest:
                return folder
        return ""

    def _folders(self, messages: list[Json]) -> Iterator[str]:
        marker = self._project_folder / ".project_root"
        if marker.is_file():
            yield marker.read_text("utf-8", "replace").strip()
        calls = (call for message in messages for call in mappings(message.get("toolCalls")))
        for call in calls:
            for name, value in mapping(call.get("args")).items():
                if "path" in name:
                    yield from path_and_parents(value)

    def _message(self, message: Json, message_id: str) -> Turns:
        if message.get("type") == "user":
            yield from self._prompt(message, message_id)
        elif message.get("type") == "gemini":
            yield from self.reply(message_id, prose(message.get("content")))
            for index, call in enumerate(mappings(message.get("toolCalls"))):
                yield from self._tool(f"{message_id}:{index}", call)

    def _prompt(self, message: Json, message_id: str) -> Turns:
        """`displayContent` is what the user typed, where `content` has more, such as files.

        When a hook sends the agent back to work, `content` is its reason, under the last prompt's
        `displayContent`.
        """
        content = prose(message.get("content"))
        shown = prose(message.get("displayContent")) or content
        opening = content.partition("\n")[0]
        if not shown or shown.rstrip().endswith(_SUMMARY_END):
            yield from self.prompt(message_id, shown, "harness")
        elif shown == self._last_shown and shown not in content and opening != self._last_opening:
            yield from self.prompt(f"{message_id}:reason", content, "harness")
        else:
            self._last_shown, self._last_opening = shown, opening
            yield from self.prompt(message_id, shown, "agent" if self._is_subagent else "person")

    def _tool(self, source_id: str, call: Json) -> Turns:
        call_id, tool = string(call.get("id")), string(call.get("name"))
        self.set_time(call.get("timestamp"))
        yield from self.call(source_id, call_id, tool, call.get("args"))
        if results := mappings(call.get("result")):
            text = "\n".join(filter(None, map(_result_text, results)))
            yield from self._result(f"{source_id}:result", call, text)

    def _result(self, source_id: str, call: Json, text: str) -> Turns:
        call_id, tool = string(call.get("id")), call.get("name")
        if call.get("status") == "cancelled":
            return self.declined(source_id, call_id, text)
        if GEMINI.kind_of(tool) == "ask":
            given = mapping(mapping(parse(text, self.limits)).get("answers"))
            questions = enumerate(mappings(mapping(call.get("args")).get("questions")))
            answers = [(string(q.get("question")), joined(given.get(str(n)))) for n, q in questions]
            if answers := [pair for pair in answers if pair[1]]:
                return self.answered(source_id, call_id, answers)
        failed = call.get("status") == "error" or (
            GEMINI.kind_of(tool) == "shell" and bool(_FAILED_COMMAND.search(text))
        )
        if preview := _SIDE_FILE.search(text[:LONGEST_PATH]):
            folder = self._project_folder / "tool-outputs" / f"session-{Path(self.session).name}"
            text = whole_output(preview[1].strip(), folder, self.limits) or text
        if text.startswith(_OPENING) and text.endswith(_CLOSING):
            text = text[len(_OPENING) : -len(_CLOSING)]
        return self.result(source_id, call_id, text, failed=failed)


def _result_text(part: Json) -> str:
    response = mapping(mapping(part.get("functionResponse")).get("response"))
    plain = response.get("output") or response.get("error") or part.get("text")
    return string(plain) or call_text(response)
