"""Cursor: hooks in hooks.json, and the server in mcp.json. The editor and the CLI share both."""

from collections.abc import Sequence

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
from memoryd.connect.edits import Edit, lookup
from memoryd.connect.files import SettingsFile
from memoryd.connect.gateway import Gateway, unsupported
from memoryd.connect.programs import Programs


def _edits(env: Env, programs: Programs) -> list[Edit]:
    return [
        server(locate(CURSOR.settings["servers"], env), "mcpServers", launch(programs)),
        *flat_hooks(CURSOR, env, programs, "command"),
    ]


def _allowing(env: Env, tools: Sequence[str]) -> list[Edit]:
    """Only a list that is there is added to: a new one would replace that of Cursor's settings."""
    lists = (
        ("editor's permissions", ("mcpAllowlist",), "memoryd:{}"),
        ("command line", ("permissions", "allow"), "Mcp(memoryd:{})"),
    )
    edits = []
    for place, path, entry in lists:
        file = locate(CURSOR.settings[place], env)
        if isinstance(lookup(SettingsFile.read(file).settings(), path), list):
            edits += [Edit(file=file, path=path, value=entry.format(t), append=True) for t in tools]
    return edits


def _routing(env: Env, gateway: Gateway) -> Routing:
    raise unsupported("Cursor reaches its models through its own servers")


CONNECTOR = Connector(
    CURSOR,
    _edits,
    _routing,
    allowing=_allowing,
    lasting=lambda env: version_for_others(CURSOR, env),
    left_to_do=("If Cursor asks before memoryd's `recall` or `note`, add it to the allowlist.",),
)
