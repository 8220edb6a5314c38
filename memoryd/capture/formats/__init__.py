"""The formats of transcript. To add one, write a `Reader` and list it in `READERS`."""

from collections.abc import Mapping
from pathlib import Path

from memoryd.agents import AGENTS
from memoryd.capture.formats.aider import AiderReader
from memoryd.capture.formats.api import ApiReader
from memoryd.capture.formats.claude_code import ClaudeCodeReader
from memoryd.capture.formats.codex import CodexReader
from memoryd.capture.formats.copilot import CopilotReader
from memoryd.capture.formats.cursor import CursorEditorReader, CursorReader
from memoryd.capture.formats.gemini import GeminiReader
from memoryd.capture.formats.opencode import OpenCodeReader
from memoryd.capture.formats.pi import PiReader
from memoryd.capture.formats.reader import Reader
from memoryd.capture.formats.specstory import SpecStoryReader
from memoryd.capture.formats.vscode import VsCodeReader

# The first to claim a record reads the file, so the loosest claims come last.
READERS: tuple[type[Reader], ...] = (
    SpecStoryReader,
    AiderReader,
    CodexReader,
    CopilotReader,
    VsCodeReader,
    CursorEditorReader,
    CursorReader,
    PiReader,
    OpenCodeReader,
    GeminiReader,
    ApiReader,
    ClaudeCodeReader,
)


def usual_folders(env: Mapping[str, str]) -> dict[str, Path]:
    """Where each agent writes its transcripts, whether or not that exists yet."""
    return {agent: places[0] for agent, places in usual_places(env).items()}


def usual_places(env: Mapping[str, str]) -> dict[str, list[Path]]:
    """The same, followed by where else each agent keeps some. Only `env` says where home is."""
    home = env.get("HOME") or env.get("USERPROFILE")
    folders: dict[str, list[Path]] = {}
    for reader in READERS:
        agent = AGENTS.get(reader.agent or "")
        if agent and agent.history and (usual := agent.history.locate(env, home)):
            places = [*folders.get(agent.name, ()), *reader.places(Path(usual), env)]
            folders[agent.name] = list(dict.fromkeys(places))
    return dict(sorted(folders.items()))
