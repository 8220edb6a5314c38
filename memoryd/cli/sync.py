"""The command that exchanges changes with the user's other machines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call, local_home
from memoryd.cli.output import count
from memoryd.config.settings import load_settings
from memoryd.config.sync_key import read_key, save_key
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.replies import MachineStatus, Synced

commands = typer.Typer()


@commands.command()
def sync(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FOLDER]", help="A folder that your machines share. By default, `sync.folder`."
        ),
    ] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="First make a key, with which all is encrypted.")
    ] = False,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="First take the key of another machine.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Exchange sessions, notes and what was forgotten with your other machines, through a folder.

    Without a key, whoever can read the folder can read your conversations.
    """
    if new_key and key:
        raise typer.BadParameter("choose either --new-key or --key")
    home = local_home("sync folder")
    settings = load_settings(home).sync
    if new_key or key:
        save_key(home, read_key(key) if key else None)
        carry = " Carry it to your other machines, but not in the folder." if new_key else ""
        output.note(f"The key is in {home.sync_key_file}.{carry}")
        if not (folder or settings.folder):
            return
    if not (folder or settings.folder):
        raise typer.BadParameter("name a folder, or set sync.folder")
    path = home.resolve(str(folder.absolute()) if folder else settings.folder)
    try:
        path.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InvalidInputError(f"cannot sync through {path}: {reason}") from None
    chosen = settings.model_dump(include={"keep_local", "tool_output"})
    _print(call(operations.SYNC, as_json, folder=str(path), **chosen))


def print_machines(machines: Sequence[MachineStatus], *, problems: bool = True) -> None:
    for machine in machines:
        output.say(f"Sync:   {machine.name}, last heard from {output.when(machine.last_heard)}")
        if machine.problem and problems:
            output.say(f"        Left for later: {machine.problem}", "yellow")


def _print(reply: Synced) -> None:
    received = _items(reply.turns_received, reply.memories_received)
    output.say(f"Received {received}. Sent {_items(reply.turns_sent, reply.memories_sent)}.")
    if reply.forgotten:
        items = count(reply.forgotten, "item")
        output.say(f"Forgot what another machine had forgotten, in {items}.")
    if reply.rewritten:
        output.say(f"Took what was forgotten out of {count(reply.rewritten, 'file')}.")
    for reason in reply.left:
        output.say(f"Left for later: {reason}", "yellow")
    print_machines(reply.machines, problems=False)
    if not reply.machines:
        output.note("No other machine has used this folder yet.")
    if not reply.encrypted:
        output.note(f"Not encrypted: whoever can read {reply.folder} can read your conversations.")


def _items(turns: int, memories: int) -> str:
    return f"{count(turns, 'turn')} and {count(memories, 'memory', 'memories')}"
