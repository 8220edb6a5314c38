"""How a command reaches the service, and which project it is about. None of this needs typer."""

from __future__ import annotations

import gc
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from memoryd.cli import output
from memoryd.config.home import Home
from memoryd.config.lock import Holder
from memoryd.schemas.errors import InvalidInputError

if TYPE_CHECKING:
    from memoryd.client.connection import Connection
    from memoryd.schemas.requests import ProjectRef

# More than a batch of turns takes, so that most are gone before the collector looks at them.
YOUNG_OBJECTS = 20_000


def current_project(name: str | None, folder: Path | None = None) -> ProjectRef:
    from memoryd.capture.projects import identify

    try:
        return identify(folder or Path.cwd()) if name is None else name
    except FileNotFoundError as error:
        raise InvalidInputError("the current folder is gone; use --project") from error


def open_connection(*, writes: bool) -> AbstractAsyncContextManager[Connection]:
    from memoryd.client.connection import connect
    from memoryd.config.settings import load_settings

    home = Home.locate()
    return connect(
        home, load_settings(home), writes=writes, on_wait=announce_wait, on_loss=output.note
    )


def announce_wait(holder: Holder) -> None:
    output.note(f"Waiting for the memoryd {holder.role} with pid {holder.pid}, which has the lock.")


def serve_mcp(project: str | None) -> None:
    import asyncio

    from memoryd.mcp.stdio import serve

    resume_collecting()
    asyncio.run(serve(open_connection, lambda folder: current_project(project, folder)))


def resume_collecting() -> None:
    """End the pause of the garbage collector that `main` begins for the imports."""
    if not gc.isenabled():
        gc.freeze()  # What was imported is never looked through again, not even at exit.
        gc.set_threshold(YOUNG_OBJECTS)
        gc.enable()
