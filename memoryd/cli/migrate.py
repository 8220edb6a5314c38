"""The command that moves a store between SQLite and PostgreSQL."""

import asyncio
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.calls import own_home
from memoryd.cli.output import count
from memoryd.config.settings import load_settings

commands = typer.Typer()


@commands.command()
def migrate(
    to: Annotated[
        str,
        typer.Option(
            metavar="URL", help="An empty store: `postgresql://…` or `sqlite:///ABSOLUTE/PATH`."
        ),
    ],
) -> None:
    """Copy the store into another, and check the copy. Stop every daemon first.

    The store stays as it is. If the copy is interrupted, run this again to resume it.
    """
    from memoryd.config.log import configure_command_logging
    from memoryd.service.transfer.migrate import migrate_store

    configure_command_logging()
    home = own_home("store")
    settings = load_settings(home)
    with output.progress() as bar:
        task = bar.add_task("Copying", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        target, counts = asyncio.run(migrate_store(home, settings, to, show))
    output.say(
        f"Copied {count(counts['turn'], 'turn')}, {count(counts['memory'], 'memory', 'memories')},"
        f" {count(counts['distillation'], 'distillation')} and {count(counts['token'], 'token')}"
        f" to {target}. Counts and checksums agree."
    )
    output.say("Vectors are made again once a daemon runs; keywords find everything meanwhile.")
    output.say(
        f"To use it, set `store.url` in {home.config_file}, or MEMORYD_STORE__URL, to that URL."
    )
