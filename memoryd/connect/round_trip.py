"""Running the commands as the agent will. Both only read, so the test leaves no memory behind."""

import asyncio
import json
import subprocess
import tempfile

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from memoryd.connect.programs import Programs

PATIENCE_SECONDS = 60


def server_problem(programs: Programs) -> str | None:
    command, *arguments = programs.server
    server = StdioServerParameters(command=command, args=arguments, env=programs.server_env)

    async def ask() -> str | None:
        async with asyncio.timeout(PATIENCE_SECONDS), Client(stdio_client(server, log)) as client:
            reply = await client.call_tool("context", {})
        said = " ".join(part.text for part in reply.content if part.type == "text")
        return f"the MCP server answered with an error: {said}" if reply.is_error else None

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            return asyncio.run(ask())
        except Exception:
            log.seek(0)
            last_words = log.read().strip().rpartition("\n")[2]
            return f"the MCP server did not answer: {last_words or 'it gave no reason'}"


def hook_problem(programs: Programs, *, to_daemon: bool) -> str | None:
    """With no daemon the hook is only started, since it would spool an event."""
    # An event with no folder belongs to no project, so the daemon answers it with nothing.
    event = {"hook_event_name": "SessionStart", "session_id": "connect"} if to_daemon else {}
    try:
        done = subprocess.run(
            programs.hook,
            input=json.dumps(event).encode(),
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return f"the hook did not run: {error}"
    return "the hook got no answer from the daemon in time" if done.stdout else None
