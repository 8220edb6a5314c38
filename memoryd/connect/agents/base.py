"""What describes an agent, and the edits that several agents take in the same shape."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from memoryd.connect.edits import Edit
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
    has_hooks: bool = False
    left_to_do: tuple[str, ...] = ()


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


def hook(file: Path, event: str, programs: Programs) -> Edit:
    command = shlex.join(programs.hook)
    timeout = LAST_HOOK_SECONDS if event == "SessionEnd" else HOOK_SECONDS
    return Edit(
        file=file,
        path=("hooks", event),
        value={"hooks": [{"type": "command", "command": command, "timeout": timeout}]},
        append=True,
        mark={"hooks": [{"command": command}]},
    )
