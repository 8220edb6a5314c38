"""The command that an agent starts to reach memoryd over MCP."""

import typer

from memoryd.cli.common import Project
from memoryd.cli.reach import serve_mcp

commands = typer.Typer()


@commands.command()
def mcp(project: Project = None) -> None:
    """Serve MCP on standard input and output, until the client closes them."""
    serve_mcp(project)
