"""The commands that an agent is told to run, and a trial run of them."""

import asyncio
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memoryd import remote
from memoryd.agents import CONNECTABLE
from memoryd.config.home import Home
from memoryd.schemas.errors import NotFoundError

_PLATFORM_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Programs:
    server: list[str]
    server_env: dict[str, str]
    hook: list[str]

    @classmethod
    def locate(cls, agent: str, env: Mapping[str, str]) -> "Programs":
        """Paths are absolute and the home is named: an agent may not have this environment."""
        hook = [_installed("memoryd-hook", env), agent]
        server_env = {name: env[name] for name in _PLATFORM_FOLDERS if env.get(name)}
        if env.get("MEMORYD_HOME"):
            folder = str(Home.locate(env).folder)
            hook += ["--home", folder]
            server_env = {"MEMORYD_HOME": folder}
        if agent in CONNECTABLE and env.get("MEMORYD_URL", "").strip():
            server_env[remote.FILE_VARIABLE] = remote.file_of(str(Home.locate(env).folder), agent)
        return cls([_installed("memoryd", env), "mcp"], server_env, hook)

    def problem(self, *, to_daemon: bool) -> str | None:
        """Run the commands as the agent will, storing nothing. Returns what failed, if any."""
        return self.server_problem() or self.hook_problem(to_daemon=to_daemon)

    def server_problem(self) -> str | None:
        from mcp import Client, StdioServerParameters  # Slow to import.
        from mcp.client.stdio import stdio_client

        command, *arguments = self.server
        server = StdioServerParameters(command=command, args=arguments, env=self.server_env)

        async def ask() -> str | None:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                Client(stdio_client(server, log)) as client,
            ):
                reply = await client.call_tool("context", {})
            said = " ".join(part.text for part in reply.content if part.type == "text")
            return f"the MCP server answered with an error: {said}" if reply.is_error else None

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                return asyncio.run(ask())
            except Exception:
                log.seek(0)
                last_line = log.read().strip().rpartition("\n")[2]
                return f"the MCP server did not answer: {last_line or 'it gave no reason'}"

    def hook_problem(self, *, to_daemon: bool) -> str | None:
        """With no daemon, the hook gets an empty event, since it would spool a real one."""
        # With no folder the event has no project, so the daemon's answer is empty.
        event = {"hook_event_name": "SessionStart", "session_id": "connect"} if to_daemon else {}
        try:
            done = subprocess.run(
                self.hook,
                input=json.dumps(event).encode(),
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            return f"the hook did not run: {error}"
        return "the hook got no answer from the daemon in time" if done.stdout else None


def _installed(name: str, env: Mapping[str, str]) -> str:
    for folders in (sysconfig.get_path("scripts"), Path(sys.argv[0]).parent, env.get("PATH", "")):
        if found := shutil.which(name, path=folders):
            return str(Path(found).absolute())
    raise NotFoundError(f"the {name} command was not found; install memoryd again")
