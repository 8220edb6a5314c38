"""The `memoryd` command and its groups of commands."""

import sys
from collections.abc import MutableMapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from memoryd.cli import output
from memoryd.cli.reach import resume_collecting

# The modules whose `commands` make up the command line, in the order of the help.
GROUPS = (
    "recall",
    "mcp",
    "memories",
    "notes",
    "rules",
    "forget",
    "redact",
    "projects",
    "history",
    "daemon",
    "tokens",
    "service",
    "connect",
    "uninstall",
    "transfer",
    "sync",
    "workers",
    "doctor",
    "backups",
)
# Commands that scripts run often, and that need not wait for the groups before theirs.
_GROUP_OF = {"import": "transfer", "status": "workers", "wait": "workers"}


class _LazyCommands(TyperGroup):
    """Imports GROUPS in turn, only until it has the command. So the first start soonest."""

    def __init__(self, **options: Any) -> None:
        self._unread = iter(GROUPS)
        super().__init__(**options)

    @property
    def commands(self) -> MutableMapping[str, Any]:
        self._read_until(None)
        return self._commands

    @commands.setter
    def commands(self, commands: MutableMapping[str, Any]) -> None:
        self._commands = commands

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _GROUP_OF and cmd_name not in self._commands:
            return self._read(_GROUP_OF[cmd_name])[cmd_name]
        self._read_until(cmd_name)
        return self._commands.get(cmd_name)

    def _read_until(self, name: str | None) -> None:
        while name not in self._commands and (group := next(self._unread, None)):
            self._commands.update(self._read(group))

    def _read(self, group: str) -> MutableMapping[str, Any]:
        holder = typer.Typer(rich_markup_mode=self.rich_markup_mode)
        holder.add_typer(import_module(f"memoryd.cli.{group}").commands)
        return get_group(holder).commands


app = typer.Typer(
    name="memoryd",
    cls=_LazyCommands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown" if output.is_terminal(sys.stdout) else None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        output.say(f"memoryd {version('memoryd')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A lasting, exact memory for coding agents."""
    resume_collecting()
