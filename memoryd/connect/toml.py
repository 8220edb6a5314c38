"""TOML, edited so that comments and layout stay."""

import tomllib
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit


def load(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Set a key of a table that exists, or with an index, add to the end of a list."""
    document = tomlkit.parse(text)
    parent = _find(document, path[:-1])
    if isinstance(path[-1], int):
        parent.append(value)
    else:
        parent[path[-1]] = value
    return document.as_string()


def delete(text: str, path: Sequence[str | int]) -> str:
    document = tomlkit.parse(text)
    parent = _find(document, path[:-1])
    # tomlkit files a comment under the table above it, though it is about what comes next.
    remarks = _closing_remarks(parent[path[-1]])
    del parent[path[-1]]
    shorter = document.as_string()
    if not remarks:
        return shorter
    at = len(shorter) - len(text.rpartition(remarks)[2])
    return shorter[:at] + remarks + shorter[at:]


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
