"""Claude Code: hooks in settings.json, and the server in .claude.json."""

from memoryd.connect.agents.common import Agent, Env, folder, hook, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.programs import Programs

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUseFailure",
    "Stop",
    "SubagentStop",
    "PreCompact",
    "SessionEnd",
)


def _edits(env: Env, programs: Programs) -> list[Edit]:
    settings = folder(env, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    state = folder(env, "CLAUDE_CONFIG_DIR", "") / ".claude.json"
    return [
        server(state, "mcpServers", {"type": "stdio", **launch(programs)}),
        *(hook(settings, event, programs) for event in EVENTS),
    ]


AGENT = Agent("claude-code", "Claude Code", _edits, has_hooks=True)
