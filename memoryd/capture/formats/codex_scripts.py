"""What a script ran in Codex's code mode, from the events that Codex records beside it."""

from typing import NamedTuple

from memoryd.capture.formats.values import Json, is_failure, mapping, prose, string


class Step(NamedTuple):
    tool: str
    arguments: object
    output: str
    failed: bool
    declined: bool


def step_of(item: Json) -> Step | None:
    """The call that a completed item stands for, in the shape that a direct call has."""
    declined = item.get("status") == "declined"
    failed = item.get("status") == "failed" or is_failure(item.get("exit_code"))
    streams = "\n".join(filter(None, (string(item.get("stdout")), string(item.get("stderr")))))
    arguments: object
    match item.get("type"):
        case "CommandExecution":
            tool, arguments = "exec_command", {"command": item.get("command")}
            output = string(item.get("aggregated_output")) or streams
        case "FileChange":
            tool, arguments, output = "apply_patch", _patch(mapping(item.get("changes"))), streams
        case "McpToolCall":
            tool = f"mcp__{string(item.get('server'))}__{string(item.get('tool'))}"
            arguments, result = item.get("arguments"), mapping(item.get("result"))
            error = string(mapping(item.get("error")).get("message"))
            output, failed = prose(result.get("content")) or error, failed or bool(error)
        case _:
            return None
    return Step(tool, arguments, output, failed and not declined, declined)


def _patch(changes: Json) -> str:
    lines = ["*** Begin Patch"]
    for path, value in changes.items():
        change = mapping(value)
        kind = string(change.get("type")) or "update"
        lines.append(f"*** {kind.capitalize()} File: {path}")
        if moved_to := string(change.get("move_path")):
            lines.append(f"*** Move to: {moved_to}")
        if kind == "add":
            lines += [f"+{line}" for line in string(change.get("content")).splitlines()]
        lines += string(change.get("unified_diff")).splitlines()
    return "\n".join([*lines, "*** End Patch"])
