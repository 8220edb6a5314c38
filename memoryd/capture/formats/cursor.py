"""Cursor: an agent's transcript, or the messages of the editor's database.

One chat may be in both. A transcript has no ids and no results, so a call is known in both by
what it does, and the database then adds the result.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from pathlib import Path, PureWindowsPath

from memoryd.agents import CURSOR
from memoryd.capture.formats import editors
from memoryd.capture.formats.prose_files import short_hash
from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import (
    Json,
    blocks,
    call_text,
    element,
    integer,
    is_failure,
    mapping,
    mappings,
    only_elements,
    path_and_parents,
    prose,
    string,
)
from memoryd.capture.records import parse, read_records
from memoryd.schemas.records import Author
from memoryd.schemas.requests import ProjectIdentity
from memoryd.schemas.settings import Limits

DATABASE = "globalStorage/state.vscdb"
_USER = 1
_ANY_TAG = re.compile(r"[a-z]+_[a-z_]+|timestamp|rules")
_STAMP = re.compile(r"\w+, (.+) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)")
_THOUGHT = "[REDACTED]"
_RECORDS_SEARCHED = 50


class _CursorReader(Reader):
    agent = CURSOR.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._seen = Counter[str]()

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        user = editors.user_folder("Cursor", env)
        return [usual, user / DATABASE] if user else [usual]

    def _id_for(self, content: str) -> str:
        name = short_hash(content, 16)
        self._seen[name] += 1
        return f"{name}-{self._seen[name]}"

    def _call_id(self, name: str, arguments: object) -> str:
        """What a call does, in terms that both sources have."""
        if not (tool := CURSOR.tools.get(name)):
            return self._id_for(name.lower().removesuffix("_v2").replace("_", ""))
        kind = "edit" if tool.kind in ("write", "patch") else tool.kind
        subject = tool.value("command", arguments) or tool.value("query", arguments)
        file = PureWindowsPath(string(tool.value("path", arguments))).name
        return self._id_for(f"{kind} {string(subject).strip() or file}")


class CursorReader(_CursorReader):
    """A transcript. Cursor may write it anew, so a turn is known by its text, not by its line."""

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._stamped: datetime | None = None
        if path.parent.name == "subagents":
            self.set_session(self.session, path.parent.parent.name)
        if top := next((up for up in path.parents[:3] if up.name == "agent-transcripts"), None):
            slug = top.parent.name
            self.locate(_on_disk(slug, Path("/")) or self._mentioned(slug))
            self.project = self.project or ProjectIdentity(name=slug, keys=(f"path:cursor/{slug}",))

    @staticmethod
    def claims(record: Json) -> bool:
        return "role" in record and "message" in record and "type" not in record

    def feed(self, record: Json, position: int) -> Turns:
        content = mapping(record.get("message")).get("content")
        if record.get("role") == "user":
            text = prose(content)
            self._stamped = _end_of_minute(element(text, "timestamp")) or self._stamped
            self._set_time()
            typed = _typed(text)
            yield from self.prompt(self._id_for(f"user {typed}"), typed)
        elif record.get("role") == "assistant":
            self._set_time()
            for block in blocks(content):
                yield from self._block(block)

    def _set_time(self) -> None:
        """Only prompts have a time, and only in newer files. Nothing is later than the file."""
        written = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        self.at = min(self._stamped or written, written)

    def _block(self, block: Json) -> Turns:
        if block.get("type") == "text":
            text = string(block.get("text")).strip().removesuffix(_THOUGHT).strip()
            yield from self.reply(self._id_for(f"assistant {text}"), text)
        elif block.get("type") == "tool_use":
            name, arguments = string(block.get("name")), block.get("input")
            if name == "CallMcpTool":
                given = mapping(arguments)
                name = f"mcp-{string(given.get('server'))}-{string(given.get('toolName'))}"
                arguments = given.get("arguments")
            call_id = self._call_id(name, arguments)
            yield from self.call(call_id, call_id, name, arguments)

    def _mentioned(self, slug: str) -> str:
        """The project's folder, if one of the first calls names something in it."""
        for record in islice(read_records(self.path, self.limits), _RECORDS_SEARCHED):
            for block in mappings(mapping(mapping(record.value).get("message")).get("content")):
                for folder in _folders_in(mapping(block.get("input"))):
                    if _slug(folder) == slug.lower():
                        return folder
        return ""


class CursorEditorReader(_CursorReader):
    """The records of `cursor_storage`: a message each, with its chat's details."""

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self.route = "editor"
        self._chosen_project = project

    @staticmethod
    def claims(record: Json) -> bool:
        return "composer" in record and "bubble" in record

    def feed(self, record: Json, position: int) -> Turns:
        chat, message = mapping(record.get("composer")), mapping(record.get("bubble"))
        earlier = self.session
        self.set_session(string(chat.get("id")), string(chat.get("parent")))
        if self.session != earlier:  # One database holds the chats of every project.
            self.project, self.folder, self.at = self._chosen_project, None, None
            self._seen.clear()
            self.locate(string(chat.get("folder")))
            self.project = self.project or ProjectIdentity(name="cursor", keys=("path:cursor/",))
            self.set_time(chat.get("createdAt"))
        timing = mapping(message.get("timingInfo"))
        self.set_time(message.get("createdAt"), timing.get("clientRpcSendTime"))
        source_id, text = string(message.get("bubbleId")), string(message.get("text"))
        if integer(message.get("type")) == _USER:
            author: Author = "harness" if message.get("isSimulatedMsg") else "person"
            yield from self.prompt(source_id, text, author)
        elif not message.get("isThought"):
            yield from self.reply(source_id, text)
            yield from self._tool(f"{source_id}:call", mapping(message.get("toolFormerData")))

    def _tool(self, source_id: str, call: Json) -> Turns:
        if not (name := string(call.get("name"))):
            return
        arguments = self._decoded(call.get("rawArgs")) or self._decoded(call.get("params"))
        call_id, status = self._call_id(name, arguments), call.get("status")
        if (tool := CURSOR.tools.get(name)) and (path := tool.value("path", arguments)):
            others = {k: v for k, v in arguments.items() if k not in tool.arguments["path"]}
            arguments = {"path": path, **others}  # The name under which `call_text` puts it first.
        yield from self.call(source_id, call_id, name, arguments)

        result, error = self._decoded(call.get("result")), self._decoded(call.get("error"))
        text = string(error.get("modelVisibleErrorMessage")) or call_text(error) or _output(result)
        if (
            status == "cancelled"
            or call.get("userDecision") == "rejected"
            or result.get("rejected")
        ):
            yield from self.declined(f"{source_id}:result", call_id, text)
        elif status in ("completed", "error"):
            failed = status == "error" or is_failure(
                result.get("exitCodeV2", result.get("exitCode"))
            )
            yield from self.result(f"{source_id}:result", call_id, text, failed=failed)

    def _decoded(self, value: object) -> Json:
        """An object that is saved as a string of JSON."""
        if not isinstance(value, str) or not value:
            return mapping(value)
        decoded = parse(value, self.limits)
        return decoded if isinstance(decoded, dict) else {"": value}


def _output(result: Json) -> str:
    for name in ("output", "contents"):
        if name in result:
            return string(result[name])
    return call_text(result)


def _typed(text: str) -> str:
    """A prompt without what Cursor puts around it: the time, open files, rules."""
    start, end = text.find("<user_query>"), text.rfind("</user_query>")
    if 0 <= start < end:
        return text[start:end].removeprefix("<user_query>").strip()
    return "" if only_elements(text, _ANY_TAG) else text


def _end_of_minute(stamp: str) -> datetime | None:
    """Its last second, so that a reply is not earlier than the prompt that a hook has timed."""
    if parts := _STAMP.fullmatch(stamp):
        with suppress(ValueError, OverflowError):
            offset = timedelta(hours=int(parts[3] or 0), minutes=int(parts[4] or 0))
            zone = timezone(-offset if parts[2] == "-" else offset)
            at = datetime.strptime(parts[1], "%b %d, %Y, %I:%M %p").replace(tzinfo=zone)
            return at.replace(second=59).astimezone(UTC)
    return None


def _slug(path: str) -> str:
    """How Cursor spells a project's path as the name of a folder."""
    return re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")


def _on_disk(slug: str, folder: Path) -> str:
    """The folder under `folder` that has this slug. A dash may stand for any mark."""
    with suppress(OSError):
        for child in sorted(folder.iterdir()):
            name = _slug(child.name)
            if name and f"{slug.lower()}-".startswith(f"{name}-") and child.is_dir():
                rest = slug[len(name) + 1 :]
                if found := _on_disk(rest, child) if rest else str(child):
                    return found
    return ""


def _folders_in(arguments: Json) -> Iterator[str]:
    for name in ("path", "working_directory", "target_directory"):
        yield from path_and_parents(arguments.get(name))
