"""What the histories that are written as Markdown share. Their entries have no ids."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from memoryd.capture.formats.reader import Reader
from memoryd.capture.formats.values import Json, string
from memoryd.schemas.records import Author
from memoryd.schemas.settings import Limits


def read_lines(path: Path, limits: Limits) -> Iterator[str]:
    """The lines without their ends, however the file was saved. An overlong one comes in parts."""
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="replace") as stream:
        while line := stream.readline(limits.line_bytes):
            yield line.removesuffix("\n")


def short_hash(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def local_time(text: str, layout: str = "%Y-%m-%d %H:%M:%S") -> str | None:
    """A time with no zone as ISO text, taking it to be in this machine's."""
    try:
        return datetime.strptime(text, layout).astimezone().isoformat()
    except (ValueError, OverflowError, OSError):
        return None


class EntryIds:
    """Names entries by their text, and by how often their session has had that text."""

    def __init__(self) -> None:
        self._seen = Counter[tuple[str, str]]()

    def next(self, session: str, *parts: str) -> str:
        key = short_hash("\0".join(parts), 16)
        self._seen[session, key] += 1
        return f"{key}.{self._seen[session, key]}"


class ProseReader(Reader):
    """Knows an entry by its text, so that a file which is written anew doubles nothing."""

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._ids = EntryIds()
        self.sender: Author = "person"

    def entry_id(self, *parts: str) -> str:
        return self._ids.next(self.session, *parts)

    def begin(self, record: Json) -> None:
        self.locate(string(record.get("folder")))
        self.set_time(record.get("at"))
        self.sender = "contributor" if record.get("by_contributor") else "person"
