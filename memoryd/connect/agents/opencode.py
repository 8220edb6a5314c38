"""OpenCode 1 and 2: a plugin, and the server in opencode.json or opencode.jsonc."""

from pathlib import Path

from memoryd.connect.agents.base import Agent, Env, Routing, folder, plugin, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, Provider, Vendor, names, text
from memoryd.connect.programs import Programs

_VENDORS: dict[str, Vendor] = {"@ai-sdk/anthropic": "anthropic", "@ai-sdk/openai": "openai"}


def _folder(env: Env) -> Path:
    usual = folder(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    return Path(env.get("OPENCODE_CONFIG_DIR") or usual).absolute()


def _settings(env: Env) -> Path:
    if chosen := env.get("OPENCODE_CONFIG"):
        return Path(chosen).absolute()
    commented = _folder(env) / "opencode.jsonc"
    return commented if commented.exists() else commented.with_suffix(".json")


def _edits(env: Env, programs: Programs) -> list[Edit]:
    return [
        server(
            _settings(env),
            "mcp",
            {
                "type": "local",
                "command": [*programs.server],
                "environment": {**programs.server_env},
            },
        ),
        plugin(_folder(env) / "plugins/memoryd.js", "opencode.js", programs),
    ]


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = _settings(env)
    own = gateway.reader(file)
    known = []
    for name in dict.fromkeys([*names(own("provider")), "anthropic", "openai"]):
        vendor = _VENDORS.get(text(own("provider", name, "npm")) or f"@ai-sdk/{name}")
        url = text(own("provider", name, "options", "baseURL"))
        if name == vendor:
            url = url or env.get(f"{name.upper()}_BASE_URL")
        if url:
            known.append(Provider(name, vendor or "openai", url))
    providers = gateway.choose(known, (text(own("model")) or "").partition("/")[0])
    edits = []
    for provider in providers:
        options = ("provider", provider.name, "options")
        edits.append(Edit(file=file, path=(*options, "baseURL"), value=f"{gateway.url}/v1"))
        edits.append(gateway.token_edit(file, *options, "headers"))
    return Routing(providers, edits)


AGENT = Agent("opencode", "OpenCode", _edits, _routing)
