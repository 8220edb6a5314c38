"""Reading values from untrusted JSON. A value of the wrong type reads as empty."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from memoryd.text.private import across_blocks

Json = dict[str, Any]
LONGEST_PATH = 1024

_MAIN_ARGUMENTS = (
    *("command", "cmd", "file_path", "filePath", "absolute_path", "notebook_path"),
    *("pattern", "path", "url", "query"),
)
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,20})(?:\.0*)?")
_SHELLS = re.compile(r"(?:.*/)?(?:ba|z|da)?sh")


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    """A list's items, each in its place, since positions are part of turns' ids."""
    return [mapping(item) for item in value] if isinstance(value, list) else []


def path_and_parents(value: object) -> Iterator[str]:
    """A path of any system, and each folder above it. A text too long for a path gives none."""
    if len(text := string(value)) < LONGEST_PATH:
        path = PureWindowsPath(text) if "\\" in text else PurePosixPath(text)
        yield from map(str, (path, *path.parents))


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def integer(value: object) -> int | None:
    """A whole number, which a program that rewrote the file may have saved as 2.0 or "2"."""
    written = str(value).strip() if isinstance(value, int | float | str) else ""
    whole = _WHOLE_NUMBER.fullmatch(written)
    return int(whole[1]) if whole else None


def joined(value: object) -> str:
    """A string, or a list's strings with commas between them."""
    items = value if isinstance(value, list) else [value]
    return ", ".join(filter(None, (string(item).strip() for item in items)))


def moment(value: object) -> datetime | None:
    """An ISO time, or one in milliseconds since the epoch."""
    try:
        if isinstance(value, str):
            at = datetime.fromisoformat(value)
        elif isinstance(value, int | float) and value > 1:
            at = datetime.fromtimestamp(value / 1000, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        return None
    return at if 1 < at.year < 9999 else None


def blocks(content: object) -> list[Json]:
    """A message's content as blocks, without the private passages that span several."""
    found = _as_blocks(content)
    texts = [string(block.get("text")) if _is_said(block) else "" for block in found]
    if len(texts) < 2 or (kept := across_blocks(texts)) == texts:
        return found
    return [b | {"text": text} if _is_said(b) else b for b, text in zip(found, kept, strict=True)]


def _is_said(block: Json) -> bool:
    """A tag in a thought or in an attached file must not hide the words that follow it."""
    aside = block.get("thought") or block.get("synthetic") or block.get("type") == "reasoning"
    return "text" in block and not aside


def _as_blocks(content: object) -> list[Json]:
    """A bare string is one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)


def prose(content: object) -> str:
    """The text of a message's content, without its thinking and images."""
    texts = (string(block.get("text")) for block in _as_blocks(content) if not block.get("thought"))
    return "\n".join(filter(None, texts))


def is_failure(exit_code: object) -> bool:
    return bool(integer(exit_code))


def only_elements(text: str, names: re.Pattern[str]) -> bool:
    """Whether `text` is nothing but `<name>…</name>` elements with such names."""
    opening = re.compile(rf"\s*<({names.pattern})(?:\s[^<>]*)?>")
    end = 0
    while tag := opening.match(text, end):
        closing = f"</{tag[1]}>"
        if (found := text.find(closing, tag.end())) < 0:
            return False
        end = found + len(closing)
    return end > 0 and not text[end:].strip()


def element(text: str, name: str) -> str:
    """What the first `<name>` element holds."""
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()


def call_text(arguments: object) -> str:
    """A call's main argument, such as its command or path, and then `name: value` lines."""
    lines: list[str] = []
    if isinstance(arguments, dict):
        main = next((name for name in _MAIN_ARGUMENTS if _command(arguments.get(name))), None)
        if main:
            lines.append(_command(arguments[main]))
            arguments = {name: value for name, value in arguments.items() if name != main}
    _add_lines(lines, "", arguments)
    return "\n".join(lines)


def _command(value: object) -> str:
    if not isinstance(value, list):
        return string(value).strip()
    words = [string(word) for word in value]
    if len(words) == 3 and _SHELLS.fullmatch(words[0]) and words[1] in ("-c", "-lc"):
        return words[2].strip()
    return " ".join(words).strip()


def _add_lines(lines: list[str], name: str, value: object) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _add_lines(lines, key, item)
    elif isinstance(value, list):
        # The name is given once, or a long name on a long list would multiply the text.
        for index, item in enumerate(value):
            _add_lines(lines, "" if index else name, item)
    elif value is not None and value != "":
        text = str(value).lower() if isinstance(value, bool) else str(value)
        lines.append(f"{name}: {text}" if name else text)
