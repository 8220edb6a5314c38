"""Pi: JSON lines under a session header, with record ids since its second version."""

import os
from datetime import datetime
from pathlib import PureWindowsPath

from memoryd.capture.formats.reader import Reader, Turns, block_id
from memoryd.capture.formats.values import Json, blocks, is_failure, mapping, moment, prose, string


class PiReader(Reader):
    agent = "pi"
    usual_folder = ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions")
    _copied_before: datetime | None = None

    @staticmethod
    def claims(record: Json) -> bool:
        kind = record.get("type")
        return (kind == "session" and "id" in record) or (kind == "message" and "message" in record)

    def feed(self, record: Json, position: int) -> Turns:
        kind, message = record.get("type"), mapping(record.get("message"))
        self.set_time(record.get("timestamp"), message.get("timestamp"))
        record_id = string(record.get("id")) or str(position)
        if kind == "session":
            self._header(record)
        elif self._is_copied(record, message):
            return
        elif kind in ("compaction", "branch_summary"):
            yield from self.summary(record_id, string(record.get("summary")))
        elif kind == "message":
            yield from self._message(record_id, message)

    def _header(self, header: Json) -> None:
        self.session = string(header.get("id")) or self.session
        self.locate(string(header.get("cwd")))
        # A branch opens with a copy of its parent's history. That is left to the parent's own
        # file, unless the file is gone and the copy is all there is.
        if source := string(header.get("branchedFrom") or header.get("parentSession")):
            beside = self.path.parent / PureWindowsPath(source).name
            if any(map(os.path.isfile, (source, str(beside)))):
                self._copied_before = self.at

    def _is_copied(self, record: Json, message: Json) -> bool:
        if self._copied_before is None:
            return False
        times = filter(None, map(moment, (record.get("timestamp"), message.get("timestamp"))))
        return any(at.timestamp() < self._copied_before.timestamp() for at in times)

    def _message(self, record_id: str, message: Json) -> Turns:
        content = message.get("content")
        match message.get("role"):
            case "user":
                yield from self.prompt(record_id, prose(content))
            case "assistant":
                for index, block in enumerate(blocks(content)):
                    yield from self._block(block_id(record_id, index), block)
            case "toolResult":
                yield from self.result(
                    record_id,
                    string(message.get("toolCallId")),
                    prose(content),
                    failed=bool(message.get("isError")),
                    tool=string(message.get("toolName")),
                )
            case "bashExecution":
                output, failed = string(message.get("output")), is_failure(message.get("exitCode"))
                yield from self.call(record_id, record_id, "bash", message.get("command"))
                yield from self.result(block_id(record_id, 1), record_id, output, failed=failed)

    def _block(self, source_id: str, block: Json) -> Turns:
        if block.get("type") == "text":
            yield from self.reply(source_id, string(block.get("text")))
        elif block.get("type") == "toolCall":
            call_id, tool = string(block.get("id")), string(block.get("name"))
            yield from self.call(source_id, call_id, tool, block.get("arguments"))
