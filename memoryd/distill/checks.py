"""Checking a chat model's reply against what it was shown."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from memoryd.distill.prompts import KINDS, NOTHING, Prompt, Row
from memoryd.distill.worklog import as_text
from memoryd.schemas.records import Line, LineKind
from memoryd.text.identifiers import find_identifiers, find_numbers, holds
from memoryd.text.quoting import OPENING
from memoryd.text.terms import index_terms, query_terms
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

_LINE = re.compile(
    r"(?:\d{1,3}\.)?[-*•`\[ ]{0,6}(?P<ids>t\d{1,18}(?:[, ]{1,2}t\d{1,18}){0,19})[]*`: ]{1,6}"
    r"(?P<kind>[a-z]{1,12})[*`]{0,2}:\*{0,2} ?(?P<text>.+)",
    re.IGNORECASE,
)
_LONGEST_LINE = 600
_LEAST_SUPPORT = 0.5
_ECHO_WORDS = 8
_LOOP_LINES = 3
_LOOP_WORDS = 24
_USUAL_SCORE = 0.5
# These matter even when they name nothing.
_VITAL = ("asked", "failed")
# A later agent acts on these, so a web page or a file must not be able to dictate them.
_INTENTS = ("asked", "decided", "open")
_OUTPUTS = ("result", "error")


@dataclass
class Checked:
    lines: list[Line]  # The result. After a fault it is the draft.
    fault: str | None = None
    kept: list[Line] = field(default_factory=list)
    restored: list[Line] = field(default_factory=list)
    dropped: list[tuple[str, str]] = field(default_factory=list)  # Each with its reason.


def check(reply: str, prompt: Prompt, *, cut_short: bool = False) -> Checked:
    """Keep the reply's valid lines, and restore the draft's lines whose facts it left out."""
    draft = list(prompt.draft)
    reply = without_thinking(reply)
    if reply.lower().rstrip(".") == NOTHING:
        return Checked(draft, restored=draft)
    rows = [" ".join(row.split()) for row in reply.splitlines() if row.strip()]
    if fault := _fault(rows, prompt, cut_short):
        return Checked(draft, fault)
    evidence = _Evidence(prompt)
    sound: dict[str, Line] = {}
    dropped = []
    for row in rows:
        line = evidence.read(row)
        if isinstance(line, str):
            dropped.append((row, line))
        elif sound.setdefault(line.text, line) is not line:
            dropped.append((row, "is said twice"))
    kept, restored = _within_budget(list(sound.values()), draft, prompt.budget)
    dropped += [(as_text([line]), "has no room") for line in sound.values() if line not in kept]
    if not kept:
        return Checked(draft, "the reply has no sound line", dropped=dropped)
    if set(kept) <= set(draft):  # A copy of part of the draft is no better than all of it.
        restored = [line for line in draft if line not in kept]
    lines = sorted(kept + restored, key=lambda line: (line.at, line.turns[-1:]))
    return Checked(lines, None, kept, restored, dropped)


def _fault(rows: Sequence[str], prompt: Prompt, cut_short: bool) -> str | None:
    """Return the reason to reject the whole reply, if there is one."""
    if not rows:
        return "the reply is empty"
    text = " ".join(rows)
    repeats = len(rows) - len(set(rows))
    if repeats >= max(_LOOP_LINES, len(rows) // 3) or any(map(_loops, rows)):
        return "the reply loops"
    if cut_short or len(text) > prompt.reply_tokens * CHARS_PER_TOKEN:
        return "the reply is too long"
    echoed = _phrases(text, _ECHO_WORDS) & _phrases(prompt.instructions, _ECHO_WORDS)
    if echoed or OPENING in text:
        return "the reply repeats the prompt"
    return None


def _loops(row: str) -> bool:
    words = len(row.split())
    return words >= _LOOP_WORDS and len(_phrases(row, 3)) < words / 3


def _phrases(text: str, length: int) -> set[tuple[str, ...]]:
    words = text.lower().split()
    return {tuple(words[n : n + length]) for n in range(len(words) - length + 1)}


class _Evidence:
    """Checks each line of a reply against the rows that the model was shown."""

    def __init__(self, prompt: Prompt) -> None:
        self._draft = {line.text: line for line in prompt.draft}
        self._text = "\n".join(row.text for row in prompt.rows)
        self._shown = prompt.rows
        self._rows = defaultdict[int, list[Row]](list)
        for row in prompt.rows:
            self._rows[row.turns[-1]].append(row)

    def read(self, row: str) -> Line | str:
        """Parse a row of the reply into a line, or return the reason to drop it."""
        match = _LINE.fullmatch(row)
        if not match or match["kind"].lower() not in KINDS:
            return "is not a line of the log"
        text = match["text"]
        if text in self._draft:
            return self._draft[text]
        if len(text) > _LONGEST_LINE or not text.isprintable():
            return "is too long or unprintable"
        ids = [int(digits) for digits in re.findall(r"\d+", match["ids"])]
        if not all(turn in self._rows for turn in ids):
            return "cites a turn that it was not shown"
        if invented := invented_in(text, self._text):
            return f"invents {invented[0]}"
        cited = [row for turn in ids for row in self._rows[turn]]
        kind = cast(LineKind, match["kind"].lower())
        own = [row for row in cited if kind not in _INTENTS or row.label not in _OUTPUTS]
        if not own:
            return "takes an intent from a tool's output"
        if support(text, " ".join(row.text for row in own)) < _LEAST_SUPPORT:
            return "is not borne out by the turns that it cites"
        # Forgetting a turn must reach every line that took a name from it.
        for name in invented_in(text, "\n".join(row.text for row in cited)):
            cited += [row for row in self._shown if name not in invented_in(text, row.text)][-1:]
        return self._line(kind, text, cited)

    def _line(self, kind: LineKind, text: str, cited: Sequence[Row]) -> Line:
        turns = {turn for row in cited for turn in row.turns}
        scores = [line.score for line in self._draft.values() if turns.intersection(line.turns)]
        at = max(row.at for row in cited)
        return Line(kind, text, at, max(scores, default=_USUAL_SCORE), tuple(sorted(turns)))


def without_thinking(reply: str) -> str:
    return reply.rpartition("</think>")[2].strip()


def invented_in(text: str, source: str) -> list[str]:
    """The names and numbers of the text that the source lacks."""
    names = [*find_identifiers(text), *find_numbers(text)]
    return [name for name in names if not holds(source, name)]


def support(text: str, source: str) -> float:
    """The share of the text's words that are in the source."""
    said = set(query_terms(text))
    return len(said.intersection(index_terms(source))) / max(len(said), 1)


def _within_budget(
    kept: list[Line], draft: Sequence[Line], budget: int
) -> tuple[list[Line], list[Line]]:
    """Return the model's lines to keep and the draft's to restore. The draft's have priority."""
    names = {line: set(find_identifiers(line.text)) for line in draft}
    wanted = set[str]().union(*names.values())
    held = {line: {name for name in wanted if holds(line.text, name)} for line in kept}
    # Last, and so first to go, are those that hold the fewest of the names for their length.
    kept = sorted(kept, key=lambda line: (-len(held[line]) / len(line.text), -line.score))
    while kept:
        missing = wanted.difference(*(held[line] for line in kept))
        cited = {turn for line in kept for turn in line.turns}
        restored = []
        for line in draft:
            if names[line] & missing or (line.kind in _VITAL and cited.isdisjoint(line.turns)):
                restored.append(line)
                missing -= names[line]
        if count_tokens(as_text(kept + restored)) <= budget:
            return kept, restored
        kept.pop()
    return [], []
