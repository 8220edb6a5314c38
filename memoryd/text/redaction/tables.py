"""Pairing the heading of a column with the cells below it: in CSV, a table or an INSERT."""

from collections.abc import Iterator

from memoryd.text.redaction.layout import line_end, lines_at
from memoryd.text.redaction.literals import Pair, Tie, Value
from memoryd.text.redaction.names import Meaning, Name, meaning_of
from memoryd.text.redaction.values import pattern

_SEPARATORS = (r"\|", "│", ",", ";", r"\t", r"[ ]{2,}")
_HEADINGS = r"""[\w \t"|│,;.-]{1,1000}\r?"""
_RULE = r"[-+=|:─┼├┤ \t\r]+"
_INSERT = r"(?i)\((?P<columns>[\w\s,`\"]{1,1000})\)\s{1,40}values\s{0,40}"
_ROW = r"[,\s]{0,40}\((?P<cells>(?:'[^']{0,1000}'|\(\)|[^'()]){1,1000}+)\)"


def pairs(text: str, names: list[Name]) -> Iterator[Pair]:
    read_to = 0
    for start, end in lines_at(text, (n.start for n in names if n.meaning > Meaning.PERHAPS)):
        if start < read_to:
            continue
        rows = _rows(text, start, end) if pattern(_HEADINGS).fullmatch(text, start, end) else []
        for headings, cells in rows or _inserted(text, start, end):
            read_to = cells[-1].after
            for heading, cell in zip(headings, cells, strict=True):
                if meaning := meaning_of(heading.text):
                    yield Pair(heading.text, meaning, cell, Tie.BESIDE)


def _rows(text: str, start: int, end: int) -> list[tuple[list[Value], list[Value]]]:
    """Each row under the line of headings, for as long as the rows have as many cells."""
    line = text[start:end].strip()
    separator = next((sign for sign in _SEPARATORS if pattern(sign).search(line)), None)
    if not separator:
        return []
    headings = _cells(text, start, end, separator)
    rows: list[tuple[list[Value], list[Value]]] = []
    while (start := end + 1) < len(text):
        end = line_end(text, start)
        if pattern(_RULE).fullmatch(text, start, end) and not rows:
            continue
        if len(cells := _cells(text, start, end, separator)) != len(headings):
            break
        rows.append((headings, cells))
    return rows


def _inserted(text: str, start: int, end: int) -> Iterator[tuple[list[Value], list[Value]]]:
    while insert := pattern(_INSERT).search(text, start, end + len("\n    VALUES ")):
        headings, start = _cells(text, *insert.span("columns"), ","), insert.end()
        while row := pattern(_ROW).match(text, start):
            start = row.end()
            if len(cells := _cells(text, *row.span("cells"), ",")) == len(headings):
                yield headings, cells


def _cells(text: str, start: int, end: int, separator: str) -> list[Value]:
    cells = []
    for piece in pattern(rf"""[ ]*+("[^"]*+"|'[^']*+'|.*?)(?:{separator}|\r?$)""").finditer(
        text[start:end].replace("\n", " ")
    ):
        if content := piece[1].strip().strip("\"'`"):
            first = start + piece.start(1) + piece[1].index(content)
        else:
            first = start + piece.start()
        cells.append(Value((first, first + len(content)), content, True, start + piece.end()))
    return cells
