"""What a connector is, and the edits that several agents take in the same shape."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from memoryd.agents import Agent, Place
from memoryd.connect.edits import Edit, lookup
from memoryd.connect.files import SettingsFile, WholeFile
from memoryd.connect.gateway import Gateway, Provider
from memoryd.connect.leftovers import PLUGIN_HEADER
from memoryd.connect.programs import Programs

Env = Mapping[str, str]
HOOK_SECONDS = 10
LAST_HOOK_SECONDS = 3  # Agents allow little time as they exit.


class Routing(NamedTuple):
    """The edits that send these providers' requests through the gateway."""

    providers: list[Provider]
    edits: list[Edit]


@dataclass(frozen=True)
class Connector:
    """The edits that connect an agent."""

    agent: Agent
    edits: Callable[[Env, Programs], list[Edit]]
    routing: Callable[[Env, Gateway], Routing]
    left_to_do: tuple[str, ...] = ()
    allowing: Callable[[Env, Sequence[str]], list[Edit]] = lambda _env, _tools: []
    """The edits that let it call these of memoryd's tools without asking the user."""
    lasting: Callable[[Env], list[Edit]] = lambda _: []
    """Edits that the agent's past sessions depend on. They become the user's, and stay."""
    also_followed: Callable[[Env], list[Path]] = lambda _: []
    """Where it writes sessions, besides its usual folder."""

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def title(self) -> str:
        return self.agent.title


def locate(place: Place, env: Env) -> Path:
    return Path(place.locate(env, env.get("HOME") or str(Path.home())) or "").absolute()


def server(file: Path, section: str, entry: Mapping[str, JsonValue]) -> Edit:
    """The MCP server's entry. Any entry named `memoryd` counts as it, even if edited."""
    value = {key: part for key, part in entry.items() if part}
    return Edit(file=file, path=(section, "memoryd"), value=value, mark={})


def launch(programs: Programs) -> dict[str, JsonValue]:
    command, *arguments = programs.server
    return {"command": command, "args": [*arguments], "env": {**programs.server_env}}


def hooks(agent: Agent, file: Path, programs: Programs) -> list[Edit]:
    """A hook for each of the agent's events, in the shape that Claude Code's settings have."""
    command = shlex.join(programs.hook)
    mark: JsonValue = {"hooks": [{"command": command}]}
    edits = []
    for event in agent.events:
        seconds = LAST_HOOK_SECONDS if "SessionEnd" in event.means else HOOK_SECONDS
        timeout = seconds * agent.timeout_units_per_second
        group: dict[str, JsonValue] = {"matcher": event.matcher} if event.matcher else {}
        group["hooks"] = [{"type": "command", "command": command, "timeout": timeout}]
        path = ("hooks", event.name)
        edits.append(Edit(file=file, path=path, value=group, append=True, mark=mark))
    return edits


def flat_hooks(
    agent: Agent, env: Env, programs: Programs, command_key: str, **options: JsonValue
) -> list[Edit]:
    """The same for a file that has a version, and a plain list of commands for each event."""
    file = locate(agent.settings["hooks"], env)
    mark: dict[str, JsonValue] = {command_key: shlex.join(programs.hook)}
    return [
        _version(file),
        *(
            Edit(
                file=file, path=("hooks", event.name), value=options | mark, append=True, mark=mark
            )
            for event in agent.events
        ),
    ]


def version_for_others(agent: Agent, env: Env) -> list[Edit]:
    """The version of such a file, if it has other hooks: without it they would not run."""
    file = locate(agent.settings["hooks"], env)
    events = lookup(SettingsFile.read(file).settings(), ("hooks",))
    lists = events.values() if isinstance(events, dict) else ()
    entries = [entry for listed in lists if isinstance(listed, list) for entry in listed]
    return [_version(file)] if any("memoryd" not in str(entry) for entry in entries) else []


def _version(file: Path) -> Edit:
    return Edit(file=file, path=("version",), value=1)


def plugin(file: Path, source: str, programs: Programs) -> Edit:
    """A plugin in one file: the hook's command, what all plugins share, and the agent's part."""
    header = f"{PLUGIN_HEADER}const HOOK = {json.dumps(programs.hook)}\n"
    parts = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("session.js", source)
    )
    return Edit(file=file, path=WholeFile.PATH, value="\n".join([header, *parts]))
