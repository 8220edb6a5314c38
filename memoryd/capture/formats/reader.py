"""What the readers of all formats share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from zlib import crc32

from memoryd.capture.formats.values import Json, call_text, moment
from memoryd.capture.projects import identify, repository_under
from memoryd.reading.calls import edited_paths
from memoryd.schemas.records import TITLE_OPENING, TITLE_SPEAKER, Author
from memoryd.schemas.requests import NewTurn, ProjectRef
from memoryd.schemas.settings import Limits
from memoryd.store.project_keys import plain_folder
from memoryd.text.authorship import is_from_agent

Turns = Iterator[NewTurn]

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_LABEL = 1000


class Sent(NamedTuple):
    """Enough of a turn to withdraw it later."""

    source_id: str
    former_id: str | None
    at: datetime | None


class Reader(ABC):
    """Converts one file's records to turns. It keeps state, so it can follow a growing file."""

    agent: ClassVar[str | None] = None

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        self.path = path
        self.limits = limits
        self.project: ProjectRef | None = project
        self.session = session_in_name(path.name)  # It is used if the header is broken.
        self.parent: str | None = None
        self.at: datetime | None = None
        self.folder: str | None = None
        self.branch: str | None = None
        # These describe the turns of the current record, as in `NewTurn`.
        self.route = "transcript"
        self.copied_from: str | None = None
        self.portable_id = False
        self.leaves_out = False
        """The current record is known to be no part of the conversation."""
        self._tools: dict[str, str] = {}
        self._titles: list[str] = []
        self._in_plain_folder = False
        self._edited: set[str] = set()

    @staticmethod
    @abstractmethod
    def claims(record: Json) -> bool:
        """Whether a record shows its file to be in this format."""

    @abstractmethod
    def feed(self, record: Json, position: int) -> Turns:
        """The turns of the next record. `position` counts records, broken ones too, from 1."""

    def flush(self) -> Turns:
        """The turns that waited for the end of what is written so far."""
        yield from ()

    @classmethod
    def places(cls, usual: Path, env: Mapping[str, str]) -> list[Path]:
        """Where the agent writes its transcripts, and then where else it keeps some."""
        return [usual]

    def locate(self, folder: str, remote: str | None = None) -> None:
        """Set the project from the session's first folder. A later `cd` does not change it."""
        self.folder = self.folder or _label(folder)
        if self.project is None and folder:
            self.project = identify(folder, remote, patient=True)
            self._in_plain_folder = bool(plain_folder(self.project.keys))

    def _follow_edits(self, tool: str, call: str) -> None:
        """A session that began in a folder of repositories belongs to the first that it changes."""
        for file in edited_paths(tool, call):
            if file in self._edited:
                continue
            self._edited.add(file)
            if self.folder and (root := repository_under(self.folder, file)):
                self.project, self._in_plain_folder = identify(root, patient=True), False
                return

    def set_branch(self, branch: str) -> None:
        self.branch = _label(branch) or self.branch

    def set_time(self, *candidates: object) -> None:
        """Use the first candidate that parses as a time, or else keep the previous time."""
        self.at = next(filter(None, map(moment, candidates)), self.at)

    def set_session(self, session: str, parent: str = "") -> None:
        self.session = f"{parent}/{session}" if parent else session
        self.parent = parent or None

    def prompt(self, source_id: str, text: str, author: Author = "person") -> Turns:
        """What the agent was told. Only a person's words have the role `user`."""
        if self.parent:
            return self._turn(source_id, text, role="assistant", speaker="parent agent")
        if is_from_agent(text):
            return self._turn(source_id, text, role="assistant", speaker="agent", author="agent")
        if author != "person":
            return self._turn(source_id, text, role="assistant", speaker=author, author=author)
        return self._turn(source_id, text, role="user")

    def reply(self, source_id: str, text: str, speaker: str | None = None) -> Turns:
        return self._turn(source_id, text, role="assistant", speaker=speaker)

    def summary(self, source_id: str, text: str) -> Turns:
        return self._turn(source_id, text, role="assistant", form="summary")

    def named(self, title: str) -> Turns:
        """The user gave the session this name. An agent may record the same one many times."""
        if title.strip() and self._titles[-1:] != [title]:
            self._titles.append(title)
            source_id = f"title-{len(self._titles)}-{crc32(title.encode(errors='replace')):x}"
            fields = {"role": "assistant", "author": "harness", "speaker": TITLE_SPEAKER}
            yield from self._turn(source_id, TITLE_OPENING + title, **fields)

    def call(self, source_id: str, call_id: str, tool: str, arguments: object) -> Turns:
        self._tools[call_id] = tool
        text = call_text(arguments) or tool
        if self._in_plain_folder:
            self._follow_edits(tool, text)
        return self._turn(
            source_id,
            text,
            role="tool",
            form="call",
            tool=tool or None,
            call_id=call_id or None,
        )

    def tool_of(self, call_id: str) -> str:
        """The tool of a call that has no result yet."""
        return self._tools.get(call_id, "")

    def result(
        self, source_id: str, call_id: str, text: str, *, failed: bool, tool: str = "", **more: Any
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
            **more,
        )

    def declined(self, source_id: str, call_id: str, text: str, words: str = "") -> Turns:
        """The result of a call that the user stopped, and the `words` that they gave as to why."""
        if not words.strip():
            return self.result(source_id, call_id, text, failed=False, declined=True)
        return self._with_words(source_id, call_id, text, [words.strip()], declined=True)

    def answered(self, source_id: str, call_id: str, answers: Iterable[tuple[str, str]]) -> Turns:
        """The result of a call that put questions to the user, and each question's answer."""
        said = [f"{_as_question(question)} {answer}".strip() for question, answer in answers]
        return self._with_words(source_id, call_id, "The user answered.", said, declined=False)

    def withdraw(self, turns: Iterable[Sent]) -> Turns:
        for source_id, former_id, at in turns:
            yield self._new(source_id, "", role="user", withdrawn=True, former_id=former_id, at=at)

    def _with_words(
        self, source_id: str, call_id: str, text: str, said: list[str], *, declined: bool
    ) -> Turns:
        """Older stores hold all of this as one result, under `source_id`."""
        asker = None if declined else self.tool_of(call_id) or None
        yield from self.result(
            f"{source_id}:end", call_id, text, failed=False, declined=declined, former_id=source_id
        )
        for index, words in enumerate(said):
            yield from self._turn(
                block_id(f"{source_id}:said", index),
                words,
                role="user",
                author="person",
                tool=asker,
                former_id=source_id,
            )

    def _turn(self, source_id: str, text: str, **fields: Any) -> Turns:
        if text.strip():
            yield self._new(source_id, text, at=self.at, **fields)

    def _new(self, source_id: str, text: str, **fields: Any) -> NewTurn:
        return NewTurn(
            project=self.project or identify(self.path.parent.name),
            session=self.session,
            parent=self.parent,
            source_id=source_id,
            text=text,
            agent=self.agent,
            file=str(self.path),
            folder=self.folder,
            branch=self.branch,
            route=self.route,
            copied_from=self.copied_from,
            portable_id=self.portable_id,
            **fields,
        )


def sent(turn: NewTurn) -> Sent:
    return Sent(turn.source_id, turn.former_id, turn.at)


def session_in_name(name: str) -> str:
    """Agents put the session's id in the file's name."""
    named = _UUID.search(name)
    return named[0] if named else Path(name).stem


def block_id(record_id: str, index: int) -> str:
    return f"{record_id}:{index}" if index else record_id


def _label(text: str) -> str | None:
    """A detail that is out of shape is left out, so that it does not cost the turn."""
    return text[:_LONGEST_LABEL] if text.strip() and text.isprintable() else None


def _as_question(text: str) -> str:
    text = " ".join(text.split())
    return text if not text or text.endswith(("?", "\uff1f")) else f"{text.rstrip('.:')}?"
