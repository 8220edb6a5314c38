"""Reading tool calls and their output, whichever agent made them."""

import re
from typing import NamedTuple

from memoryd.distill.worklog.statements import error_reports, quote, shorten, without_folders
from memoryd.schemas.records import Role, Turn
from memoryd.text.failures import error_lines
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

OUTPUT_CHARS = 4000


def reading_tokens(role: Role, text: str) -> int:
    """Count a turn's tokens towards a segment. Only the start of a long output counts."""
    tokens = count_tokens(text)
    return min(tokens, OUTPUT_CHARS // CHARS_PER_TOKEN) if role == "tool" else tokens


_RUNS = re.compile(r"bash|shell|exec|command|terminal|stdin|^run", re.IGNORECASE)
_EDITS = re.compile(
    r"(?:multi|notebook|apply_|str_)?(?:edit|write(?:_?file)?$|patch|replace)", re.I
)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (\S+)")
_WRAPPING = re.compile(r"^(?:(?:ba|z)?sh -l?c ['\"]?)?(?:cd \S+ && )?")
_REDIRECTION = re.compile(r" 2>&1| 2>/dev/null| \| (?:head|tail)\b[^|]*$| \"\$\(cat <<.*")
# What these print is the content of files, so an error in it is not theirs.
_READ_ONLY = re.compile(
    r"(?:cat|sed|head|tail|grep|rg|ls|tree|find|nl|wc|echo|pwd|git (?:diff|show|log|grep|status))\b"
)
_ROUTINE = re.compile(r"(?:cd|mkdir|sleep|which|touch|git add)\b")


class ToolCall(NamedTuple):
    label: str
    command: str = ""  # Empty unless the tool is a shell.
    edits: tuple[str, ...] = ()
    incidental: bool = False  # Not a command whose outcome matters: a read, search or edit.
    routine: bool = False  # Not worth a line when it succeeds.


def read_call(call: Turn | None, tool: str | None) -> ToolCall:
    """Classify a tool call. `call` is None for a result with no call; `tool` is then used."""
    tool = (call and call.tool) or tool or ""
    text = call.text if call else ""
    argument = text[:1000].partition("\n")[0]
    if (paths := edited_paths(tool, text)) or _EDITS.match(tool):
        files = tuple(shorten(_relative(path), 100) for path in paths)
        return ToolCall(f"Editing {', '.join(files[:3]) or 'a file'}", edits=files, incidental=True)
    if not is_shell(tool):
        return ToolCall(shorten(f"{tool} {without_folders(argument)}", 100), incidental=True)
    command = shorten(without_folders(_REDIRECTION.sub("", _WRAPPING.sub("", argument))), 400)
    if command.count('"') % 2 or "<<" in command:  # A script follows on the next lines.
        command = command.removesuffix("…") + "…"
    return ToolCall(
        f"`{shorten(command, 100)}`" if command else "A command",
        command,
        incidental=bool(_READ_ONLY.match(command)),
        routine=bool(_ROUTINE.match(command)),
    )


def edited_paths(tool: str | None, call: str) -> list[str]:
    """The files that a call changes. Its text begins with the path, or holds a patch."""
    argument = call[:1000].partition("\n")[0]
    if not (_EDITS.match(tool or "") or "apply_patch" in argument):
        return []
    return [path for path in _PATCHED.findall(call) or [argument] if path]


def is_shell(tool: str | None) -> bool:
    return not tool or bool(_RUNS.search(tool))


def _relative(path: str) -> str:
    return without_folders(path).removeprefix("…/")


# What agents wrap around an output.
_FRAME = re.compile(
    r"(?:error: )?(?:exit code|wall time|output:$|\(no output\)|> "
    r"|(?:command|process) (?:exited|failed) with)",
    re.I,
)
_TEST_COUNTS = re.compile(
    r"\b\d+ (?:\w+ )?(?:passed|passing|failed|errors?|tests?)\b|\b\d+ \w+ in \d[\d.]*s\b"
)
_ALL_PASSED = re.compile(r"\b(?:[1-9]\d* (?:passed|passing)|0 fail(?:ures|ed))\b")
_SOME_FAILED = re.compile(r"\b[1-9]\d* (?:fail|error)")
# A linter's finding is a place or a rule's code, and then a message.
_FINDING = re.compile(r"^ *(?:\S+:\d+:\d+:? |[A-Z]{1,4}\d{3,4} )\S+ .+", re.MULTILINE)
_WARNING = re.compile(
    r"^ *(?:⚠|(?:\S*:\d+:? +)?\[?warn(?:ing)?\b).{20,}", re.MULTILINE | re.IGNORECASE
)
_COMMIT = re.compile(r"^\[[\w./-]+ (?:\(root-commit\) )?[0-9a-f]{7,}\] .+", re.MULTILINE)
_INSTALLED = re.compile(r"^ ?(?:\+ \S+(?: |==|@)v?\d+\.\d\S*$|Successfully installed .+)", re.M)
_TAIL = 600


class Gist(NamedTuple):
    """A short summary of an output, and how much it deserves a place in the log."""

    text: str
    score: float


def failure_in(result: Turn) -> list[Gist]:
    """Summarise the errors in a result, the main one first. Empty if there are none.

    A pipe hides an exit code, so errors count without one, unless the tests go on to pass.
    """
    tail = result.text[-_TAIL:]
    if not result.failed and _ALL_PASSED.search(tail) and not _SOME_FAILED.search(tail):
        return []
    errors = [line for line in error_lines(result.text) if not _FRAME.match(line)]
    if not (errors or result.failed):
        return []
    if errors := errors + _FINDING.findall(result.text[:OUTPUT_CHARS])[:3]:
        main, *others = error_reports(errors)
        return [Gist(main, 0.72), *(Gist(other, 0.36) for other in others)]
    report = _test_counts(result.text) or quote(" ".join(_content(result.text[:OUTPUT_CHARS])), 200)
    return [Gist(report, 0.5)] if report else []


def gist_of(output: str) -> Gist | None:
    """Summarise a successful output by its test counts, installs, a warning, or its whole text."""
    if tally := _test_counts(output):
        return Gist(tally, 0.45)
    if 0 < len(installed := _INSTALLED.findall(output[:OUTPUT_CHARS])) <= 5:
        return Gist(quote(" ".join(installed), 160), 0.42)
    if warning := _WARNING.search(output[:OUTPUT_CHARS]):
        return Gist(quote(warning[0], 160), 0.38)
    if len(output) < _TAIL and 0 < len(whole := quote(" ".join(_content(output)), _TAIL)) <= 120:
        return Gist(whole, 0.28)
    return None


def commit_in(output: str) -> str | None:
    commit = _COMMIT.search(output)
    return quote(commit[0], 160) if commit else None


def _test_counts(output: str) -> str:
    lines = reversed(_content(output[-_TAIL:]))
    return next((quote(line, 120) for line in lines if _TEST_COUNTS.search(line)), "")


def _content(output: str) -> list[str]:
    return [line for line in output.split("\n") if line.strip() and not _FRAME.match(line)]
