"""Claude Code: hooks in settings.json, and the server in .claude.json."""

from memoryd.connect.agents.base import Agent, Env, Routing, folder, hook, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import TOKEN_HEADER, Gateway, Provider, text, unsupported
from memoryd.connect.programs import Programs

# Each event, with the tools that it is for.
EVENTS = {
    "SessionStart": None,
    "SubagentStart": None,
    "UserPromptSubmit": None,
    "PreToolUse": "Edit|MultiEdit|NotebookEdit|Write",
    "PostToolUseFailure": None,
    "Stop": None,
    "SubagentStop": None,
    "PreCompact": None,
    "PostCompact": None,
    "SessionEnd": None,
}


def _edits(env: Env, programs: Programs) -> list[Edit]:
    settings = folder(env, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    state = folder(env, "CLAUDE_CONFIG_DIR", "") / ".claude.json"
    return [
        server(state, "mcpServers", {"type": "stdio", **launch(programs)}),
        *(hook(settings, event, programs, tools) for event, tools in EVENTS.items()),
    ]


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = folder(env, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    own = gateway.reader(file)

    def variable(name: str) -> str:
        return text(own("env", name)) or env.get(name, "")

    for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"):
        if variable(f"CLAUDE_CODE_USE_{cloud}").lower() not in ("", "0", "false"):
            raise unsupported(
                f"with CLAUDE_CODE_USE_{cloud}, Claude Code would pass the gateway by"
            )
    url = variable("ANTHROPIC_BASE_URL").rstrip("/")
    provider = Provider("Claude Code", "anthropic", url and f"{url}/v1")
    gateway.require(provider)
    lines = variable("ANTHROPIC_CUSTOM_HEADERS").splitlines()
    theirs = [line for line in lines if not line.lower().startswith(TOKEN_HEADER)]
    headers = "\n".join([*theirs, f"{TOKEN_HEADER}: {gateway.token}"])
    edits = [
        Edit(file=file, path=("env", "ANTHROPIC_BASE_URL"), value=gateway.url),
        Edit(file=file, path=("env", "ANTHROPIC_CUSTOM_HEADERS"), value=headers, secret=True),
        Edit(file=file, path=("env", "CLAUDE_CODE_GATEWAY_HINT_HEADERS"), value="1"),
    ]
    return Routing([provider], edits)


AGENT = Agent("claude-code", "Claude Code", _edits, _routing)
