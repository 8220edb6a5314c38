"""What a tool call was for, whichever agent made it."""

import re
from typing import NamedTuple

from memoryd.distill.worklog.quoting import shorten, without_folders
from memoryd.schemas.records import Turn

_RUNS = re.compile(r"bash|shell|exec|command|terminal|stdin|^run", re.IGNORECASE)
_EDITS = re.compile(
    r"(?:multi|notebook|apply_|str_)?(?:edit|write(?:_?file)?$|patch|replace)", re.I
)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (\S+)")
_WRAPPING = re.compile(r"^(?:(?:ba|z)?sh -l?c ['\"]?)?(?:cd \S+ && )?")
_PLUMBING = re.compile(r" 2>&1| 2>/dev/null| \| (?:head|tail)\b[^|]*$| \"\$\(cat <<.*")
# What these print is the content of files, so an error in it is not theirs.
_LOOKS = re.compile(
    r"(?:cat|sed|head|tail|grep|rg|ls|tree|find|nl|wc|echo|pwd|git (?:diff|show|log|grep|status))\b"
)
_ROUTINE = re.compile(r"(?:cd|mkdir|sleep|which|touch|git add)\b")


class Call(NamedTuple):
    label: str
    command: str = ""  # Empty unless the tool is a shell.
    edits: tuple[str, ...] = ()
    only_looks: bool = False
    routine: bool = False


def read_call(call: Turn | None, tool: str | None) -> Call:
    """`call` is None where a result came without one; its `tool` is then all there is."""
    tool = (call and call.tool) or tool or ""
    text = call.text if call else ""
    argument = text[:1000].partition("\n")[0]
    if _EDITS.match(tool) or "apply_patch" in argument:
        paths = _PATCHED.findall(text) or [argument]
        files = tuple(shorten(_relative(path), 100) for path in paths if path)
        return Call(f"Editing {', '.join(files[:3]) or 'a file'}", edits=files, only_looks=True)
    if tool and not _RUNS.search(tool):
        return Call(shorten(f"{tool} {without_folders(argument)}", 100), only_looks=True)
    command = shorten(without_folders(_PLUMBING.sub("", _WRAPPING.sub("", argument))), 400)
    if command.count('"') % 2 or "<<" in command:  # A script follows on the next lines.
        command = command.removesuffix("…") + "…"
    return Call(
        f"`{shorten(command, 100)}`" if command else "A command",
        command,
        only_looks=bool(_LOOKS.match(command)),
        routine=bool(_ROUTINE.match(command)),
    )


def _relative(path: str) -> str:
    return without_folders(path).removeprefix("…/")
