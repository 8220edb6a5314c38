"""An agent's hook events in Claude Code's vocabulary, and the answers in the agent's own.

The hook imports this, so it needs only the standard library.
"""

import json
import os

from memoryd.agents import CLAUDE_CODE, CODEX, COPILOT, CURSOR, GEMINI, Agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]


class Dialect:
    """One event of a client that does not speak as Claude Code does.

    The methods read Claude Code's fields. A subclass overrides those that its client moves.
    """

    agent: Agent

    def __init__(self, event: "Json") -> None:
        self.event = event

    def translate_event(self, *, remote: bool) -> "Json | None":
        """The event to send to the daemon, or None if there is nothing to ask or to capture."""
        for name in self.meanings():
            if (fields := self._fields(name, remote=remote)) is not None:
                return {"hook_event_name": name, **self.session(), **fields}
        return None

    def translate_answer(self, output: str) -> str:
        """What to print, given what the daemon answered."""
        answer = json.loads(output or "{}")
        if added := answer.pop("hookSpecificOutput", None):
            answer |= self.adding(added["additionalContext"])
        return json.dumps(answer) if answer else ""

    def has_own_hooks(self) -> bool:
        """Whether `memoryd connect` has put hooks in the agent's own settings."""
        file = self.agent.settings["hooks"].locate(os.environ, os.path.expanduser("~"))
        try:
            with open(file or "", "rb") as settings:
                return b"memoryd-hook" in settings.read()
        except OSError:
            return False

    def name(self) -> str:
        return str(self.event["hook_event_name"])

    def meanings(self) -> tuple[str, ...]:
        name = self.name()
        return next((known.means for known in self.agent.events if known.name == name), ())

    def session(self) -> "Json":
        names = ("session_id", "agent_id", "transcript_path", "cwd", "source")
        return {name: self.event.get(name) or None for name in names}

    def call(self) -> "tuple[Any, Any]":
        """The tool's name and arguments."""
        return self.event.get("tool_name"), self.event.get("tool_input") or {}

    def failure(self) -> str:
        """What a command printed, if it failed."""
        raise NotImplementedError

    def reply(self) -> str:
        return ""

    def starts_subagent(self) -> bool:
        return True

    def adding(self, context: str) -> "Json":
        """The answer that gives the model this text."""
        return {"hookSpecificOutput": {"hookEventName": self.name(), "additionalContext": context}}

    def _fields(self, name: str, *, remote: bool) -> "Json | None":
        """The fields of Claude Code's event `name`, or None if this is not one of those."""
        tool, arguments = self.call()
        kind = self.agent.kind_of(tool)
        if name == "UserPromptSubmit":
            return {"prompt": self.event.get("prompt")}
        if name == "Stop":
            # This may join all that was said since the prompt, so it would match no turn of the
            # transcript, and be stored beside them. A remote daemon has no transcript.
            return {"last_assistant_message": self.reply()} if remote else {}
        if name == "SubagentStart":
            subagent = self.session().get("agent_id") or os.urandom(8).hex()
            return {"agent_id": subagent} if self.starts_subagent() else None
        if name == "PreToolUse" and kind == "patch":
            patch = self.agent.tools[tool].value("patch", arguments) or arguments
            return {"tool_name": "apply_patch", "tool_input": patch}
        if name == "PreToolUse":
            path = self._edited(tool, arguments) if kind in ("edit", "write") else None
            return {"tool_name": "Edit", "tool_input": {"file_path": path}} if path else None
        if name == "PostToolUseFailure":
            error = self.failure() if kind == "shell" else ""
            return {"tool_name": "Bash", "tool_input": arguments, "error": error} if error else None
        return {}

    def _edited(self, name: str, arguments: "Json") -> object:
        tool = self.agent.tools[name]
        edits = tool.value("edits", arguments)
        return tool.value("path", edits[0] if isinstance(edits, list) and edits else arguments)


class Gemini(Dialect):
    agent = GEMINI

    def failure(self) -> str:
        result = (self.event.get("tool_response") or {}).get("llmContent")
        if not isinstance(result, str):
            return ""
        printed, failed, _ = result.rpartition("\nExit Code: ")
        return (printed.partition("Output: ")[2] or printed) if failed else ""

    def reply(self) -> str:
        return str(self.event.get("prompt_response", "")).removesuffix("[no response text]")

    def starts_subagent(self) -> bool:
        return self.agent.kind_of(self.event.get("tool_name")) == "subagent"

    def adding(self, context: str) -> "Json":
        if not self.starts_subagent():
            return super().adding(context)
        # A subagent has only its prompt to go by. This replaces all the arguments.
        _, given = self.call()
        arguments = given | {"prompt": f"{given['prompt']}\n\n{context}"}
        return {"hookSpecificOutput": {"hookEventName": self.name(), "tool_input": arguments}}


class Cursor(Dialect):
    agent = CURSOR

    def session(self) -> "Json":
        event = self.event
        folders = [*(event.get("workspace_roots") or ()), event.get("cwd") or None]
        return {
            "session_id": event.get("conversation_id") or event.get("session_id"),
            "transcript_path": event.get("transcript_path") or None,
            "cwd": folders[0],
        }

    def failure(self) -> str:
        if self.name() == "postToolUseFailure":
            return "" if self.event.get("is_interrupt") else self.event.get("error_message") or ""
        result = _decoded(self.event.get("tool_output"))
        if not (isinstance(result, dict) and result.get("exitCode")):
            return ""
        return "\n".join(part for part in result.values() if isinstance(part, str))

    def reply(self) -> str:
        return self.event.get("text") or ""

    def adding(self, context: str) -> "Json":
        goes_on = {"continue": True} if self.name() == "beforeSubmitPrompt" else {}
        return {**goes_on, "additional_context": context}


class CopilotCli(Dialect):
    agent = COPILOT
    # An event does not name itself. It is the first of these whose field it has.
    _NAMES = (
        ("toolResult", "postToolUse"),
        ("prompt", "userPromptSubmitted"),
        ("stopReason", "agentStop"),
        ("agentName", "subagentStart"),
        ("source", "sessionStart"),
        ("reason", "sessionEnd"),
    )

    def name(self) -> str:
        return next((name for field, name in self._NAMES if field in self.event), "")

    def session(self) -> "Json":
        """With no `source`, a resumed session is briefed anew: Copilot drops the old briefing."""
        event = self.event
        return {
            "session_id": event.get("parentAgentId") or event.get("sessionId"),
            "agent_id": event.get("agentId"),
            "transcript_path": event.get("transcriptPath"),
            "cwd": event.get("cwd"),
        }

    def call(self) -> "tuple[Any, Any]":
        return self.event.get("toolName"), _decoded(self.event.get("toolArgs")) or {}

    def failure(self) -> str:
        result = str(self.event["toolResult"].get("textResultForLlm"))
        printed, ended, code = result.rpartition(" with exit code ")
        return printed.rpartition("<")[0] if ended and not code.startswith("0>") else ""

    def adding(self, context: str) -> "Json":
        return {"additionalContext": context}


class VsCode(Dialect):
    """It gives Claude Code's names to the CLI's events, as the CLI does in Claude Code's hooks."""

    agent = COPILOT

    def meanings(self) -> tuple[str, ...]:
        if self.name() == "PostToolUse":
            return "PreToolUse", "PostToolUseFailure"
        return (self.name(),)

    def session(self) -> "Json":
        """The chat itself has more than the transcript that is written for hooks."""
        session = super().session()
        workspace = str(session["transcript_path"]).rsplit("/", 3)[0]
        chat = f"{workspace}/chatSessions/{session['session_id']}.jsonl"
        return session | {"transcript_path": chat} if os.path.isfile(chat) else session

    def failure(self) -> str:
        """It does not say whether the command failed, so the daemon looks for an error."""
        output = self.event.get("tool_response")
        return output if isinstance(output, str) else ""

    def adding(self, context: str) -> "Json":
        return super().adding(context) | {"additionalContext": context}


def dialect_of(agent: str, event: "Json") -> Dialect | None:
    """The dialect of an event that came to `agent`'s hook, or None if it needs no translation.

    Cursor and Copilot also run the hooks in Claude Code's settings. Their fields give them away.
    """
    name, borrowed = event.get("hook_event_name"), agent == CLAUDE_CODE.name
    if agent == GEMINI.name:
        return Gemini(event)
    if agent == CURSOR.name or (borrowed and "cursor_version" in event):
        # `connect` tries the hook with an event of Claude Code's.
        return None if name == "SessionStart" else Cursor(event)
    if agent == COPILOT.name or (borrowed and _is_copilots(event)):
        return VsCode(event) if name else CopilotCli(event)
    return None


def is_scripted(agent: str, event: "Json") -> bool:
    """Whether it is a prompt of `codex exec`, which only the head of its transcript tells."""
    if agent != CODEX.name or event["hook_event_name"] != "UserPromptSubmit":
        return False
    if not os.path.isfile(file := str(event.get("transcript_path"))):  # A pipe would block.
        return False
    try:
        with open(file, "rb") as transcript:
            return bool(json.loads(transcript.readline(1 << 20))["payload"]["source"] == "exec")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _is_copilots(event: "Json") -> bool:
    """Claude Code's events have no time, and always name a transcript of its own."""
    transcript = str(event.get("transcript_path") or "").lower()
    is_its_own = transcript.endswith("/events.jsonl") or "/github.copilot-chat/" in transcript
    return "timestamp" in event and (is_its_own or not transcript)


def _decoded(value: object) -> object:
    """Arguments and results may come as a string of JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
