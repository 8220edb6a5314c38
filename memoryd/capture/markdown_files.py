"""Reading Markdown files as memories: rules files, and memoryd's own export."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memoryd.capture.formats import markdown_export, rules
from memoryd.capture.projects import identify
from memoryd.capture.transcripts import Unreadable
from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.schemas.requests import Remember
from memoryd.schemas.settings import Limits


def is_markdown(file: Path) -> bool:
    return file.suffix.lower() in (".md", ".markdown")


def is_export(file: Path, limits: Limits) -> bool:
    try:
        return is_markdown(file) and markdown_export.is_export(_read_text(file, limits))
    except (OSError, InvalidInputError, LimitError):
        return False  # Reading it reports why.


def read_markdown(
    file: Path, limits: Limits, project: str | None, *, named: bool
) -> Iterator[Remember | Unreadable]:
    """`named` says that the user chose this very file, rather than a folder that holds it."""
    try:
        text = _read_text(file, limits)
    except (OSError, InvalidInputError, LimitError) as error:
        yield Unreadable(file=str(file), reason=getattr(error, "strerror", None) or str(error))
        return
    entries: Iterator[tuple[int, dict[str, Any] | ValueError]]
    if not markdown_export.is_export(text):
        entries = ((r.line, {"text": r.text, "type": r.type}) for r in rules.read_rules(text))
    elif named:
        entries = markdown_export.read(text)
    else:
        # An export can set rules for every project, which a cloned repository must not do.
        yield Unreadable(file=str(file), reason="an export is imported only when it is named")
        return
    here = {"project": identify(file.absolute().parent), "source": "import"}
    for line, fields in entries:
        if isinstance(fields, ValueError):
            yield Unreadable(file=str(file), line=line, reason=str(fields))
            continue
        said = json.dumps([fields["text"], fields.get("type"), fields.get("reflection_kind")])
        source_id = f"markdown:{hashlib.sha256(said.encode()).hexdigest()[:16]}"
        chosen = {"project": project} if project else {}
        try:
            yield Remember.model_validate({**here, **fields, **chosen, "source_id": source_id})
        except ValidationError as error:
            problem = error.errors()[0]
            reason = f"{problem['loc'][0]}: {problem['msg']}"
            yield Unreadable(file=str(file), line=line, reason=reason)


def _read_text(file: Path, limits: Limits) -> str:
    if not file.is_file():
        raise InvalidInputError("not a regular file")
    if file.stat().st_size > limits.line_bytes:
        raise LimitError("the Markdown file", "line_bytes", limits.line_bytes)
    data = file.read_bytes()
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode(encoding, "replace")
        if encoding == "utf-8" and text.replace("\ufffd", "").isascii():
            text = data.decode("cp1252", "replace")
    if "\0" in text:
        raise InvalidInputError("not a text file")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
