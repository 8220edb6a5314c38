"""Claude Code: hooks in settings.json, and the server in .claude.json."""

from collections.abc import Sequence

from memoryd.agents import CLAUDE_CODE
from memoryd.connect.agents.base import Connector, Env, Routing, hooks, launch, locate, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import TOKEN_HEADER, Gateway, Provider, text, unsupported
from memoryd.connect.programs import Programs


def _edits(env: Env, programs: Programs) -> list[Edit]:
    settings = locate(CLAUDE_CODE.settings["main"], env)
    state = locate(CLAUDE_CODE.settings["servers"], env)
    return [
        server(state, "mcpServers", {"type": "stdio", **launch(programs)}),
        *hooks(CLAUDE_CODE, settings, programs),
    ]


def _allowing(env: Env, tools: Sequence[str]) -> list[Edit]:
    file, path = locate(CLAUDE_CODE.settings["main"], env), ("permissions", "allow")
    return [Edit(file=file, path=path, value=f"mcp__memoryd__{t}", append=True) for t in tools]


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = locate(CLAUDE_CODE.settings["main"], env)
    own = gateway.reader(file)

    def variable(name: str) -> str:
        return text(own("env", name)) or env.get(name, "")

    for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"):
        if variable(f"CLAUDE_CODE_USE_{cloud}").lower() not in ("", "0", "false"):
            raise unsupported(
                f"with CLAUDE_CODE_USE_{cloud}, Claude Code would pass the gateway by"
            )
    url = variable("ANTHROPIC_BASE_URL").rstrip("/")
    provider = Provider(CLAUDE_CODE.title, "anthropic", url and f"{url}/v1")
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


CONNECTOR = Connector(CLAUDE_CODE, _edits, _routing, allowing=_allowing)
