"""Cursor: hooks in hooks.json, and the server in mcp.json. The editor and the CLI share both."""

from memoryd.agents import CURSOR
from memoryd.connect.agents.base import (
    Connector,
    Env,
    Routing,
    flat_hooks,
    launch,
    locate,
    server,
    version_for_others,
)
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, unsupported
from memoryd.connect.programs import Programs


def _edits(env: Env, programs: Programs) -> list[Edit]:
    return [
        server(locate(CURSOR.settings["servers"], env), "mcpServers", launch(programs)),
        *flat_hooks(CURSOR, env, programs, "command"),
    ]


def _routing(env: Env, gateway: Gateway) -> Routing:
    raise unsupported("Cursor reaches its models through its own servers")


CONNECTOR = Connector(CURSOR, _edits, _routing, lasting=lambda env: version_for_others(CURSOR, env))
