"""OpenCode: the server in opencode.json or opencode.jsonc."""

from pathlib import Path

from memoryd.connect.agents.common import Agent, Env, folder, server
from memoryd.connect.edits import Edit
from memoryd.connect.programs import Programs


def _settings(env: Env) -> Path:
    if chosen := env.get("OPENCODE_CONFIG"):
        return Path(chosen).absolute()
    usual = folder(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    commented = Path(env.get("OPENCODE_CONFIG_DIR") or usual, "opencode.jsonc").absolute()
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
        )
    ]


AGENT = Agent("opencode", "OpenCode", _edits)
