"""Gemini CLI: hooks and the server in settings.json."""

from memoryd.connect.agents.base import Agent, Env, Routing, folder, hook, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.gateway import Gateway, unsupported
from memoryd.connect.programs import Programs

# Each event, with the tools that it is for. PreCompress is left out: it fires before every request
# to the model, whether or not anything is then compressed.
EVENTS = {
    "SessionStart": None,
    "BeforeAgent": None,
    "BeforeTool": "^invoke_agent$",
    "AfterTool": "^(replace|write_file|run_shell_command)$",
    "AfterAgent": None,
    "SessionEnd": None,
}


def _edits(env: Env, programs: Programs) -> list[Edit]:
    file = folder(env, "GEMINI_CLI_HOME", "") / ".gemini/settings.json"
    return [
        server(file, "mcpServers", launch(programs)),
        *(hook(file, event, programs, tools, per_second=1000) for event, tools in EVENTS.items()),
    ]


def _routing(env: Env, gateway: Gateway) -> Routing:
    raise unsupported("the gateway does not relay Gemini's API")


AGENT = Agent("gemini", "Gemini CLI", _edits, _routing)
