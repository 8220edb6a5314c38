"""Decoding a tool call, the same for every agent.

A call is stored as its main argument, and then a `name: value` line for each of the others.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from memoryd.agents import Tool, tool_named
from memoryd.reading.shell import Step, read_steps
from memoryd.schemas.records import Turn

if TYPE_CHECKING:
    from memoryd.agents import Part, ToolKind

_READ_CHARS = 32_000
_ARGUMENT = re.compile(r"^([a-z][a-zA-Z_]{0,30}): ", re.MULTILINE)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
# A string in a script, with the name of the argument that it is given as.
_STRING = re.compile(r'(?:(\w+)"?\s*:\s*)?("(?:[^"\\\n]|\\.)*+")(?!\s*:)')
_EDITING = ("edit", "write", "patch", "delete")
_REASONS = ("justification", "explanation", "instruction")
_REASON_CHARS = 1000
_FINISHED = ("completed", "done", "cancelled", "canceled", "deleted")
# A call that was sent to the API with no tool's name.
_UNNAMED = Tool("shell", command="command", folder="workdir")


class PlanStep(NamedTuple):
    text: str
    finished: bool
    id: str = ""


@dataclass(frozen=True)
class Call:
    turn: Turn
    kind: "ToolKind | None"
    """None for a tool that no agent's record has, such as an MCP server's."""
    subject: str = ""
    """Its main argument: a script, a path, a pattern or an address."""
    steps: tuple[Step, ...] = ()
    paths: tuple[str, ...] = ()
    """The files that it changes."""
    added: tuple[str, ...] = ()
    """The lines that it puts into them."""
    plan: tuple[PlanStep, ...] = ()

    @property
    def edits(self) -> bool:
        return self.kind in _EDITING

    @property
    def acting(self) -> list[Step]:
        """The steps that do more than look."""
        return [step for step in self.steps if step.job.purpose != "look"]


def read_call(turn: Turn) -> Call:
    tool, text = tool_named(turn.tool) if turn.tool else _UNNAMED, turn.text[:_READ_CHARS]
    first_line = text.partition("\n")[0]
    if tool is None or text == turn.tool:  # Some histories record only the tool's name.
        return Call(turn, tool.kind if tool else None, "" if tool else first_line)
    if tool.kind == "script" and (inner := _call_in_script(turn)):
        return replace(inner, turn=turn)
    if tool.kind == "patch" or (tool.kind == "shell" and "apply_patch" in first_line):
        added = (line[1:].strip() for line in text.split("\n") if line.startswith("+"))
        paths = dict.fromkeys(map(str.strip, _PATCHED.findall(turn.text)))
        return Call(turn, "patch", paths=tuple(paths), added=tuple(filter(None, added)))
    arguments = _Arguments(tool, text)
    if tool.kind == "shell":
        script = arguments.script()
        return Call(turn, "shell", script, tuple(read_steps(script, arguments.line("folder"))))
    if tool.kind in _EDITING:
        named = [value.partition("\n")[0] for value in arguments.values("path")]
        edited = dict.fromkeys(filter(_is_path, named if _ARGUMENT.match(text) else [first_line]))
        return Call(turn, tool.kind, first_line, paths=tuple(edited), added=arguments.new_lines())
    if tool.kind in ("plan", "step"):
        return Call(turn, tool.kind, plan=arguments.plan())
    return Call(turn, tool.kind, arguments.values("text")[0] if "text" in arguments else first_line)


def _call_in_script(turn: Turn) -> Call | None:
    """The patch or the commands of a script. Some versions of Codex record nothing else of them."""
    strings: dict[str, list[str]] = {"": [], "cmd": [], "workdir": []}
    for name, literal in _STRING.findall(turn.text[:_READ_CHARS]):
        with suppress(ValueError):
            strings.setdefault(name, []).append(json.loads(literal))
    if patches := [text for text in strings[""] if text.startswith("*** Begin Patch")]:
        return read_call(replace(turn, tool="apply_patch", text="\n".join(patches)))
    script, folder = "\n".join(strings["cmd"]), "".join(strings["workdir"][:1])
    return Call(turn, "shell", script, tuple(read_steps(script, folder))) if script else None


def edited_paths(tool: str, call: str) -> tuple[str, ...]:
    """The files that a call changes, for one that is not yet stored."""
    known = tool_named(tool)
    if "apply_patch" not in call and not (known and known.kind in (*_EDITING, "script")):
        return ()  # Reading a shell command costs far more than this.
    return read_call(Turn(0, 0, "", "tool", "call", call, 0, tool=tool)).paths


def reason_for(call: Call) -> str:
    """Why the agent made a call, where its tool asks for that."""
    rows = (row.partition(": ") for row in call.turn.text[-_REASON_CHARS:].split("\n"))
    return next((value for name, _, value in rows if name in _REASONS), "")


def argument_values(turn: Turn) -> str:
    """All that a call was given, without the names of its arguments."""
    return _ARGUMENT.sub("", turn.text[:_READ_CHARS])


class _Arguments:
    def __init__(self, tool: Tool, text: str) -> None:
        self._tool = tool
        self._main, *rest = _ARGUMENT.split(text)
        self._pairs = list(zip(rest[::2], rest[1::2], strict=True))

    def __contains__(self, part: "Part") -> bool:
        return bool(self.values(part))

    def values(self, part: "Part") -> list[str]:
        """Each value of a part. A line of a file may look like an argument, and stays in it."""
        known = {name for names in self._tool.arguments.values() for name in names}
        found: list[list[str]] = []
        wanted = False
        for name, value in self._pairs:
            if name in known:
                wanted = name in self._tool.arguments.get(part, ())
                found += [[value]] if wanted else []
            elif wanted:
                found[-1].append(f"{name}: {value}")
        return ["".join(pieces).strip() for pieces in found]

    def line(self, part: "Part") -> str:
        return next((value.partition("\n")[0] for value in self.values(part)), "")

    def script(self) -> str:
        """The main argument, with any line inside its quotes that looks like another."""
        script, quotes = [self._main], self._main.count('"')
        for name, value in self._pairs:
            if quotes % 2 == 0:
                break
            script.append(f"{name}: {value}")
            quotes += value.count('"')
        return "".join(script).strip()

    def new_lines(self) -> tuple[str, ...]:
        old = {line.strip() for value in self.values("old") for line in value.split("\n")}
        new = (line.strip() for value in self.values("new") for line in value.split("\n"))
        return tuple(line for line in new if line and line not in old and not _is_flag(line))

    def plan(self) -> tuple[PlanStep, ...]:
        parts: tuple[Part, ...] = ("step", "status", "id")
        texts, states, ids = ([v.partition("\n")[0] for v in self.values(p)] for p in parts)
        if self._tool.kind == "step":
            return (
                PlanStep("".join(texts[:1]), "".join(states[:1]) in _FINISHED, "".join(ids[:1])),
            )
        pairs = zip(texts, states, strict=False)
        return tuple(PlanStep(text, state in _FINISHED) for text, state in pairs)


def _is_path(text: str) -> bool:
    return 0 < len(text) < 500 and not text.endswith(":") and text.count(" ") < 4


def _is_flag(line: str) -> bool:
    """Whether it is the tool's own `replace_all: false`, which may follow the new text."""
    return line.lower().startswith(("replace_all: ", "replaceall: "))
