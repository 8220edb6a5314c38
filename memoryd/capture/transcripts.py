"""Reading a transcript of any known format."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from memoryd.capture.formats import READERS, opencode_storage
from memoryd.capture.formats.reader import Reader
from memoryd.capture.records import Record, read_records
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.requests import NewTurn, Text
from memoryd.schemas.settings import Limits

# What agents keep beside their transcripts. Some of it is credentials, so none of it is opened.
_SIDECARS = ("*.meta.json", "sessions-index.json", "logs.json", "auth.json", "*-auth.json")


class Unreadable(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    file: Text
    line: int | None = None
    """None if the error concerns the whole file."""
    reason: Text


class Transcript:
    """Detects a file's format and converts its records, which are fed in order, to turns."""

    def __init__(self, path: Path, *, limits: Limits, project: str | None = None) -> None:
        self._path = path
        self._limits = limits
        self._project = project
        self._reader: Reader | None = None
        self._position = 0
        self._unclaimed = False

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
        try:
            yield from self._reader.feed(value, self._position)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = f"not a valid turn: {''.join(map(str, fault['loc'][:1]))}: {fault['msg']}"
            yield Unreadable(file=str(self._path), line=record.line, reason=reason)


def is_sidecar(path: Path) -> bool:
    return any(map(path.match, _SIDECARS))


def read_transcript(
    path: Path, *, limits: Limits, project: str | None = None
) -> Iterator[NewTurn | Unreadable]:
    """Stream a file's turns, and whatever in it could not be read. A sidecar gives nothing."""
    path = path.absolute()
    if is_sidecar(path):
        return
    transcript = Transcript(path, limits=limits, project=project)
    try:
        for record in _records(path, limits):
            yield from transcript.feed(record)
    except OSError as error:
        yield Unreadable(file=str(path), reason=error.strerror or str(error))
    # Agents' folders are full of other JSON documents, but JSON lines were meant as a transcript.
    if transcript.unknown_format and path.suffix.lower() != ".json":
        yield Unreadable(file=str(path), reason="not a transcript in a known format")


def _records(path: Path, limits: Limits) -> Iterator[Record]:
    if not path.is_file():  # Opening a pipe would wait for ever, and its start is read twice.
        raise OSError("not a regular file" if path.exists() else "no such file")
    if opencode_storage.is_database(path):
        return opencode_storage.read_database(path, limits)
    if opencode_storage.is_session_file(path):
        return opencode_storage.read_session_file(path, limits)
    return read_records(path, limits)
