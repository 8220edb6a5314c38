"""What describes an agent, and the edits that several agents take in the same shape."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from memoryd.connect.edits import Edit
from memoryd.connect.files import WholeFile
from memoryd.connect.gateway import Gateway, Provider
from memoryd.connect.programs import Programs

Env = Mapping[str, str]
HOOK_SECONDS = 10
LAST_HOOK_SECONDS = 3  # Agents allow little time as they exit.


class Routing(NamedTuple):
    """The edits that send these providers' requests through the gateway."""

    providers: list[Provider]
    edits: list[Edit]


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    edits: Callable[[Env, Programs], list[Edit]]
    routing: Callable[[Env, Gateway], Routing]
    left_to_do: tuple[str, ...] = ()
    lasting: Callable[[Env], list[Edit]] = lambda _: []
    """Edits that the agent's past sessions depend on. They become the user's, and stay."""


def folder(env: Env, variable: str, default: str) -> Path:
    """The folder that `variable` names, or else `default` in the user's home."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default)).absolute()


def server(file: Path, section: str, entry: Mapping[str, JsonValue]) -> Edit:
    """The MCP server's entry. Any entry named `memoryd` counts as it, even if edited."""
    value = {key: part for key, part in entry.items() if part}
    return Edit(file=file, path=(section, "memoryd"), value=value, mark={})


def launch(programs: Programs) -> dict[str, JsonValue]:
    command, *arguments = programs.server
    return {"command": command, "args": [*arguments], "env": {**programs.server_env}}


def hook(
    file: Path, event: str, programs: Programs, tools: str | None = None, *, per_second: int = 1
) -> Edit:
    """A hook for `event`, or only for the matching `tools`. `per_second` scales its timeout."""
    command = shlex.join(programs.hook)
    timeout = per_second * (LAST_HOOK_SECONDS if event == "SessionEnd" else HOOK_SECONDS)
    group: dict[str, JsonValue] = {"matcher": tools} if tools else {}
    group["hooks"] = [{"type": "command", "command": command, "timeout": timeout}]
    mark: JsonValue = {"hooks": [{"command": command}]}
    return Edit(file=file, path=("hooks", event), value=group, append=True, mark=mark)


def plugin(file: Path, source: str, programs: Programs) -> Edit:
    """A plugin in one file: the hook's command, what all plugins share, and the agent's part."""
    header = (
        "// `memoryd connect` writes this file, and `memoryd disconnect` removes it.\n"
        f"const HOOK = {json.dumps(programs.hook)}\n"
    )
    parts = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("session.js", source)
    )
    return Edit(file=file, path=WholeFile.PATH, value="\n".join([header, *parts]))
