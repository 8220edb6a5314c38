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
    named = str(folder.absolute()) if folder else settings.folder
    path = home.resolve(named) if named else None
    if new_key or key:
        given = read_key(key) if key else None
        if path:
            _check_fit(path, given)
        save_key(home, given)
        carry = " Carry it to your other machines, but not in the folder." if new_key else ""
        output.note(f"The key is in {home.sync_key_file}.{carry}")
        if not path:
            return
    if not path:
        raise typer.BadParameter("name a folder, or set sync.folder")
    chosen = settings.model_dump(include={"keep_local", "tool_output"})
    _print(call(operations.SYNC, as_json, folder=str(path), **chosen))


def _check_fit(path: Path, key: bytes | None) -> None:
    """A key that does not fit the folder would stop every later round. None is a new one."""
    from memoryd.service.sync.folder import PLAIN, Folder

    folder = Folder(path, "", key)
    try:
        seals = folder.seals() if path.exists() or not path.parent.is_dir() else set()
    except OSError as error:
        raise InvalidInputError(f"cannot sync through {path}: {error.strerror}") from None
    if not seals or (key and folder.seal in seals):
        return
    if seals == {PLAIN}:
        fault = "is in use without a key. To encrypt, begin a new, empty folder and delete this one"
    elif key:
        fault = "is encrypted with another key than that"
    else:
        fault = "already has a key. Bring it from the machine that made it, and use --key FILE"
    raise InvalidInputError(f"no key was saved: {path} {fault}")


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
