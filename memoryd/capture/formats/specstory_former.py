"""The ids under which store format 2 holds the parts of a SpecStory answer.

They are hashes of the text as it was cut then. Never change the cutting here: a store that imports
the same file again would double its turns, and get back what was forgotten.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from memoryd.capture.formats.specstory_pieces import in_fence

_CLOSINGS = {"<tool-use": "</tool-use>", "<think>": "</think>", "<details>": "</details>"}
_TOOL_NAME = re.compile(r"Tool use: \*\*([^*\n]{1,100})\*\*")
_WRAPPING = re.compile(r"</?(?:tool-use|details|summary)\b[^<>\n]{0,300}>")
_COMMAND = re.compile(
    r"^ ?`([^`].*)`$|^```(?:bash|sh|shell)\n(.*?)\n```$", re.MULTILINE | re.DOTALL
)
_RULE = re.compile(r"### (Rule: \S+)\n\n")  # Cursor has fetched one of the project's rules.
_PATCH = re.compile(r"\*\*(?:Add|Update): `([^`\n]+)`\*\*\n\n(?=```diff)")
_RUN = re.compile(r"```(?:bash|sh|shell)\n(.*?)\n```(?:\s+```\n(.*)```)?", re.DOTALL)


class Former(NamedTuple):
    end: int
    """Where its text ends in the answer."""
    source_id: str | None
    """None for a thought, which was not stored."""
    result_id: str | None
    """The id of the turn that holds its output. That may be the call."""


def former_ids(answer: str, entry_id: Callable[..., str]) -> Iterator[Former]:
    """The ids of each stretch of an answer, in order."""
    end = 0
    for piece in filter(None, map(str.strip, _pieces(answer))):
        end = answer.index(piece, end) + len(piece)
        use = _tool_use(piece)
        if piece.startswith("<think>") or (use and use[1].startswith("Thought")):
            yield Former(end, None, None)
            continue
        source_id = entry_id(*use[:2]) if use else entry_id("agent", piece)
        has_result = use and use[2].strip()
        yield Former(end, source_id, f"{source_id}:result" if has_result else source_id)


def _pieces(text: str) -> Iterator[str]:
    """An answer's prose, thoughts and tool calls, each apart."""
    lines: list[str] = []
    closing, fenced = "", False
    for line in text.split("\n"):
        if not (closing or fenced):
            closing = next((end for tag, end in _CLOSINGS.items() if line.startswith(tag)), "")
            if closing or line == "---" or _TOOL_NAME.match(line):
                yield "\n".join(lines)
                lines = []
            if line == "---":
                continue
        inside, end, after = line.rpartition(closing) if closing else ("", "", line)
        if end:
            yield "\n".join([*lines, inside + end])
            lines, closing = [], ""
        lines.append(after)
        fenced = not closing and in_fence(line, was=fenced)
    yield "\n".join(lines)


def _tool_use(piece: str) -> tuple[str, str, str] | None:
    """The tool, the call and its output, or None if the piece is prose."""
    if piece.startswith("Read file: ") and "\n" not in piece:
        return "Read", piece.removeprefix("Read file: "), ""
    if piece.startswith("```diff\n") and piece.endswith("```"):
        return "diff", re.sub(r"(?m)^```(?:diff)?$\n?", "", piece).rstrip(), ""
    if rule := _RULE.match(piece):
        return "details", rule[1], piece[rule.end() :]
    if patch := _PATCH.match(piece):
        return "Edit", f"{patch[1]}\n{piece[patch.end() :]}", ""
    if run := _RUN.fullmatch(piece):
        return "Bash", run[1], run[2] or ""
    if not piece.startswith(("<tool-use", "<details>", "Tool use: **")):
        return None
    body = _WRAPPING.sub("", piece).strip()
    if not (named := _TOOL_NAME.match(body)):  # Cursor's summary says what was done.
        summary, _, output = body.partition("\n")
        return "details", summary, output.strip()
    fence = "\n```text\n" if "\n```text\n" in body else "\n\n```\n"
    call, _, output = body[named.end() :].partition(fence)
    main = _COMMAND.search(call[:10_000])
    call = (main[1] or main[2]) if main and "```" not in call[main.end() :] else call.strip()
    return named[1], call or "", output.removesuffix("```").rstrip()
