"""OpenCode: a session as `opencode export` writes it, with messages of either major version."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from memoryd.agents import OPENCODE
from memoryd.capture.formats.reader import Reader, Turns, block_id
from memoryd.capture.formats.side_files import whole_output
from memoryd.capture.formats.values import (
    Json,
    blocks,
    is_failure,
    joined,
    mapping,
    mappings,
    prose,
    string,
)
from memoryd.schemas.settings import Limits

_DECLINED = re.compile(
    r"(?:Error: )?(?:The user (?:rejected|dismissed|declined)|Tool execution ab)"
)
_FEEDBACK = " with the following feedback: "
_SIDE_FILE = re.compile(r"full output saved to (.+)\]\Z")
_ABORTED = "User aborted the command"


class OpenCodeReader(Reader):
    agent = OPENCODE.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._chosen_project = project

    @staticmethod
    def claims(record: Json) -> bool:
        return "info" in record and "messages" in record

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        moved = env.get("OPENCODE_DB", "")
        return [usual / moved, usual] if moved not in ("", ":memory:") else [usual]

    def feed(self, record: Json, position: int) -> Turns:
        session, earlier = mapping(record.get("info")), self.session
        self.set_session(
            string(session.get("id")) or self.path.stem, string(session.get("parentID"))
        )
        if self.session != earlier:  # One database holds the sessions of every project.
            self.project, self.folder = self._chosen_project, None
        self.locate(string(session.get("directory")))
        self.locate(string(mapping(session.get("location")).get("directory")))
        undone_from = string(mapping(session.get("revert")).get("messageID"))
        for number, message in enumerate(mappings(record.get("messages"))):
            info = mapping(message.get("info")) if "type" not in message else message
            message_id = string(info.get("id")) or str(number)
            self.locate(string(mapping(info.get("path")).get("cwd")))
            self.set_time(mapping(info.get("time")).get("created"))
            self.copied_from = string(record.get("copiedFrom")) or None
            # Version 2 gives new ids to the history that it takes over from version 1.
            self.route = "transcript 2" if info is message else "transcript"
            if info is message:
                turns = self._message(message_id, message)
            else:
                turns = self._parts(message_id, mappings(message.get("parts")), info)
            undone = bool(undone_from) and message_id >= undone_from  # Ids ascend with time.
            yield from (t.model_copy(update={"withdrawn": True}) if undone else t for t in turns)

    def _parts(self, message_id: str, parts: list[Json], info: Json) -> Turns:
        for index, part in enumerate(blocks(parts)):
            source_id = string(part.get("id")) or f"{message_id}:{index}"
            if part.get("type") == "tool":
                state = mapping(part.get("state"))
                call_id, tool = string(part.get("callID")), string(part.get("tool"))
                time = mapping(state.get("time"))
                times = time.get("start"), time.get("end")
                yield from self._tool(source_id, call_id, tool, state, times)
            elif part.get("type") == "text":
                yield from self._text(source_id, part, info)

    def _text(self, source_id: str, part: Json, info: Json) -> Turns:
        if part.get("synthetic") or part.get("ignored"):
            return
        text, time = string(part.get("text")), mapping(part.get("time"))
        self.set_time(time.get("start"))
        if info.get("role") == "user":
            yield from self.prompt(source_id, text)
        elif (
            _is_finished(info) or "end" in time or "start" not in time
        ):  # Else it is being written.
            say = self.summary if info.get("summary") is True else self.reply
            yield from say(source_id, text)

    def _message(self, message_id: str, message: Json) -> Turns:
        """A message of version 2, which holds its own parts."""
        match message.get("type"):
            case "user":
                yield from self.prompt(message_id, string(message.get("text")))
            case "compaction" if message.get("status") in (None, "completed"):
                yield from self.summary(message_id, string(message.get("summary")))
            case "shell":
                yield from self.call(message_id, message_id, "shell", message.get("command"))
                if _is_finished(message):
                    output = message.get("output")
                    text = string(output) or string(mapping(output).get("output"))
                    failed = is_failure(message.get("exit"))
                    yield from self.result(f"{message_id}:result", message_id, text, failed=failed)
            case "assistant":
                yield from self._content(message_id, message)

    def _content(self, message_id: str, message: Json) -> Turns:
        parts = mappings(message.get("content"))
        for index, part in enumerate(blocks(parts)):
            source_id, time = block_id(message_id, index), mapping(part.get("time"))
            if part.get("type") == "tool":
                call_id, tool = string(part.get("id")), string(part.get("name"))
                times = time.get("created"), time.get("completed")
                yield from self._tool(source_id, call_id, tool, mapping(part.get("state")), times)
            elif part.get("type") == "text":
                if not _is_finished(message):  # What follows waits too, to keep its place.
                    return
                yield from self.reply(source_id, string(part.get("text")))

    def _tool(
        self, source_id: str, call_id: str, tool: str, state: Json, times: tuple[object, object]
    ) -> Turns:
        if state.get("status") in ("pending", "streaming"):  # Its arguments are still arriving.
            return
        ended = state.get("status") in ("completed", "error")
        if tool == "execute" and "tools.memoryd" in string(mapping(state.get("input")).get("code")):
            if not ended:  # Only then does the script say what it called.
                return
            tool = _our_tool(state) or tool
        self.set_time(times[0])
        yield from self.call(source_id, call_id, tool, state.get("input"))
        if ended:
            self.set_time(times[1])
            yield from self._result(f"{source_id}:result", call_id, state)

    def _result(self, source_id: str, call_id: str, state: Json) -> Turns:
        details, error = mapping(state.get("metadata")), state.get("error")
        error = string(error) or string(mapping(error).get("message"))
        text = string(state.get("output")) or prose(state.get("content")) or error
        if _DECLINED.match(error):
            notice, _, words = error.partition(_FEEDBACK)
            return self.declined(source_id, call_id, notice, words)
        if _ABORTED in text[-100:]:
            return self.declined(source_id, call_id, text)
        if OPENCODE.kind_of(self.tool_of(call_id)) == "ask" and isinstance(
            given := details.get("answers"), list
        ):
            questions = mappings(mapping(state.get("input")).get("questions"))
            pairs = zip(questions, map(joined, given), strict=False)
            if answers := [(string(q.get("question")), answer) for q, answer in pairs if answer]:
                return self.answered(source_id, call_id, answers)
        text = self._whole_output(text, details) or text
        failed = state.get("status") == "error" or is_failure(details.get("exit"))
        return self.result(source_id, call_id, text, failed=failed)

    def _whole_output(self, text: str, details: Json) -> str:
        named = string(details.get("outputPath"))
        if details.get("truncated") and (note := _SIDE_FILE.search(text[-1000:])):
            named = named or note[1]
        # A shell's output is in a folder for each project.
        parts = PureWindowsPath(named).parts
        folder = Path(*parts[-3:-1]) if parts[-3:-2] == ("shell",) else Path("tool-output")
        return "" if ".." in parts else whole_output(named, self.path.parent / folder, self.limits)


def _our_tool(script: Json) -> str | None:
    """Version 2 calls MCP tools from scripts. One that calls only ours takes their name."""
    calls = mappings(mapping(script.get("metadata")).get("toolCalls"))
    names = [string(call.get("tool")) for call in calls]
    return names[0] if names and all(name.startswith("memoryd.") for name in names) else None


def _is_finished(message: Json) -> bool:
    return "completed" in mapping(message.get("time")) or "error" in message
