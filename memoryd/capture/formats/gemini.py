"""Gemini CLI: a chat document, or its header and its messages as JSON lines."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath, PureWindowsPath

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import Json, call_text, mapping, mappings, prose, string
from memoryd.capture.projects import identify
from memoryd.schemas.requests import ProjectIdentity

_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_LONGEST_PATH = 1024


class GeminiReader(Reader):
    agent = "gemini"
    usual_folder = ("GEMINI_CLI_HOME", "", ".gemini/tmp")

    @staticmethod
    def claims(record: Json) -> bool:
        return "sessionId" in record and ("projectHash" in record or "messages" in record)

    def feed(self, record: Json, position: int) -> Turns:
        if not self.claims(record):
            yield from self._message(record, str(position))
            return
        messages = mappings(record.get("messages"))
        self.session = string(record.get("sessionId")) or self.session
        self.set_time(record.get("startTime"))
        if self.project is None and (digest := string(record.get("projectHash"))):
            self.project = self._identify(digest, messages)
        for index, message in enumerate(messages):
            yield from self._message(message, f"{position}.{index}")

    def _identify(self, digest: str, messages: list[Json]) -> ProjectIdentity:
        """A chat records only the SHA-256 of its folder, so try the folders that it mentions."""
        alias = f"path:gemini/{digest}"
        for folder in self._folders(messages):
            if hashlib.sha256(folder.encode("utf-8", "replace")).hexdigest() == digest:
                found = identify(folder)
                return ProjectIdentity(name=found.name, keys=(*found.keys, alias))
        return ProjectIdentity(name=f"gemini-{digest[:8]}", keys=(alias,))

    def _folders(self, messages: list[Json]) -> Iterator[str]:
        marker = self.path.parent.parent / ".project_root"
        if marker.is_file():
            yield marker.read_text("utf-8", "replace").strip()
        calls = (call for message in messages for call in mappings(message.get("toolCalls")))
        for call in calls:
            for name, value in mapping(call.get("args")).items():
                if "path" in name and len(text := string(value)) < _LONGEST_PATH:
                    path = PureWindowsPath(text) if "\\" in text else PurePosixPath(text)
                    yield from map(str, (path, *path.parents))

    def _message(self, message: Json, position: str) -> Turns:
        message_id = string(message.get("id")) or position
        self.set_time(message.get("timestamp"))
        if message.get("type") == "user":
            # What the user typed, where `content` also has the files that it named.
            typed = message.get("displayContent") or message.get("content")
            yield from self.prompt(message_id, prose(typed))
        elif message.get("type") == "gemini":
            yield from self.reply(message_id, prose(message.get("content")))
            for index, call in enumerate(mappings(message.get("toolCalls"))):
                yield from self._tool(f"{message_id}:{index}", call)

    def _tool(self, source_id: str, call: Json) -> Turns:
        call_id, tool = string(call.get("id")), string(call.get("name"))
        self.set_time(call.get("timestamp"))
        yield from self.call(source_id, call_id, tool, call.get("args"))
        if results := mappings(call.get("result")):
            text = "\n".join(filter(None, map(_result_text, results)))
            failed = call.get("status") in ("error", "cancelled") or (
                tool == "run_shell_command" and bool(_FAILED_COMMAND.search(text))
            )
            yield from self.result(f"{source_id}:result", call_id, text, failed=failed)


def _result_text(part: Json) -> str:
    response = mapping(mapping(part.get("functionResponse")).get("response"))
    plain = response.get("output") or response.get("error") or part.get("text")
    return string(plain) or call_text(response)
