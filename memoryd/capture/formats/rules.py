"""Cutting a rules file, such as AGENTS.md, into rules that each make sense alone."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from memoryd.schemas.records import MemoryType
from memoryd.text.rules_block import without_block

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

NAMES = ("AGENTS.md", "CLAUDE.md", "MEMORY.md")

FRONT_MATTER = re.compile(r"---[ \t]*\n(?:[\w-]+:.*?\n)?(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_DIRECTIVE = re.compile(
    r"\b(?:always|never|must|should|prefer|avoid|do not|don['\u2019]t|make sure)\b"
    r"|(?:^|[.:] )\W{0,3}(?:use|run|keep|no|only|ask|add|write|check|read)\b",
    re.IGNORECASE | re.MULTILINE,
)
_MAX_CONTEXT_LENGTH = 300
_SHORT_ITEM_WORDS = 4


@dataclass
class Rule:
    line: int
    heading: str
    parts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        body = "\n".join(self.parts)
        gap = "\n" if body.startswith(("```", "~~~", "|", "- ", "1. ", "    ")) else " "
        return f"{self.heading}:{gap}{body}" if self.heading else body

    @property
    def type(self) -> MemoryType:
        return "preference" if _DIRECTIVE.search("\n".join(self.parts)) else "fact"


def read_rules(text: str) -> Iterator[Rule]:
    text = without_block(text)  # Those rules came from memoryd.
    if front := FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    lines = text.split("\n")
    headings: dict[str, str] = {}
    section: list[SyntaxTreeNode] = []
    for block in _blocks(text):
        if block.type == "heading":
            yield from _section(section, _context(headings), lines)
            section = []
            headings = {tag: title for tag, title in headings.items() if tag < block.tag}
            headings[block.tag] = block.children[0].content.rstrip(":")[:_MAX_CONTEXT_LENGTH]
        elif block.type != "hr" and not _is_comment(block):
            section.append(block)
    yield from _section(section, _context(headings), lines)


def _context(headings: dict[str, str]) -> str:
    """The two nearest headings. A top one is often the file's title, so it counts only alone."""
    titles = [title for tag, title in headings.items() if tag != "h1"] or list(headings.values())
    return " > ".join(filter(None, titles[-2:]))


def _blocks(text: str) -> list[SyntaxTreeNode]:
    # These are slow to load, and most imports have no Markdown.
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    return SyntaxTreeNode(parser.parse(text)).children


def _is_comment(block: SyntaxTreeNode) -> bool:
    html = block.content.strip() if block.type == "html_block" else ""
    return html.startswith("<!--") and html.endswith("-->")


def _section(blocks: list[SyntaxTreeNode], heading: str, lines: list[str]) -> list[Rule]:
    rules: list[Rule] = []
    previous = ""
    for block in blocks:
        source = _source(block, lines)
        announced = bool(rules) and rules[-1].parts[-1].rstrip("*_").endswith(":")
        introduced = previous == "paragraph"
        lead = rules[-1].parts if introduced and announced else []
        if block.type == "bullet_list" and _items_are_rules(block, lead, lines):
            if lead:
                rules.pop()
            rules += [
                Rule(_span(item)[0] + 1, heading, [*lead, _item(item, lines)])
                for item in block.children
            ]
        elif (rules and (announced or (block.type != "paragraph" and introduced))) or (
            rules and block.type in ("fence", "code_block")
        ):
            rules[-1].parts.append(source)
        else:
            rules.append(Rule(_span(block)[0] + 1, heading, [source]))
        previous = block.type
    return rules


def _items_are_rules(bullets: SyntaxTreeNode, lead: list[str], lines: list[str]) -> bool:
    """Whether each item is a rule. A list of names or paths belongs to what introduces it."""
    words = len(_source(bullets, lines).split()) - len(bullets.children)
    if not lead:
        return words > len(bullets.children)
    fits = sum(map(len, lead)) <= _MAX_CONTEXT_LENGTH
    return fits and words > _SHORT_ITEM_WORDS * len(bullets.children)


def _span(node: SyntaxTreeNode) -> tuple[int, int]:
    return node.map or (0, 0)


def _source(node: SyntaxTreeNode, lines: list[str]) -> str:
    return "\n".join(line.rstrip() for line in lines[slice(*_span(node))]).strip("\n")


def _item(item: SyntaxTreeNode, lines: list[str]) -> str:
    first, _, rest = _source(item, lines).lstrip().removeprefix(item.markup).partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()
