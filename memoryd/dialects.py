"""An agent's hook events in Claude Code's vocabulary, and the answers in the agent's own.

The hook imports this, so it needs only the standard library.
"""

import json
import os

from memoryd.agents import Agent, Dialect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT = ("session_id", "transcript_path", "cwd", "source")


def translate_event(
    agent: Agent, event: "dict[str, Any]", *, remote: bool
) -> "dict[str, Any] | None":
    """The event to send to the daemon, or None if there is nothing to ask or to capture."""
    meanings = {known.name: known.means for known in agent.events}
    for name in meanings.get(event["hook_event_name"], ()):
        if (fields := _fields(agent, event, name, remote=remote)) is not None:
            kept = {key: event.get(key) or None for key in _KEPT}
            return {"hook_event_name": name, **kept, **fields}
    return None


def translate_answer(agent: Agent, event: "dict[str, Any]", output: str) -> str:
    """What to print for the agent's own `event`, given what the daemon answered."""
    answer = json.loads(output or "{}")
    if added := answer.get("hookSpecificOutput"):
        added["hookEventName"] = event["hook_event_name"]
        if agent.kind_of(event.get("tool_name")) == "subagent":  # It has only its prompt to go by.
            given = event["tool_input"]
            name = agent.tools[event["tool_name"]].arguments["prompt"][0]
            prompt = f"{given[name]}\n\n{added.pop('additionalContext')}"
            added["tool_input"] = given | {name: prompt}  # This replaces all the arguments.
    return json.dumps(answer) if answer else ""


def _fields(
    agent: Agent, event: "dict[str, Any]", name: str, *, remote: bool
) -> "dict[str, Any] | None":
    """The fields of Claude Code's event `name`, or None if `event` is not one of those."""
    assert agent.dialect
    kind, arguments = agent.kind_of(event.get("tool_name")), event.get("tool_input") or {}
    if name == "UserPromptSubmit":
        return {"prompt": event.get("prompt")}
    if name == "Stop":
        # This joins all that was said since the prompt, so it would match no turn of the
        # transcript, and be stored beside them. A remote daemon has no transcript.
        reply = event.get(agent.dialect.reply, "").removesuffix(agent.dialect.no_reply)
        return {"last_assistant_message": reply} if remote else {}
    if name == "SubagentStart":
        return {"agent_id": os.urandom(8).hex()} if kind == "subagent" else None
    if name == "PreToolUse":
        if kind not in ("edit", "write"):
            return None
        path = agent.tools[event["tool_name"]].value("path", arguments)
        return {"tool_name": "Edit", "tool_input": {"file_path": path}}
    if name == "PostToolUseFailure":
        error = _failure(agent.dialect, event) if kind == "shell" else ""
        return {"tool_name": "Bash", "tool_input": arguments, "error": error} if error else None
    return {}


def _failure(dialect: Dialect, event: "dict[str, Any]") -> str:
    """What a command printed, if it failed."""
    result = (event.get("tool_response") or {}).get(dialect.result)
    if not isinstance(result, str):
        return ""
    printed, failed, _ = result.rpartition(dialect.failure_label)
    return (printed.partition(dialect.output_label)[2] or printed) if failed else ""
