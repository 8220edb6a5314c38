"""Gemini CLI's hook events in Claude Code's vocabulary, and the answers in Gemini's.

The hook imports this, so it needs only the standard library.
"""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT = ("session_id", "transcript_path", "cwd", "source")


def translate_event(event: "dict[str, Any]", *, remote: bool) -> "dict[str, Any] | None":
    """The event to send to the daemon, or None if there is nothing to ask or to capture."""
    name, tool = event["hook_event_name"], event.get("tool_name")
    arguments = event.get("tool_input") or {}
    fields: dict[str, Any] = {}
    if name == "BeforeAgent":
        name, fields = "UserPromptSubmit", {"prompt": event.get("prompt")}
    elif name == "AfterAgent":
        # This joins all that was said since the prompt, so it would match no turn of the
        # transcript, and be stored beside them. A remote daemon has no transcript.
        reply = event.get("prompt_response", "").removesuffix("[no response text]")
        name, fields = "Stop", {"last_assistant_message": reply} if remote else {}
    elif name == "BeforeTool" and tool == "invoke_agent":
        name, fields = "SubagentStart", {"agent_id": os.urandom(8).hex()}
    elif name == "AfterTool" and tool in ("replace", "write_file"):
        # BeforeTool cannot add context, so the file's past comes with the result of the edit.
        edit = {"file_path": arguments.get("file_path")}
        name, fields = "PreToolUse", {"tool_name": "Edit", "tool_input": edit}
    elif name == "AfterTool" and (error := _failure(event)):
        name = "PostToolUseFailure"
        fields = {"tool_name": "Bash", "tool_input": arguments, "error": error}
    elif name not in ("SessionStart", "SessionEnd"):
        return None
    return {"hook_event_name": name, **{key: event.get(key) or None for key in _KEPT}, **fields}


def translate_answer(event: "dict[str, Any]", output: str) -> str:
    """What to print for Gemini's own `event`, given what the daemon answered."""
    answer = json.loads(output or "{}")
    if added := answer.get("hookSpecificOutput"):
        added["hookEventName"] = event["hook_event_name"]
        if event["hook_event_name"] == "BeforeTool":  # A subagent has only its prompt to go by.
            prompt = f"{event['tool_input']['prompt']}\n\n{added.pop('additionalContext')}"
            added["tool_input"] = event["tool_input"] | {"prompt": prompt}  # It replaces them all.
    return json.dumps(answer) if answer else ""


def _failure(event: "dict[str, Any]") -> str:
    """What a command printed, if it failed. Gemini names the exit code only then."""
    content = (event.get("tool_response") or {}).get("llmContent")
    if event.get("tool_name") != "run_shell_command" or not isinstance(content, str):
        return ""
    printed, failed, _ = content.rpartition("\nExit Code: ")
    return (printed.partition("Output: ")[2] or printed) if failed else ""
