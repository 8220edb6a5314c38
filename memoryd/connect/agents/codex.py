"""Codex: hooks in hooks.json, and the server in config.toml."""

from memoryd.connect.agents.common import Agent, Env, folder, hook, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.programs import Programs

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",  # Codex has no event for failures alone.
    "Stop",
    "SubagentStop",
    "PreCompact",
    "SessionEnd",
)


def _edits(env: Env, programs: Programs) -> list[Edit]:
    codex = folder(env, "CODEX_HOME", ".codex")
    return [
        server(codex / "config.toml", "mcp_servers", launch(programs)),
        *(hook(codex / "hooks.json", event, programs) for event in EVENTS),
    ]


AGENT = Agent(
    "codex",
    "Codex",
    _edits,
    has_hooks=True,
    left_to_do=("In Codex, type /hooks and trust memoryd's hooks. They do not run until you do.",),
)
