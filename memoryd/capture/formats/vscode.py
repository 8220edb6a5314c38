"""VS Code's chats with Copilot: one JSON document, or a log of the changes to one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memoryd.agents import COPILOT
from memoryd.capture.formats import editors
from memoryd.capture.formats.reader import Reader, Sent, Turns, sent
from memoryd.capture.formats.values import Json, integer, is_failure, mapping, mappings, string
from memoryd.capture.records import parse
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.settings import Limits

EDITORS = ("Code", "Code - Insiders", "VSCodium")
_FIRST, _SET, _PUSH, _DELETE = range(4)  # The kinds of line in a log.
_UNFINISHED = (0, 4)  # The states of a response that is being written, or that waits for the user.
_SKIPPED = "The user chose to skip the tool call"


def chat_folders(env: Mapping[str, str]) -> list[Path]:
    """Where each edition keeps the chats of its workspaces."""
    users = filter(None, (editors.user_folder(editor, env) for editor in EDITORS))
    return [user / editors.WORKSPACES for user in users]


class VsCodeReader(Reader):
    """A later line may change any part of the chat, so turns are given once all lines are in."""

    agent = COPILOT.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self.route = "editor"
        self._chat: Json = {}
        self._sent: dict[str, list[Sent]] = {}
        self._finished: set[str] = set()

    @staticmethod
    def claims(record: Json) -> bool:
        chat = mapping(record.get("v")) if integer(record.get("kind")) == _FIRST else record
        return "requests" in chat and ("sessionId" in chat or "responderUsername" in chat)

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        return [usual, *chat_folders(env)]

    def feed(self, record: Json, position: int) -> Turns:
        if self.claims(record):
            self._chat = mapping(record.get("v")) or record
        else:
            try:
                _apply(record, self._chat)
            except (LookupError, TypeError):
                raise InvalidInputError("it changes a part that the chat does not have") from None
        yield from ()

    def flush(self) -> Turns:
        self.session = string(self._chat.get("sessionId")) or self.session
        if self.path.parent.name == "chatSessions":
            self.locate(editors.project_folder(self.path.parent.parent))
        self.set_time(self._chat.get("creationDate"))
        requests = {
            string(request.get("requestId")) or str(number): request
            for number, request in enumerate(mappings(self._chat.get("requests")))
        }
        for gone in self._sent.keys() - requests.keys():  # The user went back, or edited a prompt.
            yield from self.withdraw(self._sent.pop(gone))
        for number, (request_id, request) in enumerate(requests.items(), 1):
            turns = list(self._request(request_id, request, is_last=number == len(requests)))
            self._sent.setdefault(request_id, []).extend(map(sent, turns))
            yield from turns

    def _request(self, request_id: str, request: Json, *, is_last: bool) -> Turns:
        self.set_time(request.get("timestamp"))
        if request_id not in self._sent:
            by_editor = request.get("confirmation") or request.get("isSystemInitiated")
            text = string(mapping(request.get("message")).get("text"))
            yield from self.prompt(request_id, text, "harness" if by_editor else "person")
        if request_id in self._finished or (is_last and not _is_finished(request)):
            return
        self._finished.add(request_id)
        parts = mappings(request.get("response"))
        record = mapping(mapping(request.get("result")).get("metadata"))
        if rounds := mappings(record.get("toolCallRounds")):
            yield from self._rounds(
                request_id, rounds, mapping(record.get("toolCallResults")), parts
            )
        else:
            yield from self._shown(request_id, parts)

    def _rounds(
        self, request_id: str, rounds: list[Json], results: Json, parts: list[Json]
    ) -> Turns:
        """A response as the model gave it. Only what the panel showed has the exit codes."""
        runs = defaultdict(list)
        for shown in _invocations(parts).values():
            terminal = mapping(shown.get("toolSpecificData"))
            runs[_command(terminal)].append(terminal)
        for number, step in enumerate(rounds):
            self.set_time(step.get("timestamp"))
            yield from self.reply(f"{request_id}:{number}", string(step.get("response")))
            for index, call in enumerate(mappings(step.get("toolCalls"))):
                source_id, whole_id = f"{request_id}:{number}:{index}", string(call.get("id"))
                call_id = whole_id.partition("__vscode-")[0]
                arguments = self._arguments(call.get("arguments"))
                yield from self.call(source_id, call_id, string(call.get("name")), arguments)
                command = string(mapping(arguments).get("command"))
                terminal = runs[command].pop(0) if command and runs[command] else {}
                output = "".join(_texts(mapping(results.get(whole_id)).get("content")))
                if whole_id in results or terminal:
                    yield from self._result(source_id, call_id, output, terminal)

    def _shown(self, request_id: str, parts: list[Json]) -> Turns:
        """A response as the panel showed it, which is all that a cancelled or old one has."""
        invocations, said = _invocations(parts), ""
        for index, part in enumerate(parts):
            source_id, call_id = f"{request_id}:shown:{index}", string(part.get("toolCallId"))
            if call_id not in invocations and part.get("kind") != "textEditGroup":
                said += _prose(part)
                continue
            yield from self.reply(f"{source_id}:before", said.strip())
            said = ""
            if call_id in invocations:
                yield from self._invocation(source_id, call_id, invocations.pop(call_id))
            else:
                edit = {"filePath": editors.path_of(part.get("uri"))}
                edit["code"] = "".join(_texts(part.get("edits")))
                yield from self.call(source_id, "", "insert_edit_into_file", edit)
        yield from self.reply(f"{request_id}:shown", said.strip())

    def _invocation(self, source_id: str, call_id: str, shown: Json) -> Turns:
        terminal, tool = mapping(shown.get("toolSpecificData")), string(shown.get("toolId"))
        if command := _command(terminal):
            yield from self.call(source_id, call_id, tool, {"command": command})
            if "terminalCommandState" in terminal:
                yield from self._result(source_id, call_id, "", terminal)
            return
        message = shown.get("invocationMessage")
        paths = map(editors.path_of, mapping(mapping(message).get("uris")).values())
        given = self._arguments(mapping(shown.get("resultDetails")).get("input"))
        yield from self.call(
            source_id, call_id, tool, given or next(paths, "".join(_texts(message)))
        )

    def _result(self, source_id: str, call_id: str, output: str, terminal: Json) -> Turns:
        if output.startswith(_SKIPPED):
            return self.declined(f"{source_id}:result", call_id, output)
        output = output or string(mapping(terminal.get("terminalCommandOutput")).get("text"))
        failed = is_failure(mapping(terminal.get("terminalCommandState")).get("exitCode"))
        return self.result(f"{source_id}:result", call_id, output, failed=failed)

    def _arguments(self, given: object) -> object:
        return mapping(parse(given, self.limits)) or given if isinstance(given, str) else given


def _apply(change: Json, chat: Json) -> None:
    holder: Any = chat
    path = change["k"]
    for step in path[:-1]:
        holder = holder[_key(holder, step)]
    key, kind = _key(holder, path[-1]), integer(change.get("kind"))
    if kind == _PUSH:
        if not isinstance(items := mapping(holder).get(key), list):
            items = holder[key] = []
        if (kept := integer(change.get("i"))) is not None:
            del items[kept:]
        items.extend(mappings(change.get("v")))
    elif kind in (_SET, _DELETE):
        holder[key] = change.get("v")


def _key(holder: object, step: object) -> Any:
    return integer(step) if isinstance(holder, list) else step


def _is_finished(request: Json) -> bool:
    state = integer(mapping(request.get("modelState")).get("value"))
    if state is None:
        return bool(request.get("isCanceled")) or request.get("result") is not None
    return state not in _UNFINISHED


def _invocations(parts: list[Json]) -> dict[str, Json]:
    """The tool calls by id. One is written again whenever its state changes."""
    calls = (part for part in parts if part.get("kind") == "toolInvocationSerialized")
    return {string(call.get("toolCallId")): call for call in calls}


def _command(terminal: Json) -> str:
    line = mapping(terminal.get("commandLine"))
    return string(line.get("original")) or string(terminal.get("command"))


def _prose(part: Json) -> str:
    if part.get("kind") == "inlineReference":  # A file or a symbol in the middle of a sentence.
        target = mapping(part.get("inlineReference"))
        path = editors.path_of(target.get("uri") or target)
        return f"`{string(part.get('name') or target.get('name')) or path}`"
    text = "" if "kind" in part else string(part.get("value"))
    return "" if text.strip() == "```" else text  # Bare fences stand around an edit.


def _texts(node: object) -> Iterator[str]:
    """The text in a tool's result, which may be a tree of the pieces of a prompt."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _texts(child)
    elif isinstance(node, dict):
        if node.get("lineBreakBefore"):
            yield "\n"
        yield from _texts([node.get(key) for key in ("value", "node", "children", "text")])
