"""Pi: JSON lines under a session header, with record ids since its second version."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PureWindowsPath

from memoryd.agents import PI
from memoryd.capture.formats.reader import Reader, Turns, block_id, session_in_name
from memoryd.capture.formats.rewinds import Tree
from memoryd.capture.formats.values import Json, blocks, is_failure, mapping, moment, prose, string
from memoryd.capture.records import read_records
from memoryd.schemas.settings import Limits

_STOPPED = ("Command aborted", "Operation aborted", "Skipped due to queued user message.")


class PiReader(Reader):
    agent = PI.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._source: str | None = None
        self._started: datetime | None = None
        self._tree = Tree()

    @staticmethod
    def claims(record: Json) -> bool:
        kind = record.get("type")
        return (kind == "session" and "id" in record) or (kind == "message" and "message" in record)

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        moved = env.get("PI_CODING_AGENT_SESSION_DIR")
        moved = moved or string(_first_record(usual.parent / "settings.json").get("sessionDir"))
        if moved.startswith("~/") and (home := env.get("HOME")):
            moved = home + moved[1:]
        # A relative folder is another one in each project.
        return [Path(moved), usual] if Path(moved).is_absolute() else [usual]

    def feed(self, record: Json, position: int) -> Turns:
        kind, message = record.get("type"), mapping(record.get("message"))
        self.set_time(record.get("timestamp"), message.get("timestamp"))
        record_id = string(record.get("id")) or str(position)
        self.portable_id = record_id != str(position)
        self.copied_from = self._source if self._is_copied(record, message) else None
        turns = []
        if kind == "session":
            self._header(record)
        elif kind in ("compaction", "branch_summary"):
            turns = list(self.summary(record_id, string(record.get("summary"))))
        elif kind == "message":
            turns = list(self._message(record_id, message))
        yield from self.withdraw(self._tree.add(record_id, string(record.get("parentId")), turns))
        yield from turns
        if kind == "session_info":
            yield from self.named(string(record.get("name")))

    def _header(self, header: Json) -> None:
        self.session = string(header.get("id")) or self.session
        self.locate(string(header.get("cwd")))
        # A branch opens with a copy of its parent's history.
        if source := string(header.get("branchedFrom") or header.get("parentSession")):
            name = PureWindowsPath(source).name
            named = string(_first_record(self.path.parent / name).get("id"))
            self._source, self._started = named or session_in_name(name) or None, self.at

    def _is_copied(self, record: Json, message: Json) -> bool:
        if self._started is None:
            return False
        times = filter(None, map(moment, (record.get("timestamp"), message.get("timestamp"))))
        return any(at.timestamp() < self._started.timestamp() for at in times)

    def _message(self, record_id: str, message: Json) -> Turns:
        content = message.get("content")
        match message.get("role"):
            case "user":
                yield from self.prompt(record_id, prose(content))
            case "assistant":
                for index, block in enumerate(blocks(content)):
                    yield from self._block(block_id(record_id, index), block)
            case "toolResult" if message.get("isError") and prose(content).endswith(_STOPPED):
                yield from self.declined(
                    record_id, string(message.get("toolCallId")), prose(content)
                )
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
                stopped = message.get("cancelled") is True
                yield from self.result(
                    block_id(record_id, 1), record_id, output, failed=failed, declined=stopped
                )

    def _block(self, source_id: str, block: Json) -> Turns:
        if block.get("type") == "text":
            yield from self.reply(source_id, string(block.get("text")))
        elif block.get("type") == "toolCall":
            call_id, tool = string(block.get("id")), string(block.get("name"))
            yield from self.call(source_id, call_id, tool, block.get("arguments"))


def _first_record(file: Path) -> Json:
    with suppress(OSError, ValueError):
        if file.is_file():
            return next((mapping(record.value) for record in read_records(file, Limits())), {})
    return {}
