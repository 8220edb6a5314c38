"""OpenCode 1 and 2: a plugin, and the server in opencode.json or opencode.jsonc."""

from pathlib import Path
from typing import NamedTuple

from memoryd.agents import OPENCODE
from memoryd.connect.agents.base import Connector, Env, Routing, locate, plugin, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import VENDORS, Gateway, Provider, Vendor, names, text
from memoryd.connect.programs import Programs


class _ProviderKeys(NamedTuple):
    """Where the settings keep each part of a provider."""

    package: tuple[str, ...]
    url: tuple[str, ...]
    headers: tuple[str, ...]


def _folder(env: Env) -> Path:
    usual = locate(OPENCODE.settings["folder"], env)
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

    def keys(name: str) -> _ProviderKeys:
        """OpenCode 2 reads both forms, and ignores the older where a provider has its own."""
        if own("providers", name) is not None:
            at = ("providers", name)
            return _ProviderKeys((*at, "package"), (*at, "settings", "baseURL"), (*at, "headers"))
        at, options = ("provider", name), ("provider", name, "options")
        return _ProviderKeys((*at, "npm"), (*options, "baseURL"), (*options, "headers"))

    known = []
    for name in dict.fromkeys([*names(own("provider")), *names(own("providers")), *VENDORS]):
        package = (text(own(*keys(name).package)) or name).rpartition("/")[2]
        vendor: Vendor = "anthropic" if package == "anthropic" else "openai"
        url = text(own(*keys(name).url))
        if name == vendor:
            url = url or env.get(f"{name.upper()}_BASE_URL")
        if url:
            known.append(Provider(name, vendor, url))
    default = text(own("model", "providerID")) or (text(own("model")) or "").partition("/")[0]
    providers = gateway.choose(known, default)
    edits = []
    for provider in providers:
        edits.append(Edit(file=file, path=keys(provider.name).url, value=f"{gateway.url}/v1"))
        edits.append(gateway.token_edit(file, *keys(provider.name).headers))
    return Routing(providers, edits)


CONNECTOR = Connector(OPENCODE, _edits, _routing)
