"""Running a command, and how it reports errors and exits."""

import io
import os
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType

from memoryd.cli import output, quick
from memoryd.schemas.errors import MemorydError

INTERRUPTED = 130
CLEANUP_SECONDS = 2


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGINT, _interrupt)
    try:
        if not quick.run(sys.argv[1:]):
            from memoryd.cli.app import app

            app(prog_name="memoryd")
        _exit(0)
    except KeyboardInterrupt:
        _exit(INTERRUPTED)
    except Exception as error:
        if os.environ.get("MEMORYD_TRACEBACK"):
            raise
        if not isinstance(error, BrokenPipeError):  # As after `| head`, which is no news.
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
