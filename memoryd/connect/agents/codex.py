"""Codex: hooks in hooks.json, and the server in config.toml."""

from memoryd.connect.agents.base import Agent, Env, Routing, folder, hook, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, Provider, text, unsupported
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


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = folder(env, "CODEX_HOME", ".codex") / "config.toml"
    own = gateway.reader(file)
    in_profile = own("profiles", own("profile"), "model_provider") if text(own("profile")) else None
    name = text(in_profile) or text(own("model_provider")) or "openai"
    if name == "openai":
        # The built-in provider takes no headers, and would open a WebSocket.
        url = text(own("openai_base_url")) or env.get("OPENAI_BASE_URL")
        login = gateway.reader(file.with_name("auth.json"))
        if not url and login("tokens") and not login("OPENAI_API_KEY"):
            raise unsupported(
                "Codex is signed in with ChatGPT, whose API the gateway does not relay"
            )
        table = ("model_providers", "memoryd")
        choice = ("profiles", str(own("profile"))) if in_profile else ()
        edits = [
            Edit(file=file, path=(*choice, "model_provider"), value="memoryd"),
            Edit(file=file, path=(*table, "name"), value="memoryd"),
            Edit(file=file, path=(*table, "requires_openai_auth"), value=True),
        ]
    else:
        table, edits = ("model_providers", name), []
        if not (url := text(own(*table, "base_url"))):
            raise unsupported(f"Codex's provider {name} has no base_url in {file}")
    provider = Provider(name, "openai", url)
    gateway.require(provider)
    edits.append(Edit(file=file, path=(*table, "base_url"), value=f"{gateway.url}/v1"))
    return Routing([provider], [*edits, gateway.token_edit(file, *table, "http_headers")])


AGENT = Agent(
    "codex",
    "Codex",
    _edits,
    _routing,
    has_hooks=True,
    left_to_do=("In Codex, type /hooks and trust memoryd's hooks. They do not run until you do.",),
)
