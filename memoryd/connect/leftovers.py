"""What another installation or home of memoryd left in an agent's settings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from pydantic import JsonValue

from memoryd.connect.edits import Change, Edit, Syntax, lookup, undo

PLUGIN_HEADER = "// `memoryd connect` writes this file, and `memoryd disconnect` removes it.\n"
# The hook alone, as `shlex` quotes it. A command that does more is the user's own.
_HOOK = re.compile(
    r"(?:'.*/memoryd-hook'|(?:\S*/)?memoryd-hook)(?: [\w-]+)?(?: --home (?:'.*'|\S+))?"
)


def without_leftovers(text: str, syntax: Syntax, edits: Sequence[Edit]) -> str:
    """Remove the hooks, the server and the plugin whose places these edits take."""
    settings = syntax.load(text)
    leftovers = [leftover for edit in edits for leftover in _leftovers(edit, settings)]
    for leftover in leftovers:
        text = undo(Change(edit=leftover, depth=0), text, syntax)
    return text


def _leftovers(edit: Edit, settings: object) -> Iterator[Edit]:
    found = lookup(settings, edit.path, None)
    if edit.append and edit.path[0] == "hooks":
        marks = (mark for mark in _hook_marks(found) if mark != edit.mark)
        yield from (edit.model_copy(update={"mark": mark}) for mark in marks)
    elif not edit.append and not edit.is_in(settings) and _starts_memoryd(found):
        yield edit.model_copy(update={"mark": found})


def _hook_marks(entries: object) -> Iterator[JsonValue]:
    """What identifies each of memoryd's hooks in an event's list, whether grouped or plain."""
    for entry in entries if isinstance(entries, list) else ():
        for key, value in entry.items() if isinstance(entry, dict) else ():
            if key == "hooks":
                for mark in _hook_marks(value):
                    yield {key: [mark]}
            elif key in ("command", "bash") and isinstance(value, str) and _HOOK.fullmatch(value):
                yield {key: value}


def _starts_memoryd(value: object) -> bool:
    """Whether it is memoryd's plugin, or an entry that runs `memoryd mcp`."""
    match value:
        case str():
            return value.startswith(PLUGIN_HEADER)
        case {"command": str(program), "args": ["mcp"]} | {"command": [str(program), "mcp"]}:
            return PurePath(program).name == "memoryd"
    return False
