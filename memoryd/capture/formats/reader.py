"""What the readers of all formats share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from memoryd.capture.formats.values import Json, call_text, moment
from memoryd.capture.projects import identify
from memoryd.schemas.requests import NewTurn, ProjectRef
from memoryd.schemas.settings import Limits

Turns = Iterator[NewTurn]

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Reader(ABC):
    """Converts one file's records to turns. It keeps state, so it can follow a growing file."""

    agent: ClassVar[str | None] = None
    usual_folder: ClassVar[tuple[str, str, str] | None] = None
    """The variable that names the agent's folder, its default under the user's home, and the
    subfolder that holds the transcripts."""

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        self.path = path
        self.limits = limits
        self.project: ProjectRef | None = project
        # Agents put the session's id in the file's name. It is used if the header is broken.
        named = _UUID.search(path.name)
        self.session = named[0] if named else path.stem
        self.parent: str | None = None
        self.at: datetime | None = None
        self._tools: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def claims(record: Json) -> bool:
        """Whether a record shows its file to be in this format."""

    @abstractmethod
    def feed(self, record: Json, position: int) -> Turns:
        """The turns of the next record. `position` counts records, broken ones too, from 1."""

    def locate(self, folder: str, remote: str | None = None) -> None:
        """Set the project from the session's first folder. A later `cd` does not change it."""
        if self.project is None and folder:
            self.project = identify(folder, remote)

    def set_time(self, *candidates: object) -> None:
        """Use the first candidate that parses as a time, or else keep the previous time."""
        self.at = next(filter(None, map(moment, candidates)), self.at)

    def set_session(self, session: str, parent: str = "") -> None:
        self.session = f"{parent}/{session}" if parent else session
        self.parent = parent or None

    def prompt(self, source_id: str, text: str) -> Turns:
        if self.parent:
            return self._turn(source_id, text, role="assistant", speaker="parent agent")
        return self._turn(source_id, text, role="user")

    def reply(self, source_id: str, text: str, speaker: str | None = None) -> Turns:
        return self._turn(source_id, text, role="assistant", speaker=speaker)

    def summary(self, source_id: str, text: str) -> Turns:
        return self._turn(source_id, text, role="assistant", form="summary")

    def call(self, source_id: str, call_id: str, tool: str, arguments: object) -> Turns:
        self._tools[call_id] = tool
        return self._turn(
            source_id,
            call_text(arguments) or tool,
            role="tool",
            form="call",
            tool=tool or None,
            call_id=call_id or None,
        )

    def result(
        self, source_id: str, call_id: str, text: str, *, failed: bool, tool: str = ""
    ) -> Turns:
        # A silent result is kept: that a command now passes is often the point.
        return self._turn(
            source_id,
            text if text.strip() else "(no output)",
            role="tool",
            form="result",
            tool=self._tools.pop(call_id, "") or tool or None,
            call_id=call_id or None,
            failed=failed,
        )

    def _turn(self, source_id: str, text: str, **fields: Any) -> Turns:
        if text.strip():
            yield NewTurn(
                project=self.project or identify(self.path.parent.name),
                session=self.session,
                parent=self.parent,
                source_id=source_id,
                text=text,
                at=self.at,
                agent=self.agent,
                file=str(self.path),
                **fields,
            )


def block_id(record_id: str, index: int) -> str:
    return f"{record_id}:{index}" if index else record_id
