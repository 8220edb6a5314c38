"""The command that an agent starts to reach memoryd over MCP."""

import typer

from memoryd.cli.common import Project, current_project, open_connection

commands = typer.Typer()


@commands.command()
def mcp(project: Project = None) -> None:
    """Serve MCP on standard input and output, until the client closes them."""
    import asyncio

    from memoryd.mcp.stdio import serve

    asyncio.run(serve(open_connection, lambda: current_project(project)))
