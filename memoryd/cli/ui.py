"""The command that opens the dashboard."""

import asyncio
import webbrowser
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.calls import open_connection
from memoryd.dashboard.signin import CODE_SECONDS, INVITE, Invite
from memoryd.schemas.errors import MemorydError

commands = typer.Typer()


@commands.command()
def ui(
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the link, and open no browser.")
    ] = False,
) -> None:
    """Open the dashboard in a browser, signed in."""
    link = asyncio.run(_link())
    if not only_print and webbrowser.open(link):
        output.note("Opened the dashboard. If you do not see it, run `memoryd ui --print`.")
    else:
        output.say(link)
        output.note(f"This link signs in one browser, within {CODE_SECONDS} seconds.")


async def _link() -> str:
    from memoryd.client.http import Client

    async with open_connection(writes=False) as connection:
        if not isinstance(connection, Client):
            raise MemorydError("the dashboard needs the daemon: start it with `memoryd run`")
        invitation = await connection.call(INVITE, Invite())
        return connection.locate()[0] + invitation.path
