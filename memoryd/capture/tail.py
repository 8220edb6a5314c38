"""Reading a transcript as it grows, each byte once."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from memoryd.capture.records import Record, parse
from memoryd.capture.transcripts import Transcript, Unreadable, read_transcript
from memoryd.schemas.errors import LimitError
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import MIB, Limits

_BLANK = b" \t\r\n\0\xef\xbb\xbf"
_CHECKED_BYTES = 256


def grows_by_lines(path: Path) -> bool:
    """Other transcripts are rewritten as a whole, and must be read as a whole."""
    return path.suffix.lower() in (".jsonl", ".ndjson")


class Tail:
    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits
        self._start_over()

    def _start_over(self) -> None:
        self._transcript = Transcript(self._path, limits=self._limits)
        self._offset = self._line = 0
        self._last_bytes = b""

    def read(self) -> Iterator[NewTurn | Unreadable]:
        """What was appended since the last reading. A half-written last line waits."""
        with self._path.open("rb") as stream:
            if not grows_by_lines(self._path) or b"\0" in stream.read(4):  # Or it is UTF-16.
                yield from read_transcript(self._path, limits=self._limits)
                return
            stream.seek(self._offset - len(self._last_bytes))
            if stream.read(len(self._last_bytes)) != self._last_bytes:  # It was rewritten.
                self._start_over()
                stream.seek(0)
            for record in self._records(stream):
                yield from self._transcript.feed(record)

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
