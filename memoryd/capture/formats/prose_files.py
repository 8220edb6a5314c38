"""What the histories that are written as Markdown share. Their entries have no ids."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import Json, string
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


class ProseReader(Reader):
    """Knows an entry by its text, so that a file which is written anew doubles nothing."""

    def __init__(self, path: Path, limits: Limits, project: str | None = None) -> None:
        super().__init__(path, limits, project)
        self._seen = Counter[tuple[str, str]]()

    def entry_id(self, *parts: str) -> str:
        key = short_hash("\0".join(parts), 16)
        self._seen[self.session, key] += 1
        return f"{key}.{self._seen[self.session, key]}"

    def begin(self, record: Json) -> None:
        self.locate(string(record.get("folder")))
        self.set_time(record.get("at"))

    def tool(self, tool: str, call: str, output: str, stamp: str = "") -> Turns:
        source_id = self.entry_id(stamp, tool, call)
        yield from self.call(source_id, source_id, tool, call)
        if output.strip():
            yield from self.result(f"{source_id}:result", source_id, output, failed=False)
