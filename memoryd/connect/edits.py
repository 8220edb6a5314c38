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
    """The part of the value that identifies it as memoryd's if the user edits the rest."""
    secret: bool = False
    """The value holds the token, so only the file's owner may read it."""

    @property
    def signature(self) -> JsonValue:
        return self.value if self.mark is None else self.mark

    def is_in(self, settings: object) -> bool:
        found = lookup(settings, self.path)
        return _contains(found, [self.signature] if self.append else self.value)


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
    """Remove the edit, unless the user has since replaced its value."""
    edit = change.edit
    found = lookup(syntax.load(text), edit.path)
    if edit.append:
        for place in reversed(_places(found, edit.signature)):
            text = syntax.delete(text, (*edit.path, *place))
    elif _contains(found, edit.signature):
        if change.depth == len(edit.path):
            return syntax.put(text, edit.path, change.replaced)
        text = syntax.delete(text, edit.path)
    for length in range(len(edit.path), change.depth, -1):
        if lookup(syntax.load(text), edit.path[:length]) in ({}, []):
            text = syntax.delete(text, edit.path[:length])
    return text


def _places(items: object, signature: JsonValue) -> list[KeyPath]:
    """The paths of memoryd's entries in a list, leaving out what the user added to them."""
    places: list[KeyPath] = []
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if not _contains(item, signature):
            continue
        shared = [
            (index, key, *place)
            for key, ours in (signature.items() if isinstance(signature, dict) else ())
            if isinstance(ours, list) and len(item[key]) > len(ours)
            for place in _places(item[key], ours[0])
        ]
        places.extend(shared or [(index,)])
    return places


def lookup(settings: Any, path: Sequence[str], absent: object = _ABSENT) -> Any:
    for key in path:
        settings = settings.get(key, absent) if isinstance(settings, dict) else absent
    return settings


def _contains(whole: object, part: object) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            _contains(whole.get(key, _ABSENT), value) for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(
            any(_contains(item, wanted) for item in whole) for wanted in part
        )
    return whole == part
