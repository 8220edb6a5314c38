"""Markdown prose, cut into statements that can each stand alone."""

import re
from collections.abc import Iterator

from memoryd.distill.worklog.quoting import shorten

LONGEST = 360

_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)
_BULLET = re.compile(r"(?:[-*+•]|\d{1,2}[.)])\s+(?:\[[ xX]\] )?")
_HEADING = re.compile(r"#{1,6} +(.+)|\*\*([^*]+)\*\*:?")
_DECORATION = re.compile(r"\*\*|[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f? ?")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[a-z]\.[a-zB]\.)(?<!\b[a-z]\.)(?<!\bvs\.)(?<!\.\.\.)"
    r"(?<!^\d\.)(?<![:;.] \d\.)"  # The number of a list's item ends nothing.
    r"\s+(?![a-z])|(?<=[。！？])"
)
_LOCAL_LINK = re.compile(r"\[([^][]{1,100})\]\((?!http)[^()\s]{1,300}\)")
_RULE = re.compile(r"[-=_*|: ]*")
_SPECIFIC = re.compile(r"`|\d|\w[_./]\w|[a-z][A-Z]|\"")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
_SHORT_CODE = 140


def paragraphs(text: str) -> Iterator[str]:
    """Each paragraph on one line. A list follows its lead-in, which repeats if the list is long."""
    lead, items = "", list[str]()
    for role, line in _lines(text):
        if role == "item" or (role == "code" and (items or lead)):
            if role == "code" and items:
                items[-1] += f" {line}"
            else:
                items.append(line)
            continue
        if items:
            yield from _listed(lead, items)
        elif lead and role == "text" and len(lead) < 60:
            line = f"{lead.rstrip(':：')}: {line}"
        elif lead.endswith((":", "：")):
            yield lead
        lead, items = "", []
        if role == "heading" or line.endswith((":", "：")):
            lead = line
        else:
            yield line
    if items:
        yield from _listed(lead, items)
    elif lead:
        yield lead


def sentences(paragraph: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(paragraph) if (sentence := part.strip())]


def is_specific(text: str) -> bool:
    """Whether the text holds a name, a number or a quotation."""
    return bool(_SPECIFIC.search(text))


def word_count(text: str) -> int:
    """In a script without spaces, two characters count as a word."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 2)


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Each line with its role. Of fenced code, only a short snippet is worth quoting."""
    for n, part in enumerate(_FENCE.split(text)):
        if n % 2:
            if 0 < len(code := " ".join(part.split())) <= _SHORT_CODE:
                yield "code", f"`{code}`"
            continue
        for raw in part.split("\n"):
            role, line = _role(" ".join(raw.split()))
            if line := _DECORATION.sub("", _LOCAL_LINK.sub(r"\1", line)).strip():
                yield role, line


def _role(line: str) -> tuple[str, str]:
    """What a line is, and its words without the mark that says so."""
    if heading := _HEADING.fullmatch(line):
        topic = heading[1] or heading[2]
        return "heading", "" if topic.rstrip("*").endswith("!") else topic  # A cheer is no topic.
    if _RULE.fullmatch(line):
        return "text", ""
    if bullet := _BULLET.match(line):
        return "item", line[bullet.end() :]
    return ("item", line.strip("| ")) if line.startswith("|") else ("text", line)


def _listed(lead: str, items: list[str]) -> Iterator[str]:
    *before, topic = sentences(lead) or [""]
    if before:
        yield " ".join(before)
    opening = shorten(topic.rstrip(":："), 160) + ": " if topic else ""
    text = group = ""  # A group is an item that leads a list of its own.
    for item in items:
        # Full stops would let a later cut part an item from its lead-in.
        item = "; ".join(sentence.rstrip(".。") for sentence in sentences(item))
        long = len(text) + len(item) > LONGEST * 2 // 3
        if text and (long or item.endswith(":")) and not text.endswith(":"):
            yield opening + text
            text = group if not item.endswith(":") else ""
        if item.endswith(":"):
            group = item
        text += (" " if text.endswith(":") else "; " if text else "") + item
    yield opening + text
