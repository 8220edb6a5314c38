"""Cutting a file into JSON records, however it was saved, within the limits."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from memoryd.schemas.errors import InvalidInputError, LimitError, MemorydError
from memoryd.schemas.settings import Limits
from memoryd.text.nesting import too_deep

_CHUNK = 1 << 18
_PADDING = " \t\r\n\0\x1a\ufeff"
_GAP = re.compile(f"[{_PADDING}]*")
_DECODER = json.JSONDecoder(strict=False)


class Record(NamedTuple):
    line: int | None
    value: object
    """The parsed JSON, or the `MemorydError` that says why there is none."""


def read_records(path: Path, limits: Limits) -> Iterator[Record]:
    """One record for each line that is not blank, or for each value of a JSON document."""
    with path.open("rb") as raw:
        # A crash can leave zeros at the start of a file, and they would pass for UTF-32.
        encoding = json.detect_encoding(start) if any(start := raw.read(4)) else "utf-8"
        raw.seek(0)
        with io.TextIOWrapper(raw, encoding, "replace") as stream:
            opening = stream.read(4096).lstrip(_PADDING)
            stream.seek(0)
            if _is_document(path, opening):
                yield from _document_records(stream, limits)
            else:
                yield from _line_records(stream, limits, is_json=path.suffix.lower() == ".json")


def read_compressed(path: Path, limits: Limits) -> Iterator[Record]:
    """The same for JSON lines that Zstandard has compressed."""
    import zstandard

    try:
        with path.open("rb") as raw:
            plain = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
            with io.TextIOWrapper(plain, "utf-8", "replace") as stream:
                records = _line_records(stream, limits, is_json=False, is_whole=True)
                yield next(records, Record(None, InvalidInputError("empty or cut short")))
                yield from records
    except zstandard.ZstdError as error:
        yield Record(None, InvalidInputError(f"cannot be decompressed: {error}"))


def parse(text: str | bytes, limits: Limits) -> object:
    """The JSON value in `text`, or the `MemorydError` that says why there is none."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    if too_deep(text, limits.json_depth):
        return _nesting_error(limits)
    try:
        return _DECODER.decode(text)
    except ValueError as error:
        return _syntax_error(error)


def _is_document(path: Path, opening: str) -> bool:
    if re.match(r'\{\s*\n\s*"|\[\s*\{', opening):
        return True
    first, _, rest = opening.partition("\n")
    is_lines = first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    # A first line too long to see the end of is read as a line, which suits both kinds of file.
    return path.suffix.lower() == ".json" and bool(rest.strip()) and not is_lines


def _join(chunks: Iterable[str], limit: int) -> str | None:
    """The chunks as one text, or None if they pass `limit` bytes. The excess is never held."""
    kept: list[str] = []
    size = 0
    for chunk in chunks:
        size += len(chunk) if chunk.isascii() else len(chunk.encode())
        if size - chunk.endswith("\n") > limit:
            return None
        kept.append(chunk)
    return "".join(kept)


def _line_chunks(stream: TextIO, first: str) -> Iterator[str]:
    yield (chunk := first)
    while not chunk.endswith("\n") and (chunk := stream.readline(_CHUNK)):
        yield chunk


def _line_records(
    stream: TextIO, limits: Limits, *, is_json: bool, is_whole: bool = False
) -> Iterator[Record]:
    for number, first in enumerate(iter(lambda: stream.readline(_CHUNK), ""), 1):
        chunks = _line_chunks(stream, first)
        line = _join(chunks, limits.line_bytes)
        if line is None:
            for _ in chunks:
                pass
            yield Record(number, LimitError("the line", "line_bytes", limits.line_bytes))
        elif text := line.strip(_PADDING):
            value = parse(text, limits)
            unfinished = text.startswith("{") and not line.endswith("\n")
            # A half-written line waits for its end, unless it is a whole document cut short.
            waits = unfinished and not (is_whole or (is_json and number == 1))
            if not (waits and isinstance(value, InvalidInputError)):
                yield Record(number, value)


def _document_records(stream: TextIO, limits: Limits) -> Iterator[Record]:
    text = _join(iter(lambda: stream.read(_CHUNK), ""), limits.line_bytes)
    if text is None:
        yield Record(None, LimitError("the JSON document", "line_bytes", limits.line_bytes))
        return
    if too_deep(text, limits.json_depth):
        yield Record(None, _nesting_error(limits))
        return
    end = 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        try:
            value, end = _DECODER.raw_decode(text, gap.end())
        except ValueError as error:
            yield Record(getattr(error, "lineno", None), _syntax_error(error))
            return
        yield from (Record(None, item) for item in (value if isinstance(value, list) else [value]))


def _nesting_error(limits: Limits) -> MemorydError:
    return LimitError("the nesting of JSON", "json_depth", limits.json_depth)


def _syntax_error(error: ValueError) -> MemorydError:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at")
        return InvalidInputError(f"not valid JSON: {cause} at column {error.colno}")
    return InvalidInputError("not valid JSON: a number is too long")


def decode_text(data: bytes) -> str:
    """The text of a file that a person saved, with plain line ends."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode(encoding, "replace")
        # If nothing outside ASCII could be read, the file is what Windows editors call ANSI.
        # Libraries that guess a code page are often wrong about a text this short.
        if encoding == "utf-8" and text.replace("\ufffd", "").isascii():
            text = data.decode("cp1252", "replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
