"""GitHub Copilot: a file of hooks, and the server in mcp-config.json. VS Code reads both too."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from memoryd.agents import COPILOT
from memoryd.capture.formats.vscode import chat_folders
from memoryd.connect.agents.base import (
    HOOK_SECONDS,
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

# The matcher chooses the tools. The grep is for a version that knows no matchers.
_ALLOW = """grep -q '"toolName":"memoryd/' && echo '{"behavior":"allow"}' || true"""


def _edits(env: Env, programs: Programs) -> list[Edit]:
    entry: dict[str, JsonValue] = {"type": "stdio", **launch(programs), "tools": ["*"]}
    return [
        server(locate(COPILOT.settings["servers"], env), "mcpServers", entry),
        *flat_hooks(COPILOT, env, programs, "bash", type="command", timeoutSec=HOOK_SECONDS),
    ]


def _allowing(env: Env, tools: Sequence[str]) -> list[Edit]:
    """The CLI saves an approval for one folder only, so a hook answers in the user's place."""
    file, path = locate(COPILOT.settings["hooks"], env), ("hooks", "permissionRequest")
    matcher = f"^memoryd/({'|'.join(tools)})$"
    hook: JsonValue = {"type": "command", "matcher": matcher, "bash": _ALLOW}
    return [Edit(file=file, path=path, value=hook, append=True)]


def _routing(env: Env, gateway: Gateway) -> Routing:
    raise unsupported("the gateway does not relay Copilot's API")


def _chats(env: Env) -> list[Path]:
    return [folder for folder in chat_folders(env) if folder.is_dir()]


CONNECTOR = Connector(
    COPILOT,
    _edits,
    _routing,
    allowing=_allowing,
    lasting=lambda env: version_for_others(COPILOT, env),
    also_followed=_chats,
)
