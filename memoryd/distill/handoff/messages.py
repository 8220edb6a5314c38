"""Cutting an agent's message into whole statements, each judged for what it tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from markdown_it import MarkdownIt

from memoryd.distill.classifier import classifier
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import sentences, without_folders

_READ_CHARS = 20_000
_SHORT_CODE = 100

_MARKDOWN = MarkdownIt("zero", {"maxNesting": 20}).enable(["fence", "heading", "hr", "list"])
_MARKDOWN.disable("inline").parse("a\nb")  # The first parse builds tables, and is not thread-safe.
_LINK = re.compile(r"\[([^][]{1,100})\]\([^()\s]{1,300}\)")
_DECORATION = re.compile(r"\*\*|^\[[ xX]\] |[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f? ?")
# Line numbers are wrong by the next edit.
_LINE_NUMBERS = re.compile(r"(?<=\.[a-z]{2})([a-z]{0,2}):\d+(?:[:-]\d+)*| \(lines? [\d, -]+\)")
_DEEP_PATH = re.compile(r"(?<=`)(?:[\w@.()\[\]-]+/){3,20}(?=[\w.\[\]-]+/[\w.-]+`)")
_FIRST_PERSON = re.compile(
    r"^(?:I(?:['’]ve| have)? )(?:successfully |also |now )*(?=[a-z]+ed\b|set up|made|built)"
)
_PRESENTING = re.compile(r"^Here(?:['’]s| is) a summary of (?=the )")
_DIAGNOSING = re.compile(
    r"^(?:[^`]{0,30}\b(?:issue|problem)(?: now| here)?(?: is that| is:| was that|:| [-–—]) "
    r"|Note: |So )"
)


@dataclass(frozen=True)
class Statement:
    """A sentence, a heading, or a list's item."""

    raw: str
    """As the agent said it, without Markdown's marks."""
    role: Literal["text", "heading", "item"]
    depth: int
    """How many lists it is in."""
    block: int
    """The number of its paragraph."""
    lead: str
    """The heading or lead-in that it stands under."""

    @cached_property
    def text(self) -> str:
        """Without the words that only lead into it."""
        text = self.raw
        for opening in (cues.INTERJECTION, _DIAGNOSING, _FIRST_PERSON):
            if match := opening.match(text):
                text = text[match.end() :]
        text = _PRESENTING.sub("", text.removeprefix("Successfully "))
        plain = re.fullmatch("[a-z]+,?", text.partition(" ")[0]) and text != self.raw
        return text[0].upper() + text[1:] if plain else text

    @cached_property
    def tells(self) -> dict[str, float]:
        """The probability that it is an outcome, detail, trap, slip, decision, open or filler."""
        return classifier("agent_kinds").judge(self.raw)


def read_statements(message: str) -> list[Statement]:
    statements: list[Statement] = []
    lead = ""
    for block, (role, depth, text) in enumerate(_blocks(message[:_READ_CHARS])):
        if role == "code":
            if statements and (last := statements[-1]).raw.endswith(":"):
                raw = f"{last.raw} `{text}`"
                statements[-1] = Statement(raw, last.role, last.depth, last.block, last.lead)
        elif role == "item":
            statements.append(Statement(text, "item", depth, block, lead))
        elif role == "heading":
            statements.append(Statement(text, "heading", depth, block, ""))
            lead = text
        else:
            statements += [Statement(s, "text", depth, block, lead) for s in sentences(text)]
            lead = statements[-1].raw if text.endswith((":", "：")) else ""
    return statements


def finish(text: str) -> str:
    """End a statement as a sentence ends."""
    text = text.rstrip(" :：;,!！")
    return text if text.endswith((".", "。", "?", "？", "…")) else f"{text}."


def _blocks(message: str) -> Iterator[tuple[str, int, str]]:
    """Yield each paragraph, heading, item and short code block, with its depth in lists."""
    role, depth = "text", 0
    for token in _MARKDOWN.parse(message):
        depth += token.nesting if token.type.startswith("list_item") else 0
        if token.type == "fence":
            code = [line for line in token.content.splitlines() if not line.startswith("#")]
            if len(code) == 1 and len(code[0]) <= _SHORT_CODE:
                yield "code", depth, code[0].strip()
        elif token.type == "inline" and not token.content.startswith("|"):
            first, _, rest = token.content.partition("\n")
            if role == "text" and re.fullmatch(r"\W{0,3}\*\*[^*]+\*\*:?\s*", first):
                parts = [("heading", first), ("text", rest)]
            elif "\n✅" in token.content:  # A list that has only its own marks.
                parts = [("item", line) for line in token.content.split("\n")]
            else:
                parts = [(role, token.content)]
            yield from ((kind, depth, text) for kind, raw in parts if (text := _plain(raw)))
            role = "text"
        elif token.type != "paragraph_open":
            role = {"heading_open": "heading", "list_item_open": "item"}.get(token.type, "text")


def _plain(markdown: str) -> str:
    text = _DECORATION.sub("", _LINK.sub(r"\1", " ".join(markdown.split())))
    return _DEEP_PATH.sub("…/", without_folders(_LINE_NUMBERS.sub(r"\1", text))).strip()
