"""JSON with comments and trailing commas, edited in the text so that the rest stays as it was."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_GAP = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_REST_OF_LINE = re.compile(r"(?:[ \t]++|//[^\r\n]*+|/\*[^\n]*?\*/)*+(?=\r?\n)")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_SCALAR = json.JSONDecoder().raw_decode
_CLOSERS = {"{": "}", "[": "]"}


@dataclass(slots=True)
class _Node:
    value: Any
    start: int
    end: int
    key: str | int = 0
    key_start: int = 0
    comma: int | None = None
    children: list["_Node"] = field(default_factory=list)


def load(text: str) -> Any:
    return _find(_filled(text), ()).value


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Set a key of an object that exists, or with an index, add to the end of a list."""
    text = _filled(text)
    parent = _find(text, path[:-1])
    step = found[0] if (found := _INDENT.search(text)) else "  "
    if old := _child(parent, path[-1]):
        margin = _margin(text, old.key_start)
        return text[: old.start] + _laid_out(value, margin, step) + text[old.end :]

    label = f"{json.dumps(path[-1])}: " if isinstance(path[-1], str) else ""
    if not parent.children:
        outer = _margin(text, parent.start)
        inside = text[parent.start + 1 : parent.end - 1].rstrip()
        entry = f"\n{outer}{step}{label}{_laid_out(value, outer + step, step)}\n{outer}"
        return text[: parent.start + 1] + inside + entry + text[parent.end - 1 :]

    last = parent.children[-1]
    # A file that ends its lists with a comma goes on doing so.
    at, before, after = (last.end, ",", "") if last.comma is None else (last.comma + 1, "", ",")
    if rest := _REST_OF_LINE.match(text, at):
        margin = _margin(text, last.key_start)
        entry = f"{rest[0]}\n{margin}{label}{_laid_out(value, margin, step)}"
        return text[:at] + before + entry + after + text[rest.end() :]
    return f"{text[:at]}{before} {label}{json.dumps(value, ensure_ascii=False)}{after}{text[at:]}"


def delete(text: str, path: Sequence[str | int]) -> str:
    parent = _find(text, path[:-1])
    node = _child(parent, path[-1])
    assert node
    head, tail = text[: node.key_start].rstrip(" \t"), text[node.end :]
    if node.comma is not None:
        tail = text[node.end : node.comma] + text[node.comma + 1 :]
    if head.endswith("\n") and tail.lstrip(" \t").startswith(("\n", "\r\n")):
        tail = tail.partition("\n")[2]
    elif head.endswith("\n"):
        head = text[: node.key_start]
    if node.comma is None and len(parent.children) > 1:
        comma = parent.children[-2].comma
        assert comma
        head = head[:comma] + head[comma + 1 :]
    if head[parent.start + 1 :].isspace() and tail.lstrip().startswith(("}", "]")):
        return head.rstrip() + tail.lstrip()
    return head + tail


def _filled(text: str) -> str:
    """A file with only comments, or nothing, stands for an empty object."""
    if _skip(text, 0) < len(text):
        return text
    return text + ("{}\n" if text[-1:] in "\n" else "\n{}\n")


def _find(text: str, path: Sequence[str | int]) -> _Node:
    node = _parse(text, _skip(text, 0))
    if (end := _skip(text, node.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    for key in path:
        child = _child(node, key)
        assert child
        node = child
    return node


def _child(parent: _Node, key: str | int) -> _Node | None:
    """Of a repeated key the last counts, as it does for the agents."""
    return next((child for child in reversed(parent.children) if child.key == key), None)


def _parse(text: str, start: int) -> _Node:
    closer = _CLOSERS.get(text[start : start + 1])
    if not closer:
        value, end = _SCALAR(text, start)
        return _Node(value, start, end)
    children: list[_Node] = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        if children and children[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
        key, value_start = _key(text, at) if closer == "}" else (len(children), at)
        child = _parse(text, value_start)
        child.key, child.key_start = key, at
        children.append(child)
        at = _skip(text, child.end)
        if text.startswith(",", at):
            child.comma, at = at, _skip(text, at + 1)
    values = {child.key: child.value for child in children}
    return _Node(values if closer == "}" else [*values.values()], start, at + 1, children=children)


def _key(text: str, at: int) -> tuple[str | int, int]:
    """The key that starts here, and where its value does."""
    if not text.startswith('"', at):
        raise json.JSONDecodeError("Expecting a key in double quotes", text, at)
    key, end = _SCALAR(text, at)
    if not text.startswith(":", colon := _skip(text, end)):
        raise json.JSONDecodeError("Expecting ':'", text, colon)
    return key, _skip(text, colon + 1)


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _laid_out(value: object, margin: str, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", "\n" + margin)
