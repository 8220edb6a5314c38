"""Commands for the daemon's process: run, token and logs."""

import os
import signal
import sys
from typing import Annotated

import typer

from memoryd.cli import log_file, output
from memoryd.cli.calls import announce_wait
from memoryd.daemon.access import current_token, rotate_token
from memoryd.daemon.config import load_settings
from memoryd.daemon.home import Home
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import WorkerName

commands = typer.Typer()


@commands.command()
def run(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 picks a free one."),
    ] = None,
) -> None:
    """Run the daemon in the foreground."""
    # The server takes the signal over once there is something to finish.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    home = Home.locate()
    chosen = {} if port is None else {"MEMORYD_SERVER__PORT": str(port)}
    settings = load_settings(home, {**os.environ, **chosen})

    from memoryd.api.server import serve

    serve(home, settings, announce_wait)


@commands.command()
def token(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace it. The old one stops working at once.")
    ] = False,
) -> None:
    """Print the token for the HTTP API."""
    home = _own_home("token")
    output.say(rotate_token(home) if rotate else current_token(home))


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
    file = _own_home("log").log_file
    if not file.exists():
        output.note(f"There is no log at {file} yet: `memoryd run` writes it.")
    last = min(lines, sys.maxsize)
    for event in log_file.read(file, last=last, follow=follow, worker=worker, level=level):
        if as_json:
            output.say_json(event)
        else:
            _print_event(event)


def _own_home(wanted: str) -> Home:
    if os.environ.get("MEMORYD_URL"):
        raise InvalidInputError(f"MEMORYD_URL names another daemon, whose {wanted} is in its home")
    return Home.locate()


def _print_event(event: log_file.Event) -> None:
    time, level, name = (str(event.pop(key, "")) for key in ("timestamp", "level", "event"))
    exception = event.pop("exception", None)
    fields = " ".join(f"{key}={value}" for key, value in event.items())
    tones: dict[str, output.Tone] = {"debug": "dim", "info": "plain", "warning": "yellow"}
    output.say(f"{time} {level:<7} {name}  {fields}".rstrip(), tones.get(level, "red"))
    if exception:
        output.say(str(exception), "dim")
