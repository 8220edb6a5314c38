"""Commands for the daemon: run, stop, logs and ui."""

import asyncio
import html
import os
import signal
import sys
import time
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from memoryd.cli import log_file, output
from memoryd.cli.common import announce_wait, local_home, open_connection
from memoryd.client.connection import HttpConnection
from memoryd.config.home import Home, write_private
from memoryd.config.lock import RETRY_SECONDS, find_holder
from memoryd.config.settings import load_settings
from memoryd.dashboard.signin import CODE_SECONDS, INVITE, Invite
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.records import WorkerName

commands = typer.Typer()

STOP_SECONDS = 30


@commands.command()
def run(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 picks a free one."),
    ] = None,
    only: Annotated[
        Literal["api", "workers"] | None,
        typer.Option(help="Take one role, and leave the other to other nodes on PostgreSQL."),
    ] = None,
) -> None:
    """Run the daemon in the foreground."""
    # The server takes the signal over once there is something to finish.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    home = Home.locate()
    options = {"MEMORYD_SERVER__PORT": port, "MEMORYD_SERVER__ONLY": only}
    chosen = {name: str(value) for name, value in options.items() if value is not None}
    settings = load_settings(home, {**os.environ, **chosen})

    from memoryd.api.app import create_app
    from memoryd.daemon.process import serve

    serve(home, settings, partial(create_app, connected=_connected_agents), announce_wait)


def _connected_agents() -> list[str]:
    from memoryd.connect.setup import connected

    return sorted(connected(os.environ))


@commands.command()
def stop() -> None:
    """Stop the daemon, and wait until it has. Work that is left goes on at its next start."""
    stop_daemon(local_home("process"))


def stop_daemon(home: Home) -> None:
    holder = find_holder(home)
    if holder is None or holder.role != "daemon":
        output.note("No daemon is running.")
        return
    if not _has_open(holder.pid, home.lock_file):
        raise MemorydError("the daemon runs in a container or as another user: stop it there")
    with suppress(ProcessLookupError):
        os.kill(int(holder.pid), signal.SIGTERM)
    deadline = time.monotonic() + STOP_SECONDS
    while find_holder(home) == holder:
        if time.monotonic() > deadline:
            raise MemorydError(f"the daemon, pid {holder.pid}, is still running: see its log")
        time.sleep(RETRY_SECONDS)
    output.say(f"Stopped the daemon, pid {holder.pid}.")


def _has_open(pid: str, file: Path) -> bool:
    """Whether that process has the file open. A container's pid means another process here."""
    if not pid.isdecimal() or int(pid) == 0:
        return False
    if sys.platform != "linux":
        return int(pid) > 1  # There is no /proc to ask.
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if descriptor.samefile(file):
                    return True
    return False


@commands.command()
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="Past events to print.")] = 100,
    worker: Annotated[WorkerName | None, typer.Option(help="Only this worker's events.")] = None,
    level: Annotated[
        log_file.Level, typer.Option(case_sensitive=False, help="The least level to print.")
    ] = "debug",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
) -> None:
    """Print the daemon's log."""
    file = local_home("log").log_file
    if not file.exists():
        output.note(f"There is no log at {file} yet: `memoryd run` writes it.")
    last = min(lines, sys.maxsize)
    for event in log_file.read(file, last=last, follow=follow, worker=worker, level=level):
        if as_json:
            output.say_json(event)
        else:
            _print_event(event)


def _print_event(event: log_file.Event) -> None:
    time, level, name = (str(event.pop(key, "")) for key in ("timestamp", "level", "event"))
    exception = event.pop("exception", None)
    fields = " ".join(f"{key}={value}" for key, value in event.items())
    tones: dict[str, output.Tone] = {"debug": "dim", "info": "plain", "warning": "yellow"}
    output.say(f"{time} {level:<7} {name}  {fields}".rstrip(), tones.get(level, "red"))
    if exception:
        output.say(str(exception), "dim")


@commands.command()
def ui(
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the link, and open no browser.")
    ] = False,
) -> None:
    """Open the dashboard in a browser, signed in."""
    link = asyncio.run(_link())
    opened = not only_print and webbrowser.open(page_leading_to(link).as_uri())
    if opened:  # A sandboxed browser may be unable to read the page.
        output.note("Opened the dashboard. If you do not see it, use this:")
    output.say(link)
    output.note(f"This link signs in one browser, within {CODE_SECONDS} seconds.")


def page_leading_to(link: str) -> Path:
    """Every user of the machine can read a browser's arguments, so the link goes in a file."""
    home = Home.locate()
    home.create()
    page = f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">\n'
    try:
        write_private(home.sign_in_file, page)
    except OSError as error:
        cause = f"cannot write {home.sign_in_file}: {error.strerror}"
        raise MemorydError(f"{cause}. `memoryd ui --print` needs no file") from error
    return home.sign_in_file


async def _link() -> str:
    async with open_connection(writes=False) as connection:
        if not isinstance(connection, HttpConnection):
            raise MemorydError("the dashboard needs the daemon: start it with `memoryd run`")
        invitation = await connection.call(INVITE, Invite())
        return connection.locate().url + invitation.path
