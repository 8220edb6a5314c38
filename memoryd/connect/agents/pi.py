"""Pi: an extension, and the server in mcp.json."""

from memoryd.agents import PI
from memoryd.connect.agents.base import Connector, Env, Routing, launch, locate, plugin, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, Provider, Vendor, names, text
from memoryd.connect.programs import Programs

# By a provider's API, or the name of a built-in one.
_VENDORS: dict[str, Vendor] = {
    "anthropic": "anthropic",
    "anthropic-messages": "anthropic",
    "openai": "openai",
    "openai-completions": "openai",
    "openai-responses": "openai",
}


def _edits(env: Env, programs: Programs) -> list[Edit]:
    # By default Pi shows a server's tools only to scripts, and the model never reads about them.
    return [
        server(
            locate(PI.settings["servers"], env),
            "mcpServers",
            {**launch(programs), "exposure": "direct"},
        ),
        plugin(locate(PI.settings["plugin"], env), "pi.js", programs),
    ]


def _routing(env: Env, gateway: Gateway) -> Routing:
    file = locate(PI.settings["models"], env)
    own = gateway.reader(file)
    known = []
    for name in names(own("providers")):
        vendor = _VENDORS.get(text(own("providers", name, "api")) or name)
        if vendor and (url := text(own("providers", name, "baseUrl"))):
            # Pi's client for Anthropic adds the /v1 itself.
            url = f"{url.rstrip('/')}/v1" if vendor == "anthropic" else url
            known.append(Provider(name, vendor, url))
    default = gateway.reader(file.with_name("settings.json"))("defaultProvider")
    providers = gateway.choose(known, text(default))
    edits = []
    for name, vendor, _ in providers:
        url = gateway.url if vendor == "anthropic" else f"{gateway.url}/v1"
        edits.append(Edit(file=file, path=("providers", name, "baseUrl"), value=url))
        edits.append(gateway.token_edit(file, "providers", name, "headers"))
        # Without this Pi names no session, and its transcript could not be matched to one.
        named = ("providers", name, "compat", "sendSessionAffinityHeaders")
        edits.append(Edit(file=file, path=named, value=True))
    return Routing(providers, edits)


CONNECTOR = Connector(PI, _edits, _routing)
