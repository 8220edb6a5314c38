"""Which folder a client of the stdio server works in.

An agent starts the server in that folder. An editor starts it in the user's home, or in `/`.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from memoryd import git

WAIT_SECONDS = 2

Json = dict[str, Any]


class Workspace:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._has_roots = False
        self._ids = count(1)
        self._asked: dict[str, asyncio.Future[object]] = {}

    def greet(self, capabilities: object) -> None:
        """Take note of what the client announced in `initialize`."""
        self._has_roots = isinstance(capabilities, dict) and "roots" in capabilities

    def answer(self, request_id: str, result: object) -> None:
        """Take the client's reply to a question of ours."""
        if (asked := self._asked.pop(request_id, None)) and not asked.done():
            asked.set_result(result)

    async def folder(self) -> Path | None:
        """The folder that the editor has open, or None if the current one is the answer."""
        if _started_in_repository():
            return None
        from_cursor = os.environ.get("WORKSPACE_FOLDER_PATHS", "").partition(",")[0]
        named = unquote((await self._first_root()).removeprefix("file://")) or from_cursor
        return Path(named) if named.startswith("/") else None

    async def _first_root(self) -> str:
        """It is asked for at each call, since a window can open another folder."""
        if not self._has_roots:
            return ""
        request_id = f"roots-{next(self._ids)}"
        asked = self._asked[request_id] = asyncio.get_running_loop().create_future()
        self._send({"jsonrpc": "2.0", "id": request_id, "method": "roots/list"})
        with suppress(TimeoutError):
            match await asyncio.wait_for(asked, WAIT_SECONDS):
                case {"roots": [{"uri": str(uri)}, *_]}:
                    return uri
        self._asked.pop(request_id, None)
        return ""


def _started_in_repository() -> bool:
    """The home does not count, even if its dotfiles are kept in git."""
    try:
        return git.find_root(str(Path.cwd())) not in (None, str(Path.home()))
    except (OSError, RuntimeError):
        return False
