"""Commands that keep the store safe: backup, restore and reindex."""

import asyncio
import time
from pathlib import Path
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call, local_home
from memoryd.config.settings import load_settings
from memoryd.schemas import operations

commands = typer.Typer()


@commands.command()
def backup(as_json: Json = False) -> None:
    """Make a checked copy of the store. The daemon can go on running."""
    made = call(operations.BACKUP, as_json)
    output.say(f"Backed up to {made.file} ({made.bytes:,} bytes).")


@commands.command()
def backups() -> None:
    """List the backups, oldest first."""
    from memoryd.service.backups import list_backups
    from memoryd.store.opening import database_file

    home = local_home("store")
    settings = load_settings(home)
    files = list_backups(home, settings)
    for file in files:
        output.say(str(file))
    if not database_file(home, settings):
        output.note("memoryd makes no backups of PostgreSQL. Use its own tools, such as pg_dump.")
    elif not files:
        output.note("There are no backups. `memoryd backup` makes one.")


@commands.command()
def restore(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A backup. By default, the newest.")
    ] = None,
) -> None:
    """Go back to a backup, keeping the store that it replaces. Stop the daemon first.

    What was forgotten or revoked since the backup stays so.
    """
    from memoryd.service.backups import restore_backup

    home = local_home("store")
    used, replaced = asyncio.run(restore_backup(home, load_settings(home), file, time.time()))
    output.say(f"Restored {used}.")
    if replaced:
        output.say(f"The store that it replaced is kept as {replaced}.")


@commands.command()
def reindex(as_json: Json = False) -> None:
    """Rebuild all that is derived from the stored text, and mend a damaged index."""
    done = call(operations.REINDEX, as_json)
    if done.mended:
        output.say("An index was damaged, and has been made anew.")
    output.say(f"Reindexed {output.count(done.items, 'item')}; {done.corrected:,} corrected.")
    output.table(
        ("", "before", "after"), [(name, n, getattr(done.after, name)) for name, n in done.before]
    )
