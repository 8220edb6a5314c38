"""OpenCode: a session as `opencode export` writes it, `{info, messages: [{info, parts}]}`."""

from pathlib import Path

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import Json, is_failure, mapping, mappings, string
from memoryd.schemas.settings import Limits


class OpenCodeReader(Reader):
    agent = "opencode"
    usual_folder = ("XDG_DATA_HOME", ".local/share", "opencode")

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._chosen_project = project

    @staticmethod
    def claims(record: Json) -> bool:
        return "info" in record and "messages" in record

    def feed(self, record: Json, position: int) -> Turns:
        session = mapping(record.get("info"))
        self.set_session(
            string(session.get("id")) or self.path.stem, string(session.get("parentID"))
        )
        self.project = self._chosen_project  # One database holds the sessions of every project.
        self.locate(string(session.get("directory")))
        for number, message in enumerate(mappings(record.get("messages"))):
            info = mapping(message.get("info"))
            message_id = string(info.get("id")) or str(number)
            self.locate(string(mapping(info.get("path")).get("cwd")))
            self.set_time(mapping(info.get("time")).get("created"))
            for index, part in enumerate(mappings(message.get("parts"))):
                source_id = string(part.get("id")) or f"{message_id}:{index}"
                if part.get("type") == "tool":
                    yield from self._tool(source_id, part)
                elif part.get("type") == "text":
                    yield from self._text(source_id, part, info)

    def _text(self, source_id: str, part: Json, info: Json) -> Turns:
        if part.get("synthetic") or part.get("ignored"):
            return
        text, time = string(part.get("text")), mapping(part.get("time"))
        self.set_time(time.get("start"))
        finished = "completed" in mapping(info.get("time")) or "error" in info
        if info.get("role") == "user":
            yield from self.prompt(source_id, text)
        elif finished or "end" in time or "start" not in time:  # Else it is still being written.
            say = self.summary if info.get("summary") is True else self.reply
            yield from say(source_id, text)

    def _tool(self, source_id: str, part: Json) -> Turns:
        state, call_id = mapping(part.get("state")), string(part.get("callID"))
        status, time = state.get("status"), mapping(state.get("time"))
        if status == "pending":  # Its arguments are still arriving.
            return
        self.set_time(time.get("start"))
        yield from self.call(source_id, call_id, string(part.get("tool")), state.get("input"))
        if status in ("completed", "error"):
            self.set_time(time.get("end"))
            text = string(state.get("output")) or string(state.get("error"))
            failed = status == "error" or is_failure(mapping(state.get("metadata")).get("exit"))
            yield from self.result(f"{source_id}:result", call_id, text, failed=failed)
