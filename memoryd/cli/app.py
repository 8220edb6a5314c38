"""The `memoryd` command: its groups of commands, and how it reports errors and exits."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import MutableMapping
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from memoryd.cli import output
from memoryd.schemas.errors import MemorydError

INTERRUPTED = 130
CLEANUP_SECONDS = 2

# The modules whose `commands` make up the command line, in the order of the help.
GROUPS = (
    "recall",
    "mcp",
    "memories",
    "forget",
    "redact",
    "projects",
    "daemon",
    "tokens",
    "service",
    "connect",
    "transfer",
    "workers",
    "backups",
)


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
        self._read_until(cmd_name)
        return self._commands.get(cmd_name)

    def _read_until(self, name: str | None) -> None:
        while name not in self._commands and (group := next(self._unread, None)):
            holder = typer.Typer(rich_markup_mode=self.rich_markup_mode)
            holder.add_typer(import_module(f"memoryd.cli.{group}").commands)
            self._commands.update(get_group(holder).commands)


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
    if not gc.isenabled():
        gc.freeze()  # What was imported is never looked through again, not even at exit.
        gc.enable()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGINT, _interrupt)
    try:
        app(prog_name="memoryd")
    except Exception as error:
        if os.environ.get("MEMORYD_TRACEBACK"):
            raise
        output.note(f"memoryd: {_explain(error)}", "red")
        # Output that could not be written would fail again, and noisily, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _exit(1)
    except SystemExit as done:
        _exit(done.code if isinstance(done.code, int) else int(bool(done.code)))


def _exit(code: int) -> None:
    """Exit. Skip Python's shutdown while a model is loading, since that thread would abort."""
    if any(thread.name == "model loading" for thread in threading.enumerate()):
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    sys.exit(code)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Handle Ctrl-C, forcing the exit if clean-up hangs on a thread that cannot be stopped."""
    deadline = threading.Timer(CLEANUP_SECONDS, os._exit, [INTERRUPTED])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


def _explain(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _explain(error.exceptions[0])
        case MemorydError():
            return str(error)
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}" if error.filename else reason
    return f"unexpected {type(error).__name__}: {error} (MEMORYD_TRACEBACK=1 shows where)"
