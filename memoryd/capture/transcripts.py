"""Reading a transcript of any known format: whole, or as it grows, each byte once."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ConfigDict, ValidationError

from memoryd.capture.coverage import Coverage
from memoryd.capture.formats import READERS, aider, cursor_storage, opencode_storage, specstory
from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.records import Record, parse, read_compressed, read_records
from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError
from memoryd.schemas.requests import NewTurn, Text
from memoryd.schemas.settings import MIB, Limits

# What agents keep beside their transcripts. Some of it is credentials, so none of it is opened.
_SIDECARS = ("*.meta.json", "sessions-index.json", "logs.json", "auth.json", "*-auth.json")

COMPRESSED = ".zst"

_BLANK = b" \t\r\n\0\xef\xbb\xbf"
_CHECKED_BYTES = 256
# A row may be committed this long after the time that it bears.
_LATE_COMMIT_SECONDS = 60


class Unreadable(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: Text
    line: int | None = None
    """None if the error concerns the whole file."""
    reason: Text


class PassedOver(Unreadable):
    """The file was read without a fault, but most of its text gave no turn."""


class Transcript:
    """Detects a file's format and converts its records, which are fed in order, to turns."""

    def __init__(
        self, path: Path, *, limits: Limits, project: str | None = None, tell_loss: bool = False
    ) -> None:
        self._path = path
        self._limits = limits
        self._tell_loss = tell_loss
        self._project = project
        self._reader: Reader | None = None
        self._position = 0
        self._unclaimed = False
        self.coverage = Coverage()

    @property
    def unknown_format(self) -> bool:
        """Whether it has held JSON objects, but none of a known format."""
        return self._unclaimed and self._reader is None

    def feed(self, record: Record) -> Iterator[NewTurn | Unreadable]:
        self._position += 1
        value = record.value
        if not isinstance(value, dict):
            reason = str(value) if isinstance(value, MemorydError) else "not a JSON object"
            yield Unreadable(file=str(self._path), line=record.line, reason=reason)
            return
        if self._reader is None:
            reader_class = next((reader for reader in READERS if reader.claims(value)), None)
            if reader_class is None:
                self._unclaimed = True
                return
            self._reader = reader_class(self._path, self._limits, self._project)
        before, self._reader.leaves_out = self.coverage.kept, False
        yield from self._checked(self._reader.feed(value, self._position), record.line)
        if self._tell_loss and not self._reader.leaves_out:
            is_document = record.line is None or "messages" in value
            self.coverage.add_record(value, self.coverage.kept - before, is_document=is_document)

    def flush(self) -> Iterator[NewTurn | Unreadable]:
        """Call this once all that is written so far has been fed."""
        if self._reader:
            before = self.coverage.kept
            yield from self._checked(self._reader.flush(), None)
            self.coverage.add_held(self.coverage.kept - before)

    def _checked(self, turns: Turns, line: int | None) -> Iterator[NewTurn | Unreadable]:
        try:
            for turn in turns:
                self.coverage.kept += len(turn.text)
                yield turn
        except InvalidInputError as error:
            yield Unreadable(file=str(self._path), line=line, reason=str(error))
        except ValidationError as error:
            fault = error.errors()[0]
            reason = f"not a valid turn: {''.join(map(str, fault['loc'][:1]))}: {fault['msg']}"
            yield Unreadable(file=str(self._path), line=line, reason=reason)


def is_sidecar(path: Path) -> bool:
    return any(map(path.match, _SIDECARS))


def read_transcript(
    path: Path,
    *,
    limits: Limits,
    project: str | None = None,
    since: float = 0,
    tell_loss: bool = False,
) -> Iterator[NewTurn | Unreadable]:
    """Stream a file's turns, and whatever in it could not be read. A sidecar gives nothing.

    Of a database, which holds every session, only what changed after `since` is read. With
    `tell_loss`, the last item says if most of the text was passed over.
    """
    path = path.absolute()
    if is_sidecar(path):
        return
    transcript = Transcript(path, limits=limits, project=project, tell_loss=tell_loss)
    try:
        for record in _records(path, limits, since):
            yield from transcript.feed(record)
        yield from transcript.flush()
        if tell_loss and is_written_history(path) and path.name != aider.INPUT:
            transcript.coverage.count_as_markdown(path)
        if tell_loss and (loss := transcript.coverage.loss()):
            yield PassedOver(file=str(path), reason=loss)
    except OSError as error:
        yield Unreadable(file=str(path), reason=error.strerror or str(error))
    # Agents' folders are full of other JSON documents, but JSON lines were meant as a transcript.
    if transcript.unknown_format and path.suffix.lower() != ".json":
        yield Unreadable(file=str(path), reason="not a transcript in a known format")


def _records(path: Path, limits: Limits, since: float) -> Iterator[Record]:
    if not path.is_file():  # Opening a pipe would wait for ever, and its start is read twice.
        raise OSError("not a regular file" if path.exists() else "no such file")
    if path.suffix.lower() == COMPRESSED:
        return read_compressed(path, limits)
    if aider.is_history(path):
        return aider.read_history(path, limits, since)
    if is_written_history(path):
        return specstory.read_history(path, limits)
    if cursor_storage.is_database(path):
        return cursor_storage.read_database(path, limits, since)
    if opencode_storage.is_database(path):
        return opencode_storage.read_database(path, limits, since)
    if opencode_storage.is_session_file(path):
        return opencode_storage.read_session_file(path, limits)
    return read_records(path, limits)


def is_written_history(path: Path) -> bool:
    """Whether it is a conversation that Aider or SpecStory wrote out, and so no rules file."""
    return aider.is_history(path) or specstory.is_history(path) or specstory.opens_as_history(path)


def grows_by_lines(path: Path) -> bool:
    """Other transcripts are rewritten as a whole, and must be read as a whole."""
    return path.suffix.lower() in (".jsonl", ".ndjson")


class Tail:
    def __init__(self, path: Path, limits: Limits, since: float = 0) -> None:
        self._path, self._limits, self._since = path, limits, since
        self._start_over()

    def _start_over(self) -> None:
        self._transcript = Transcript(self._path, limits=self._limits)
        self._offset = self._line = 0
        self._last_bytes = b""

    def read(self) -> Iterator[NewTurn | Unreadable]:
        """What was appended since the last reading. A half-written last line waits."""
        if not grows_by_lines(self._path):
            started, whole = time.time(), True
            for item in read_transcript(self._path, limits=self._limits, since=self._since):
                whole = whole and not isinstance(item, Unreadable)
                yield item
            if whole:  # A database that was locked is read from the same point next time.
                self._since = max(self._since, started - _LATE_COMMIT_SECONDS)
            return
        with self._path.open("rb") as stream:
            if b"\0" in stream.read(4):  # It is UTF-16.
                yield from read_transcript(self._path, limits=self._limits)
                return
            stream.seek(self._offset - len(self._last_bytes))
            if stream.read(len(self._last_bytes)) != self._last_bytes:  # It was rewritten.
                self._start_over()
                stream.seek(0)
            for record in self._records(stream):
                yield from self._transcript.feed(record)
            yield from self._transcript.flush()

    def _records(self, stream: BinaryIO) -> Iterator[Record]:
        limit = self._limits.line_bytes
        while line := stream.readline(limit + 1):
            oversize = len(line) > limit and not line.endswith(b"\n")
            while oversize and line and not line.endswith(b"\n"):
                line = stream.readline(MIB)
            if not line.endswith(b"\n"):
                return
            self._offset, self._last_bytes = stream.tell(), line[-_CHECKED_BYTES:]
            self._line += 1
            if oversize:
                yield Record(self._line, LimitError("the line", "line_bytes", limit))
            elif text := line.strip(_BLANK):
                yield Record(self._line, parse(text, self._limits))
