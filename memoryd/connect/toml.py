"""TOML, edited so that comments and layout stay."""

import tomllib
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit

_UNSAFE = "its layout cannot be edited safely"


def load(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Set a key of a table that exists, or with an index, add to the end of a list."""
    expected = load(text)
    _set(expected, path, value)
    # Among dotted keys a new table would swallow the keys below it, and an inline one does not.
    for form in (value, _inline(value)):
        document = tomlkit.parse(text)
        _set(document, path, form)
        if _means(document.as_string(), expected):
            return document.as_string()
    raise ValueError(_UNSAFE)


def delete(text: str, path: Sequence[str | int]) -> str:
    document, expected = tomlkit.parse(text), load(text)
    # tomlkit files a comment under the table above it, though it is about what comes next.
    remarks = _closing_remarks(_find(document, path))
    for settings in (document, expected):
        del _find(settings, path[:-1])[path[-1]]
    shorter = document.as_string()
    if remarks:
        at = len(shorter) - len(text.rpartition(remarks)[2])
        shorter = shorter[:at] + remarks + shorter[at:]
    if not _means(shorter, expected):
        raise ValueError(_UNSAFE)
    return shorter


def _set(settings: Any, path: Sequence[str | int], value: object) -> None:
    parent = _find(settings, path[:-1])
    if isinstance(path[-1], int):
        parent.append(value)
    else:
        parent[path[-1]] = value


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(part) for key, part in value.items()})
    return table


def _means(text: str, expected: object) -> bool:
    try:
        return _essence(load(text)) == _essence(expected)
    except tomllib.TOMLDecodeError:
        return False


def _essence(value: object) -> object:
    """Without empty tables, which go with their last key, and with `nan` equal to itself."""
    if not isinstance(value, dict):
        return repr(value)
    return {key: kept for key, part in value.items() if (kept := _essence(part))}


def _find(document: Any, path: Sequence[str | int]) -> Any:
    return reduce(getitem, path, document)


def _closing_remarks(item: object) -> str:
    if not isinstance(item, tomlkit.items.Table):
        return ""
    lines = item.as_string().splitlines(keepends=True)
    closing: list[str] = []
    while lines and lines[-1].lstrip()[:1] in "#":
        closing.append(lines.pop())
    return "".join(reversed(closing)).lstrip("\r\n")
