"""An edit to a settings file, as data: how it is made, recognised and taken back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel, JsonValue

KeyPath = Sequence[str | int]
_ABSENT: Any = object()


class Syntax(Protocol):
    def load(self, text: str) -> Any: ...
    def put(self, text: str, path: KeyPath, value: object) -> str: ...
    def delete(self, text: str, path: KeyPath) -> str: ...


class Edit(BaseModel, frozen=True):
    file: Path
    path: tuple[str, ...]
    value: JsonValue
    append: bool = False
    """Add the value to the list at the path, where otherwise it replaces what is there."""
    mark: JsonValue = None
    """The part that shows a value to be ours after the user has adjusted it. By default, all."""
    secret: bool = False
    """The value holds the token, so only the file's owner may read it."""

    @property
    def sign(self) -> JsonValue:
        return self.value if self.mark is None else self.mark

    def is_in(self, settings: object) -> bool:
        found = at(settings, self.path)
        return _holds(found, [self.sign] if self.append else self.value)


class Change(BaseModel, frozen=True):
    """An edit that was made, with what it takes to undo it."""

    edit: Edit
    depth: int
    """How many keys of the path were there before."""
    replaced: JsonValue = None


def make(edit: Edit, text: str, syntax: Syntax) -> tuple[str, Change]:
    found, depth = syntax.load(text), 0
    for key in edit.path:
        if not isinstance(found, dict):
            place = ".".join(edit.path[:depth]) or "the top level"
            raise ValueError(f"{place} should hold keys and values")
        if key not in found:
            break
        found, depth = found[key], depth + 1

    if depth < len(edit.path):
        value: JsonValue = [edit.value] if edit.append else edit.value
        for key in reversed(edit.path[depth + 1 :]):
            value = {key: value}
        return syntax.put(text, edit.path[: depth + 1], value), Change(edit=edit, depth=depth)
    if not edit.append:
        change = Change(edit=edit, depth=depth, replaced=found)
        return syntax.put(text, edit.path, edit.value), change
    if not isinstance(found, list):
        raise ValueError(f"{'.'.join(edit.path)} should be a list")
    return syntax.put(text, (*edit.path, len(found)), edit.value), Change(edit=edit, depth=depth)


def undo(change: Change, text: str, syntax: Syntax) -> str:
    """Take out what is still ours. A value that the user has since replaced is theirs."""
    edit = change.edit
    found = at(syntax.load(text), edit.path)
    if edit.append:
        for place in reversed(_places(found, edit.sign)):
            text = syntax.delete(text, (*edit.path, *place))
    elif _holds(found, edit.sign):
        if change.depth == len(edit.path):
            return syntax.put(text, edit.path, change.replaced)
        text = syntax.delete(text, edit.path)
    for length in range(len(edit.path), change.depth, -1):
        if at(syntax.load(text), edit.path[:length]) in ({}, []):
            text = syntax.delete(text, edit.path[:length])
    return text


def _places(items: object, sign: JsonValue) -> list[KeyPath]:
    """Where our entries are in a list. From a group that the user has joined, only our part."""
    places: list[KeyPath] = []
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if not _holds(item, sign):
            continue
        shared = [
            (index, key, *place)
            for key, ours in (sign.items() if isinstance(sign, dict) else ())
            if isinstance(ours, list) and len(item[key]) > len(ours)
            for place in _places(item[key], ours[0])
        ]
        places.extend(shared or [(index,)])
    return places


def at(settings: Any, path: Sequence[str], absent: object = _ABSENT) -> Any:
    for key in path:
        settings = settings.get(key, absent) if isinstance(settings, dict) else absent
    return settings


def _holds(whole: object, part: object) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            _holds(whole.get(key, _ABSENT), value) for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(
            any(_holds(item, wanted) for item in whole) for wanted in part
        )
    return whole == part
