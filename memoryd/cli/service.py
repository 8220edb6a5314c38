"""Commands that have systemd or launchd run the daemon."""

import os
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.config.home import Home
from memoryd.config.lock import find_holder
from memoryd.config.settings import PREFIX, load_settings
from memoryd.schemas.errors import MemorydError

commands = typer.Typer()
service = typer.Typer(no_args_is_help=True, help="Have systemd or launchd run the daemon.")
commands.add_typer(service, name="service")


@service.command()
def install(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the unit or agent, and change nothing.")
    ] = False,
) -> None:
    """Start the daemon now and at each login. Installing again restarts it."""
    from memoryd.connect.system_service import ServiceManager

    home, manager = Home.locate(), ServiceManager.locate(os.environ)
    load_settings(home, {})  # As the service will read them.
    if dry_run:
        output.say(manager.text(os.environ).rstrip())
        return
    if (holder := find_holder(home)) and holder.role == "daemon" and not manager.loaded():
        raise MemorydError(f"a daemon is already running as pid {holder.pid}; stop it first")
    manager.install(os.environ)
    output.say(f"Wrote {manager.file}")
    output.say("The daemon is started, and will be at each login.", "green")
    if unseen := sorted(name for name in os.environ if name.startswith(PREFIX) and "__" in name):
        names = ", ".join(unseen)
        output.say(f"It does not see {names}. Put settings in {home.config_file}.", "yellow")


@service.command()
def uninstall() -> None:
    """Stop the daemon and remove its service. What it remembers stays."""
    from memoryd.connect.system_service import ServiceManager

    manager = ServiceManager.locate(os.environ)
    if not manager.file.exists():
        output.say("The service is not installed.")
        return
    manager.uninstall()
    output.say(f"Removed {manager.file}")


def offer(*, ask: bool) -> bool:
    """Offer on a terminal to install the service, and tell whether it was installed."""
    from memoryd.connect.system_service import ServiceManager

    on_terminal = output.can_ask()
    if not (ask and on_terminal and ServiceManager.locate(os.environ).present):
        return False
    if not typer.confirm("Run the daemon as a service, now and at each login?", default=True):
        return False
    try:
        install()
    except MemorydError as error:  # The agent is connected all the same.
        output.say(f"The service did not start: {error}", "yellow")
        return False
    return True
