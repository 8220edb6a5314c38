"""Cutting text down: output into short quotations, and Markdown into statements."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt

from memoryd.text.colours import without_colours

_FOLDERS = re.compile(r"(?<![\w:/.~\])>}*-])(?:/[\w.@-]+){2,40}/(?=[\w.@\[\]-]+/[\w.@\[\]-])")
_NOISE = re.compile(r"</?\w{0,20}error>|[=_─━⎯-]{4,}|[┃│]")
_CLOCK = re.compile(r"^\[?[\dT-]{0,11} ?\d\d:\d\d:\d\d[\d.,Z]*\]? ")
_NAMED_ERROR = re.compile(r"(?i:error|exception|fatal|panic)[^:]{0,12}: +\S+ \S")
_REPORT_CHARS = 260
_MOST_ERRORS = 4


def shorten(text: str, limit: int) -> str:
    """Put the text on one line, and cut it between words if it is over the limit."""
    text = " ".join(text[: limit * 8].split())
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit * 3 // 4, limit)
    return text[: space if space > 0 else limit - 1] + "…"


def without_folders(text: str) -> str:
    """Shorten each deep absolute path to its last folder and file."""
    return _FOLDERS.sub("…/", text)


def quote(output: str, limit: int) -> str:
    """Shorten a line of output, without its timestamp, colours and box drawing."""
    line = _CLOCK.sub("", without_colours(output[: limit * 8]))
    return shorten(without_folders(_NOISE.sub("", line)), limit)


def error_reports(errors: Sequence[str]) -> list[str]:
    """Pick the most informative distinct error lines. Short ones are joined to the first."""
    distinct: dict[str, str] = {}
    for line in sorted(errors[:200], key=lambda line: not _NAMED_ERROR.search(line)):
        named = _NAMED_ERROR.search(line)
        gist = line[named.start() if named else 0 :].removeprefix("FAILED ")
        distinct.setdefault(re.sub(r"\d+", "", gist)[:50], line)
    report, *others = (quote(line, 260) for line in list(distinct.values())[:_MOST_ERRORS])
    while others and len(report) + len(others[0]) < _REPORT_CHARS:
        report += f" | {others.pop(0)}"
    return [report, *(other for other in others if _NAMED_ERROR.search(other))]


LONGEST = 360

# Only the block structure is parsed, so that the words stay exactly as they were written.
_MARKDOWN = MarkdownIt("zero", {"maxNesting": 100}).enable(["fence", "heading", "hr", "list"])
_MARKDOWN.disable("inline").parse("a\nb")  # The first parse builds tables, and is not thread-safe.
_CHECKBOX = re.compile(r"^\[[ xX]\] ")
_BOLD_HEADING = re.compile(r"\*\*([^*]+)\*\*:?")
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
    """Yield each paragraph as one line. A long list is split, each part with its lead-in."""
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
    """Count words. In a script without spaces, two characters count as one."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 2)


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line with its role: heading, item, text, or code if the code block is short."""
    role = "text"
    for token in _MARKDOWN.parse(text):
        if (
            token.type == "fence"
            and 0 < len(code := " ".join(token.content.split())) <= _SHORT_CODE
        ):
            yield "code", f"`{code}`"
        elif token.type == "inline":
            for raw in token.content.split("\n"):
                role, line = _refine_role(role, " ".join(raw.split()))
                if line := _DECORATION.sub("", _LOCAL_LINK.sub(r"\1", line)).strip():
                    yield role, line
                role = "text"
        elif token.type != "paragraph_open":
            role = {"heading_open": "heading", "list_item_open": "item"}.get(token.type, "text")


def _refine_role(role: str, line: str) -> tuple[str, str]:
    """Read a bold line as a heading, and a table row or a "•" line as a list item."""
    if role == "item":
        return role, _CHECKBOX.sub("", line)
    if role == "heading" or _BOLD_HEADING.fullmatch(line):
        topic = line if role == "heading" else _BOLD_HEADING.sub(r"\1", line)
        return "heading", "" if topic.rstrip("*").endswith("!") else topic  # "Done!" is no topic.
    if _RULE.fullmatch(line):
        return "text", ""
    return ("item", line.strip("|• ")) if line.startswith(("|", "• ")) else ("text", line)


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
