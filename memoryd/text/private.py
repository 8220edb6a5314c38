"""Passages between `<private>` and `</private>`, which are never stored."""

import re
from collections.abc import Sequence

LEFT_OPEN = "[The rest is hidden: a private tag was left open.]"

_TAG = r"(?i)<(/?)private>"
# A tag that the text only talks about.
_MENTION = r"""(?<=([`"']))<private>\1|(?<=the )<private> tags?\b|<private>(?:\.\.\.|…)</private>"""


def without_private(text: str, *, typed: bool = True) -> str:
    """Cut the private passages.

    Where a person may have `typed` it, a tag that is left open hides the rest, since a leak cannot
    be taken back. In a program's output it is plain text: macOS prints it for a masked value.
    """
    closed, opened = find_private(text)
    end = opened[0] if opened and typed else len(text)
    pieces, done = [], 0
    for start, stop in closed:
        if start < end:
            pieces.append(text[done:start])
            done = stop
    return "".join([*pieces, text[done:end], LEFT_OPEN if end < len(text) else ""])


def find_private(text: str) -> tuple[list[tuple[int, int]], list[int]]:
    """The spans of the outermost closed passages, and the offsets of tags that are left open."""
    closed: list[tuple[int, int]] = []
    opened: list[int] = []
    for tag in re.finditer(_TAG, text):
        if not tag[1]:
            if not re.compile(_MENTION).match(text, tag.start()):
                opened.append(tag.start())
            elif text.startswith(("...", "…"), tag.end()) and opened:
                opened.append(tag.start())  # Its closing tag must not end the passage around it.
        elif opened:
            start = opened.pop()
            while closed and closed[-1][0] > start:
                closed.pop()
            closed.append((start, tag.end()))
    return closed, opened


def across_blocks(texts: Sequence[str]) -> list[str]:
    """Cut the passages that run from one block of a message into another."""
    closed, opened = find_private("\n".join(texts))
    length = sum(len(text) + 1 for text in texts)
    end = opened[0] if opened else length
    spans = [span for span in closed if span[0] < end] + [(end, length)]
    kept, offset, index = [], 0, 0
    for text in texts:
        pieces, done = [], 0
        while index < len(spans) and spans[index][0] < offset + len(text):
            start, stop = (edge - offset for edge in spans[index])
            if start < 0 or stop > len(text):
                pieces.append(text[done : max(start, 0)])
                pieces.append(LEFT_OPEN if start >= 0 and start + offset == end else "")
                done = max(stop, 0)
            if stop > len(text):
                break
            index += 1
        kept.append("".join([*pieces, text[done:]]))
        offset += len(text) + 1
    return kept


def across_lines(text: str) -> tuple[str, bool]:
    """Cut the passages that run over several lines, and say whether one was left open.

    Every line keeps its number.
    """
    kept = "\n".join(across_blocks(text.split("\n")))
    return kept.replace(LEFT_OPEN, ""), LEFT_OPEN in kept
