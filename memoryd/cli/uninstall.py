"""The command that removes memoryd from a machine."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from memoryd import unrecorded
from memoryd.agents import CONNECTABLE
from memoryd.cli import connect, daemon, output, service
from memoryd.config.home import Home
from memoryd.config.lock import Holder, find_holder, try_lock
from memoryd.config.settings import load_settings
from memoryd.connect.agents import load_connector
from memoryd.schemas.errors import MemorydError

commands = typer.Typer()

# MEMORYD_HOME may name a folder that holds other things too, so only these are deleted.
_IN_THE_HOME = ("spool", "outbox", unrecorded.FOLDER, "following.json", "connections.json")


@commands.command()
def uninstall(
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Delete the memories, backups and settings too.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before deleting.")] = False,
) -> None:
    """Disconnect every agent, stop the daemon and remove its service. The memories stay."""
    home = Home.locate()
    if delete_data and not (yes or dry_run):
        if not output.can_ask():
            raise typer.BadParameter("there is no terminal to ask on, so add --yes")
        _list("This deletes for good:", _data(home))
        typer.confirm("Go on?", abort=True)
    # The home has the record of what to undo, so it stays while any agent is still connected.
    if faults := _disconnect_all(dry_run):
        raise MemorydError("; ".join(faults) + ". Put that right, and run this again")
    _stop(home, dry_run)
    if not delete_data:
        _list("Your data stays. `memoryd uninstall --delete-data` deletes it:", _data(home))
    elif dry_run:
        _list("Would delete:", _data(home))
    else:
        _list("Deleted:", _delete(home))
    _say_what_else_stays()


def _disconnect_all(dry_run: bool) -> list[str]:
    """Returns what went wrong. One agent's broken settings do not keep the others connected."""
    from memoryd.connect import setup

    faults = []
    for connector in map(load_connector, CONNECTABLE):
        try:
            changed = connect.rewrite(setup.plan_disconnect(connector, os.environ), dry_run)
        except (MemorydError, OSError) as error:
            faults.append(f"{connector.title} was not disconnected: {error}")
        else:
            if changed and not dry_run:
                output.say(f"{connector.title} is disconnected.")
    return faults


def _stop(home: Home, dry_run: bool) -> None:
    from memoryd.connect.system_service import ServiceManager

    if (file := ServiceManager.locate(os.environ).file).exists():
        if dry_run:
            output.say(f"Would remove {file}")
        else:
            service.uninstall()
    if (holder := find_holder(home)) and holder.role == "daemon":
        if dry_run:
            output.say(f"Would stop the daemon, pid {holder.pid}.")
        else:
            daemon.stop_daemon(home)


def _data(home: Home) -> list[Path]:
    """The files and folders that memoryd has made."""
    from memoryd.store.opening import files_of_store

    logs = sorted(home.log_file.parent.glob(f"{home.log_file.name}*"))
    own = [home.config_file, home.token_file, home.daemon_file, home.lock_file]
    own += [home.sync_id_file, home.sync_key_file, home.sign_in_file]
    own += [home.folder / name for name in _IN_THE_HOME]
    store = files_of_store(home, load_settings(home))
    return [path for path in (*store, *own, *logs) if path.exists()]


def _delete(home: Home) -> list[Path]:
    lock = try_lock(home, "command")
    if isinstance(lock, Holder):
        raise MemorydError(f"the memoryd {lock.role} with pid {lock.pid} is using the store")
    with lock:
        paths = _data(home)
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    own = {home.folder, home.config_file.parent, home.log_file.parent}
    for folder in sorted({*own, *(p.parent for p in paths if p.is_relative_to(home.folder))})[::-1]:
        with suppress(OSError):  # It holds something that is not memoryd's.
            folder.rmdir()
    return paths


def _say_what_else_stays() -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    output.say("These stay, for you to remove:")
    output.say(f"  The program, in {sys.prefix}. If pipx put it there: `pipx uninstall memoryd`")
    output.say(f"  Its models, in {HF_HUB_CACHE}, which other programs share")
    output.say("  Any store on PostgreSQL, your exports, and blocks that `rules --write` wrote")


def _list(heading: str, paths: list[Path]) -> None:
    if paths:
        output.say("\n  ".join([heading, *map(str, paths)]))
