"""Lines from what the agent did: the commands that failed and passed, and the files it changed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from memoryd.schemas.records import Line, Turn
from memoryd.text.failures import error_lines
from memoryd.text.worklog.reading import OUTPUT_CHARS, shorten

_RUNS = re.compile(r"bash|shell|exec|command|terminal|^run", re.IGNORECASE)
_EDITS = re.compile(r"^(?!todo).*(?:edit|write|patch|replace|create_file)", re.IGNORECASE)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (\S+)")
_WRAPPING = re.compile(r"^(?:(?:ba|z)?sh -l?c ['\"]?)?(?:cd \S+ && )?")
_PLUMBING = re.compile(r" 2>&1| \| (?:head|tail|grep)\b.*")
# What these print is the content of files, so an error in it is not theirs.
_VIEWS = re.compile(
    r"(?:cat|sed|head|tail|grep|rg|ls|find|nl|wc|echo|git (?:diff|show|log|grep))\b"
)
_DEEP_PATH = re.compile(r"(?<![\w:/.~])(?:/[\w.@-]+){2,40}(?=(?:/[\w.@\[\]-]+){2})/")
_NOISE = re.compile(r"\x1b\[[0-9;]{0,20}[a-zA-Z]|</?\w*error>|[=\-_─━⎯]{4,}")
_EXIT = re.compile(r"(?:error: )?(?:exit code|(?:command|process) (?:exited|failed) with)", re.I)
_TALLY = re.compile(r"\b\d+ (?:\w+ )?(?:passed|passing|failed|errors?|tests?)\b")
_COMMIT = re.compile(r"^\[[\w./-]+ (?:\(root-commit\) )?[0-9a-f]{7,}\] .+", re.MULTILINE)
_NAMED_ERROR = re.compile(r"(?i:error|exception|fatal|panic)[^:]{0,12}: +\S+ \S")


@dataclass
class _Failure:
    turn: int
    edited: dict[str, None] = field(default_factory=dict)


def action_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    """A `fixed` line cites the turn of the failure that it ends, and then its own."""
    calls: dict[str | None, Turn] = {}
    failing: dict[str, _Failure] = {}
    edits: list[tuple[Turn, str]] = []
    for turn in turns:
        if turn.form == "call":
            calls[turn.call_id] = turn
        elif turn.form == "result":
            call = calls.pop(turn.call_id, None)
            if call and not turn.failed and (files := _edited(call)):
                edits += [(call, file) for file in files]
                for failure in failing.values():
                    failure.edited.update(dict.fromkeys(files))
            else:
                yield from _outcome(call, turn, failing)
        elif turn.role == "user":
            yield from _changed(edits)
            edits = []
    yield from _changed(edits)


def _edited(call: Turn) -> list[str]:
    tool = call.tool or ""
    if not (_EDITS.search(tool) or "apply_patch" in call.text[:100]) or "stdin" in tool:
        return []
    paths = _PATCHED.findall(call.text) or [call.text.partition("\n")[0]]
    return [shorten(_DEEP_PATH.sub("", path), 100) for path in paths if path]


def _changed(edits: list[tuple[Turn, str]]) -> Iterator[Line]:
    files = list({file: (call, file) for call, file in edits}.values())
    for start in range(0, len(files), 8):
        calls, names = zip(*files[start : start + 8], strict=True)
        ids = tuple(sorted({call.id for call in calls}))
        at = max(call.at for call in calls)
        yield Line("changed", "Edited " + ", ".join(names), at, 0.5, ids)


def _outcome(call: Turn | None, result: Turn, failing: dict[str, _Failure]) -> Iterator[Line]:
    tool = (call.tool if call else result.tool) or ""
    command = _command(call) if call else ""
    runs = not tool or bool(_RUNS.search(tool))
    viewing = not runs or bool(_VIEWS.match(command))
    if viewing and not result.failed:
        return
    label = f"`{command}`" if runs and command else f"{tool} {command}".strip() or "A tool"
    errors = error_lines(result.text)
    if errors or result.failed:
        if report := _report(errors, result.text):
            # A tool that slips (a stale edit, a wrong path) teaches less than a failing command.
            score = 0.25 if viewing else 0.72 if errors else 0.5
            yield Line("failed", f"{label}: {report}", result.at, score, (result.id,))
            if command and not viewing:
                failing[command] = _Failure(result.id)
    elif (failure := failing.pop(command, None)) and failure.edited:
        text = f"{label} passed after edits to {', '.join(list(failure.edited)[-4:])}"
        yield Line("fixed", text + _tally(result.text), result.at, 0.6, (failure.turn, result.id))
    elif commit := _COMMIT.search(result.text):
        yield Line("changed", f"Committed {shorten(commit[0], 160)}", result.at, 0.65, (result.id,))
    elif command:
        tally = _tally(result.text)
        yield Line("found", f"Ran {label}{tally}", result.at, 0.45 if tally else 0.28, (result.id,))


def _command(call: Turn) -> str:
    first = _WRAPPING.sub("", call.text[:1000].partition("\n")[0])
    return shorten(_DEEP_PATH.sub("", _PLUMBING.sub("", first)), 100)


def _report(errors: list[str], output: str) -> str:
    """The most telling error lines, or else the first words of the output."""
    errors = [line for line in errors if not _EXIT.match(line)]
    if not errors:
        lines = output[:OUTPUT_CHARS].split("\n")
        return shorten(_tidy(" ".join(line for line in lines if not _EXIT.match(line))), 200)
    distinct: dict[str, str] = {}
    for line in sorted(errors[:200], key=lambda line: not _NAMED_ERROR.search(line)):
        named = _NAMED_ERROR.search(line)
        distinct.setdefault(re.sub(r"\d+", "", line[named.start() if named else 0 :])[:50], line)
    return " | ".join(shorten(_tidy(line), 220) for line in list(distinct.values())[:3])


def _tally(output: str) -> str:
    for line in reversed(output[-600:].split("\n")):
        if _TALLY.search(line):
            return f": {shorten(_tidy(line), 120)}"
    return ""


def _tidy(text: str) -> str:
    return _DEEP_PATH.sub("", _NOISE.sub("", text))
