"""Claude Code: JSON lines, with subagents inline or in files of their own."""

import re
from pathlib import Path

from memoryd.agents import CLAUDE_CODE
from memoryd.capture.formats.reader import Reader, Turns, block_id
from memoryd.capture.formats.rewinds import Tree
from memoryd.capture.formats.side_files import whole_output
from memoryd.capture.formats.values import (
    Json,
    blocks,
    element,
    joined,
    mapping,
    only_elements,
    prose,
    string,
)
from memoryd.schemas.records import Author
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits

_HARNESS_ELEMENTS = re.compile(
    r"(?:local-)?command-[a-z]+|ide_[a-z_]+|system-reminder|user-prompt-submit-hook"
)
_HARNESS_OPENINGS = (
    "<task-notification>",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
)
_SUMMARY_OPENING = "This session is being continued from a previous conversation"
# Calls that the harness makes for itself, recorded as if they were subagents.
_SIDE_AGENTS = ("acompact", "aprompt_suggestion")
# `claude --print`, the SDKs, and runs that a workflow starts.
_SCRIPTED = ("sdk-", "claude-code-github-action")
_REJECTED = "The user doesn't want to "
_INTERRUPTED = re.compile(r"^\[Request interrupted by user", re.MULTILINE)
_REASON = re.compile(r"To tell you how to proceed, the user said:|The user provided the [\w ]+:")
_ANSWER = re.compile(r'"([^"\n]+)"="(.*?)"(?=, "|\. |\.?\Z)', re.DOTALL)
_SIDE_FILE = re.compile(r"<persisted-output>\s.{0,100}? saved to: (.+)")


class ClaudeCodeReader(Reader):
    agent = CLAUDE_CODE.name

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._main_session = self.session
        self._inline_agents: dict[str, str] = {}
        self._last_inline_agent = ""
        self._warming_up: set[str] = set()
        self._held: dict[str, list[NewTurn]] = {}
        self._shell_call = ""
        self._sender: Author = "person"
        self._title = ""
        self._tree = Tree()
        self._queue: list[str] = []
        self._absorbed: list[tuple[str, list[NewTurn]]] = []

    @staticmethod
    def claims(record: Json) -> bool:
        marks = ("sessionId", "uuid", "leafUuid", "snapshot")
        if record.get("type") in ("user", "assistant") and "message" in record:
            return True
        return "type" in record and any(mark in record for mark in marks)

    def feed(self, record: Json, position: int) -> Turns:
        record_id = string(record.get("uuid")) or str(position)
        subagent = self._subagent(record, record_id)
        self._main_session = string(record.get("sessionId")) or self._main_session
        self.set_session(subagent or self._main_session, self._main_session if subagent else "")
        self.locate(string(record.get("cwd")))
        self.set_branch(string(record.get("gitBranch")))
        self.set_time(record.get("timestamp"))
        self.portable_id = record_id != str(position)
        if subagent.startswith(_SIDE_AGENTS) or self._is_warm_up(record):
            self.leaves_out = True
            return
        if record.get("type") == "queue-operation":
            self._note_queue(record)
            return
        self._title = string(record.get("customTitle")) or self._title
        if "entrypoint" in record:  # The queue's rows have none.
            self._sender = _author({"entrypoint": record["entrypoint"]})
        turns = list(self._turns(record, record_id))
        if not subagent:
            yield from self._only_queued(record)
            replaced = self._tree.add(record_id, string(record.get("parentUuid")), turns)
            yield from self.withdraw(replaced)
        if subagent and record.get("type") == "assistant" and not record.get("parentUuid"):
            # Some versions record no prompt. Then a warm-up is a reply that nothing follows.
            # A real task that ends so soon loses nothing: its reply is the parent's tool result.
            self._held.setdefault(self.session, []).extend(turns)
            self.leaves_out = True
        elif turns:
            yield from self._held.pop(self.session, [])
            yield from turns
        if self.at and not subagent:  # A name may come before the first record with a time.
            self.portable_id = False
            yield from self.named(self._title)

    def _note_queue(self, row: Json) -> None:
        """A prompt that is typed while the agent works may be recorded only in these rows."""
        operation, text = row.get("operation"), prose(row.get("content"))
        if operation == "enqueue":
            self._queue.append(text)
        elif operation == "popAll":  # The user took them back to edit them.
            self._queue.clear()
        elif self._queue and (not text or text in self._queue):
            text = self._queue.pop(self._queue.index(text) if text else 0)
            if operation == "remove" and row.get("reason") in (None, "absorbed_mid_turn"):
                self.portable_id = True
                source_id = f"queued-{string(row.get('timestamp'))}-{len(self._absorbed)}"
                self._absorbed.append((text, list(self._user_text(source_id, text, self._sender))))

    def _only_queued(self, record: Json) -> Turns:
        """Once the agent answers, the queued prompts that got no record of their own."""
        if record.get("type") == "assistant":
            absorbed, self._absorbed = self._absorbed, []
            yield from (turn for _, turns in absorbed for turn in turns)
        elif self._queue or self._absorbed:
            queued = mapping(record.get("attachment")).get("prompt")
            text = prose(queued or mapping(record.get("message")).get("content"))
            self._absorbed = [entry for entry in self._absorbed if entry[0] != text]
            # Its place is kept, since a row may name no text and mean the first in the queue.
            self._queue = ["" if waiting == text else waiting for waiting in self._queue]

    def _subagent(self, record: Json, record_id: str) -> str:
        if not record.get("isSidechain"):
            return ""
        if named := string(record.get("agentId")):
            return named
        if self.path.stem.startswith("agent-"):
            return self.path.stem.removeprefix("agent-")
        # Inline subagents have no id and may interleave, so each is known by its chain's root.
        parent = string(record.get("parentUuid"))
        found = self._inline_agents.get(parent, self._last_inline_agent) if parent else ""
        self._inline_agents[record_id] = self._last_inline_agent = found or record_id
        return self._last_inline_agent

    def _is_warm_up(self, record: Json) -> bool:
        """A warm-up lasts from its prompt until a real one."""
        if record.get("type") == "user" and not record.get("isMeta"):
            text = prose(mapping(record.get("message")).get("content")).strip()
            if text == "Warmup":
                self._warming_up.add(self.session)
            elif text:
                self._warming_up.discard(self.session)
        return self.session in self._warming_up

    def _turns(self, record: Json, record_id: str) -> Turns:
        kind, message = record.get("type"), mapping(record.get("message"))
        attachment = mapping(record.get("attachment"))
        if record.get("isCompactSummary"):
            yield from self.summary(record_id, prose(message.get("content")))
        elif record.get("isMeta") or message.get("model") == "<synthetic>":
            return
        elif attachment.get("type") == "queued_command":  # Typed while the agent was working.
            yield from self._user_text(
                record_id, prose(attachment.get("prompt")), _author(record | attachment)
            )
        elif kind in ("user", "assistant"):
            for index, block in enumerate(blocks(message.get("content"))):
                yield from self._block(block_id(record_id, index), block, record)

    def _block(self, source_id: str, block: Json, record: Json) -> Turns:
        match block.get("type"):
            case "text" if record.get("type") == "user":
                yield from self._user_text(source_id, string(block.get("text")), _author(record))
            case "text":
                yield from self.reply(source_id, string(block.get("text")))
            case "tool_use":
                call_id, tool = string(block.get("id")), string(block.get("name"))
                yield from self.call(source_id, call_id, tool, block.get("input"))
            case "tool_result":
                yield from self._result(source_id, block, mapping(record.get("toolUseResult")))

    def _result(self, source_id: str, block: Json, details: Json) -> Turns:
        call_id, text = string(block.get("tool_use_id")), prose(block.get("content"))
        failed = bool(block.get("is_error"))
        if failed and text.startswith(_REJECTED):
            notice, *words = _REASON.split(text, maxsplit=1)
            # The harness may add a note of its own to the agent.
            said = "".join(words).partition("\n\nNote: The user")[0]
            return self.declined(source_id, call_id, notice.strip(), said)
        if details.get("interrupted") is True or (failed and _INTERRUPTED.search(text)):
            return self.declined(source_id, call_id, text)
        if CLAUDE_CODE.kind_of(self.tool_of(call_id)) == "ask" and not failed:
            given = mapping(details.get("answers")).items() or _ANSWER.findall(text[:10_000])
            if answers := [(question, joined(answer)) for question, answer in given]:
                return self.answered(source_id, call_id, answers)
        if preview := _SIDE_FILE.match(text):
            named = string(details.get("persistedOutputPath")) or preview[1].strip()
            text = whole_output(named, self._side_folder(), self.limits) or text
        return self.result(source_id, call_id, text, failed=failed)

    def _side_folder(self) -> Path:
        """A subagent shares its session's."""
        within = next((up.parent for up in self.path.parents[:3] if up.name == "subagents"), None)
        return (within or self.path.with_suffix("")) / "tool-results"

    def _user_text(self, source_id: str, text: str, author: Author) -> Turns:
        opening = text.lstrip()
        if opening.startswith("<bash-input>"):
            self._shell_call = source_id
            yield from self.call(source_id, source_id, "Bash", element(text, "bash-input"))
        elif opening.startswith(("<bash-stdout>", "<bash-stderr>")):
            output = f"{element(text, 'bash-stdout')}\n{element(text, 'bash-stderr')}".strip()
            yield from self.result(source_id, self._shell_call, output, failed=False, tool="Bash")
        elif opening.startswith("<command-message>") and (words := element(text, "command-args")):
            # What follows a prompt command is the request itself; the rest is the echo.
            yield from self.prompt(source_id, words, author)
        elif opening.startswith(_SUMMARY_OPENING):
            # Its first line only says that a summary follows.
            yield from self.summary(source_id, text.lstrip().partition("\n")[2].strip() or text)
        elif opening.startswith(_HARNESS_OPENINGS) or only_elements(text, _HARNESS_ELEMENTS):
            self.leaves_out = True
        else:
            yield from self.prompt(source_id, text, author)


def _author(record: Json) -> Author:
    kind = string(mapping(record.get("origin")).get("kind"))
    if kind == "human":
        return "person"
    if not kind:  # An application that is built on the SDK marks what a person types as human.
        by_script = string(record.get("entrypoint")).startswith(_SCRIPTED)
        return "script" if by_script else "person"
    if kind in ("peer", "coordinator"):
        return "agent"
    return "schedule" if kind.startswith(("schedule", "loop", "cron")) else "harness"
