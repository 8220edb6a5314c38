"""Pi: the server in mcp.json."""

from memoryd.connect.agents.common import Agent, Env, folder, launch, server
from memoryd.connect.edits import Edit
from memoryd.connect.programs import Programs


def _edits(env: Env, programs: Programs) -> list[Edit]:
    file = folder(env, "PI_CODING_AGENT_DIR", ".pi/agent") / "mcp.json"
    # By default Pi shows a server's tools only to scripts, and the model never reads about them.
    return [server(file, "mcpServers", {**launch(programs), "exposure": "direct"})]


AGENT = Agent("pi", "Pi", _edits)
