"""The command that an agent starts to reach memoryd over MCP."""

import asyncio

import typer

from memoryd.cli.calls import Project, open_connection, project_here

commands = typer.Typer()


@commands.command()
def mcp(project: Project = None) -> None:
    """Serve MCP on standard input and output, until the client closes them."""
    from memoryd.mcp.stdio import serve

    asyncio.run(serve(open_connection, lambda: project_here(project)))
