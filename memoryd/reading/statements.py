"""Cutting an agent's Markdown into statements, each with the one that it stands under."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from markdown_it import MarkdownIt

from memoryd.reading.sentences import sentences, without_folders, word_count

COLONS = (":", "：")
_READ_CHARS = 40_000
_SHORT_CODE = 140
_LEFT_OUT = "…"  # Stands for a longer block, so that its lead-in is not read with what follows.
# A longer item is cut into sentences.
_WHOLE_ITEM = 240
_TITLE_WORDS = 8

# Only the block structure is parsed, so that the words stay exactly as they were written.
_MARKDOWN = MarkdownIt("zero", {"maxNesting": 20}).enable(["fence", "heading", "hr", "list"])
_MARKDOWN.disable("inline").parse("a\nb")  # The first parse builds tables, and is not thread-safe.
_LINK = re.compile(r"\[([^][]{1,200})\]\((?:[^()\s]|\([^()\s]{0,40}\)){1,300}\)")
_DECORATION = re.compile(r"(`[^`]*`)|\*\*|[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f? ?")
_OWN_BULLETS = ("• ", "✅", "❌", "✓")

Role = Literal["text", "heading", "item", "row", "code"]


@dataclass(frozen=True)
class Statement:
    """A sentence, a heading, a list's item, a table's row, or a short block of code."""

    text: str
    """As it was said, without Markdown's marks."""
    role: Role
    depth: int = 0
    """How many lists it is in."""
    block: int = 0
    """The number of its paragraph."""
    under: int | None = None
    """The place of the heading, lead-in or item that it stands under."""

    @property
    def leads_in(self) -> bool:
        return self.role == "heading" or self.text.endswith(COLONS)


def read_statements(message: str) -> list[Statement]:
    statements: list[Statement] = []
    heading: int | None = None
    leads: dict[int, int | None] = {}  # What a statement at each depth stands under.
    for block, (role, depth, text) in enumerate(_blocks(message[:_READ_CHARS])):
        last = statements[-1] if statements else None
        if role == "code" and last and last.role != "heading" and last.leads_in:
            statements[-1] = replace(last, text=f"{last.text} {text}")
            continue
        if text == _LEFT_OUT:
            continue
        if last and depth > last.depth == 0 and _is_bare_title(last):
            statements[-1] = replace(last, role="heading", under=None)
            heading, leads = len(statements) - 1, {}
        if role == "heading" and not depth:
            heading, leads = len(statements), {}
            statements.append(Statement(text, role, depth, block))
            continue
        whole = role != "text" and (role != "item" or len(text) <= _WHOLE_ITEM)
        first, *rest = [text] if whole else sentences(text)
        place, under = len(statements), leads.get(depth, heading)
        statements.append(Statement(first, role, depth, block, under))
        under = place if role == "item" else under
        statements += [Statement(sentence, "text", depth, block, under) for sentence in rest]
        leads = {level: lead for level, lead in leads.items() if level <= depth}
        if statements[-1].leads_in:
            leads[depth + 1] = len(statements) - 1
        elif role == "item":
            leads[depth + 1] = place
    return statements


def _is_bare_title(statement: Statement) -> bool:
    """Whether a line before a list is a heading that has no mark, as some agents write them."""
    short = statement.role == "text" and word_count(statement.text) <= _TITLE_WORDS
    return short and not statement.text.endswith((*COLONS, ".", "。", "!", "！", "?", "？"))


def _blocks(message: str) -> Iterator[tuple[Role, int, str]]:
    """Yield each paragraph, heading, item, row and code block, with its depth in lists."""
    role: Role = "text"
    depth = 0
    if message[:1].isalpha() and "\n" not in message:  # As most are, and the parser is slow.
        yield role, depth, _plain(message)
        return
    for token in _MARKDOWN.parse(message):
        if token.type.startswith("list_item"):
            depth += token.nesting
        if token.type == "fence":
            lines = [line.strip() for line in token.content.splitlines()]
            code = [line for line in lines if line and not line.startswith("#")]
            short = 0 < len(code) <= 2 and sum(map(len, code)) <= _SHORT_CODE
            yield "code", depth, " ".join(f"`{line}`" for line in code) if short else _LEFT_OUT
        elif token.type == "inline":
            for part_role, inner, raw in _parts(role, token.content):
                if text := _plain(raw):
                    yield part_role, depth + inner, text
            role = "text"
        elif token.type != "paragraph_open":
            opened: dict[str, Role] = {"heading_open": "heading", "list_item_open": "item"}
            role = opened.get(token.type, "text")


def _parts(role: Role, paragraph: str) -> Iterator[tuple[Role, int, str]]:
    """Find the bold headings, tables and lists with marks of their own inside a paragraph."""
    held: list[str] = []
    for line in map(str.strip, paragraph.split("\n")):
        bold = line.startswith("**") and line.rstrip(":：").endswith("**") and line.count("**") == 2
        if line.startswith("|"):
            cells = [cell.strip() for cell in line.strip("|").split("|")]
            row = " | ".join(cell for cell in cells if cell.strip("-: "))
            part: tuple[Role, int, str] = "row", 1, row
        elif bold and role == "text":
            part = "heading", 0, line
        elif line.startswith(_OWN_BULLETS) and "\n" in paragraph:
            part = "item", 1, line.removeprefix("• ")
        else:  # A directive, such as `::git-push{…}`, is for the agent's client to draw.
            held += [] if line.startswith("::") and line.endswith("}") else [line]
            continue
        yield role, 0, " ".join(held)
        yield part
        held = []
    yield role, 0, " ".join(held)


def _plain(markdown: str) -> str:
    text = " ".join(markdown.split())
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    if "**" in text or not text.isascii():
        text = _DECORATION.sub(r"\1", text)
    return without_folders(text).strip(" |")  # A row's last cell may have held only a tick.
