"""Reading a tool call out of SpecStory's Markdown, in the shape that the agent's own record has."""

import html
import re
from typing import NamedTuple

from memoryd.agents import tool_named
from memoryd.capture.formats.specstory_pieces import TOOL_LINE
from memoryd.capture.formats.values import call_text, mapping
from memoryd.capture.records import parse
from memoryd.schemas.settings import Limits

_NAME = re.compile(r"Tool use: \*\*([^*\n]{1,100})\*\*(?: •)?")
_OPENING_TAG = re.compile(r"<tool-use\b[^<>\n]{0,300}>")
_FILE_LABEL = re.compile(r"(?:Read|Edit|Delete) file: |Apply patch for ")
_PROJECT_RULE = re.compile(r"### (Rule: \S+)\n\n")  # Cursor has fetched one of the project's rules.
_PATCHED_FILE = re.compile(r"^\*\*(Add|Update|Delete): `([^`\n]+)`\*\*$", re.MULTILINE)
_FENCE_LINE = re.compile(r"^```\w*$\n?", re.MULTILINE)
_SCRIPT = re.compile(r"^```(?:bash|sh|shell)\n", re.MULTILINE)
_SCRIPT_END = re.compile(r"\n```\n{1,3}```(?:text)?\n|\n```\Z")
_OUTPUT = re.compile(r"^```(?:text)?\n", re.MULTILINE)
_INLINE = re.compile(r"^ ?`([^`].*)`$", re.MULTILINE)
_JSON_PART = re.compile(r"^(Parameters|Result):\n\n```json\n((?:[^`\n].*\n)*)", re.MULTILINE)
_ANSWER = re.compile(r"^\*\*(?:Result|Answer):\*\*", re.MULTILINE)
_WRITTEN = re.compile(r"The file (.+?) has been updated|File created successfully at: (\S+)")
_FAILURE = re.compile(r"^(?:Exit code:?|Process exited with code) -?[1-9]|\A<tool_use_error>", re.M)


class Use(NamedTuple):
    tool: str
    call: str
    output: str = ""

    @property
    def failed(self) -> bool:
        return bool(_FAILURE.search(self.output[:200]))


def read_use(piece: str, limits: Limits) -> Use | None:
    """The call that a piece of an answer shows, or None if it is prose."""
    if not piece.startswith(("<tool-use", "<details>", TOOL_LINE)):
        return _unnamed(piece)
    summary, body = _unwrapped(piece)
    if not (named := _NAME.match(summary)):  # Cursor's summary says what was done.
        return Use("details", summary, body)
    tool, summary = named[1], summary[named.end() :].strip()
    if parts := dict(_JSON_PART.findall(body)):
        return Use(tool, _arguments(parts.get("Parameters", "{}"), limits), parts.get("Result", ""))
    return Use(tool, *_call_and_output(tool, summary, body))


def _unnamed(piece: str) -> Use | None:
    """Early histories show a call without naming its tool."""
    if piece.startswith("Read file: ") and "\n" not in piece:
        return Use("Read", piece.removeprefix("Read file: "))
    if piece.startswith("```diff\n") and piece.endswith("```"):
        return Use("diff", _FENCE_LINE.sub("", piece).rstrip())
    if rule := _PROJECT_RULE.match(piece):
        return Use("details", rule[1], piece[rule.end() :])
    if _PATCHED_FILE.match(piece):
        return Use("apply_patch", _patch(piece))
    if _SCRIPT.match(piece) and piece.endswith("```"):
        return Use("Bash", *_script_and_output(piece))
    return None


def _unwrapped(piece: str) -> tuple[str, str]:
    """A call's summary, with any line above it that names the tool, and what stands under it."""
    text = _OPENING_TAG.sub("", piece, count=1).removesuffix("</tool-use>").strip()
    first, _, rest = text.partition("\n")
    name, text = (first, rest.strip()) if first.startswith(TOOL_LINE) else ("", text)
    if not text.startswith("<details>"):
        return name, text
    text = text.removeprefix("<details>").removesuffix("</details>").strip()
    summary, _, body = text.partition("</summary>") if "</summary>" in text else ("", "", text)
    return f"{name} {summary.removeprefix('<summary>')}".strip(), body.strip()


def _call_and_output(tool: str, summary: str, body: str) -> tuple[str, str]:
    kind = known.kind if (known := tool_named(tool)) else None
    if command := _INLINE.fullmatch(summary):
        return command[1], _unfenced(body)
    if kind == "patch" and not body.startswith(("```text", "```\n")):
        return _patch(body), ""
    if label := _FILE_LABEL.match(summary):
        path = summary[label.end() :]
        return (path, body) if kind == "read" else (f"{path}\n{html.unescape(body)}".strip(), "")
    call, output = _split(body, holds_a_file=kind == "write")
    if kind == "shell" and _SCRIPT.search(call):
        return _script_and_output(body)
    if kind in ("edit", "write") and (written := _WRITTEN.match(output)):  # Only it has the path.
        return f"{written[1] or written[2]}\n{call}".strip(), output
    if summary:
        return summary, body
    main = _INLINE.search(call[:10_000]) if "```" not in call else None
    return main[1] if main else call, output


def _split(body: str, *, holds_a_file: bool) -> tuple[str, str]:
    """A call, and the output that follows it in a fence or under a label."""
    before, fence, after = (
        f"\n{body}".rpartition("\n```text\n")
        if holds_a_file
        else f"\n{body}".partition("\n```text\n")
    )
    if fence:
        return before.strip(), after.removesuffix("```").rstrip()
    if start := _ANSWER.search(body) or (not holds_a_file and _OUTPUT.search(body)):
        return body[: start.start()].strip(), body[start.end() :].removesuffix("```").strip()
    return body, ""


def _script_and_output(body: str) -> tuple[str, str]:
    script, *output = _SCRIPT_END.split(_SCRIPT.split(body, maxsplit=1)[1], maxsplit=1)
    return script, "".join(output).removesuffix("```").rstrip()


def _unfenced(body: str) -> str:
    opening = _OUTPUT.match(body)
    return body[opening.end() :].removesuffix("```").rstrip() if opening else body


def _patch(body: str) -> str:
    return _FENCE_LINE.sub("", _PATCHED_FILE.sub(r"*** \1 File: \2", body)).strip()


def _arguments(text: str, limits: Limits) -> str:
    arguments = mapping(parse(text, limits))
    command = mapping(arguments.get("commandLine")).get("original")  # In VS Code's terminal.
    return (
        call_text({"command": command} if command else arguments) if arguments else text.strip("{}")
    )
