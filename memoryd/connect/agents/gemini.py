"""Gemini CLI: hooks and the server in settings.json."""

from collections.abc import Sequence

from pydantic import JsonValue

from memoryd.agents import GEMINI
from memoryd.connect.agents.base import Connector, Env, Routing, hooks, launch, locate, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, unsupported
from memoryd.connect.programs import Programs


def _edits(env: Env, programs: Programs) -> list[Edit]:
    file = locate(GEMINI.settings["main"], env)
    return [
        server(file, "mcpServers", launch(programs)),
        *hooks(GEMINI, file, programs),
    ]


def _allowing(env: Env, tools: Sequence[str]) -> list[Edit]:
    file = locate(GEMINI.settings["main"], env).parent / "policies" / "memoryd.toml"
    # At the lowest priority, any rule of the user's own comes first.
    rule: dict[str, JsonValue] = {"mcpName": "memoryd", "decision": "allow", "priority": 0}
    return [Edit(file=file, path=("rule",), value=[rule | {"toolName": tool} for tool in tools])]


def _routing(env: Env, gateway: Gateway) -> Routing:
    raise unsupported("the gateway does not relay Gemini's API")


CONNECTOR = Connector(GEMINI, _edits, _routing, allowing=_allowing)
