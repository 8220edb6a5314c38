"""How text is laid out: its lines, what tools print before them, and escapes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from memoryd.text.redaction.values import Span, pattern

# What a tool puts before each line of a file.
MARGIN = (
    r"(?:[ ]{0,8}\d{1,7}(?:[→?\t:|-]|[ ][|│]|(?=[ ][-+ ][ ]))"  # A line's number.
    r"|[^\s:]{1,200}?(?::\d{1,7}:|-\d{1,7}-)"  # A file's name and a number, from grep.
    r"|[\w./-]{0,200}[./]\w{1,20}(?::(?=[A-Z]\w{1,64}=)|[:-](?=[ ]{2}))"  # The name alone.
    r"|[\w.-]{1,60}[ ]{1,30}\|(?=[ ]))?"  # A container's name, in a log.
)
# Indentation, with the marks of diffs, plans, lists and comments, which all count as blanks.
INDENT = r"(?:[ \t]|[-+~>#*](?=[ \t])|(?<![ \t-])[-+](?!-)|//){0,160}+"
NEXT_LINE = rf"[ \t]{{0,80}}+\r?\n{MARGIN}{INDENT}"

_REACH = 400


def lead_of(text: str, position: int) -> str:
    """What stands before a position on its line, as far back as a margin may go."""
    return text[max(0, position - _REACH) : position].rpartition("\n")[2]


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def lines_at(text: str, positions: Iterable[int]) -> Iterator[Span]:
    """Each line that holds one of these ascending positions, once."""
    end = -1
    for position in positions:
        if position > end:
            end = line_end(text, position)
            yield text.rfind("\n", 0, position) + 1, end


def around(positions: Iterable[int], reach: int) -> list[Span]:
    """The stretches within reach of these ascending positions. None overlaps another."""
    stretches: list[Span] = []
    for position in positions:
        start = max(0, position - reach)
        if stretches and start <= stretches[-1][1]:
            start = stretches.pop()[0]
        stretches.append((start, position + reach))
    return stretches


class Unescaped:
    """A line with one layer of escapes undone, such as a file that is quoted in JSON."""

    def __init__(self, written: str, start: int) -> None:
        pieces = pattern(r'\\([nrt"\\])').split(written)
        self._start = start
        self._escapes: list[int] = []
        length = 0
        for index in range(1, len(pieces), 2):
            length += len(pieces[index - 1])
            self._escapes.append(length)
            length += 1
            pieces[index] = {"n": "\n", "r": "\r", "t": "\t"}.get(pieces[index], pieces[index])
        self.text = "".join(pieces)

    def as_written(self, span: Span) -> Span:
        start, end = (self._start + at + bisect_left(self._escapes, at) for at in span)
        return start, end


def escaped_lines(text: str, positions: Iterable[int]) -> Iterator[Unescaped]:
    for start, end in lines_at(text, positions):
        if pattern(r'\\[n"]').search(text, start, end):
            yield Unescaped(text[start:end], start)
