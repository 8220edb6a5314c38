"""Printing: colour and tables on a terminal, plain lines in a pipe.

Stored text may hold anything, so all of it passes through `inert` and none is read as markup.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

Tone = Literal["plain", "dim", "cyan", "green", "yellow", "red"]
_ANSI = {"dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

# Control codes but for tab and newline, and the marks that reorder or break a line.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_PICTURES = 0x2400


def inert(text: str) -> str:
    """`text` with each control code replaced by one visible character."""

    def picture(found: re.Match[str]) -> str:
        code = ord(found[0])
        return chr(_CONTROL_PICTURES + code) if code < 0x20 else "\N{REPLACEMENT CHARACTER}"

    return _ACTIVE.sub(picture, text.replace("\r\n", "\n"))


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def can_ask() -> bool:
    """Whether a person can see a question and answer it."""
    return is_terminal(sys.stdin) and is_terminal(sys.stdout)


def say(text: str = "", tone: Tone = "plain") -> None:
    """Print part of the result."""
    _print(text, tone, sys.stdout)


def note(text: str, tone: Tone = "dim") -> None:
    """Print a remark that is not part of the result."""
    _print(text, tone, sys.stderr)


def _print(text: str, tone: Tone, stream: TextIO) -> None:
    text = inert(text)
    coloured = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if tone != "plain" and coloured and is_terminal(stream):
        text = f"\x1b[{_ANSI[tone]}m{text}\x1b[0m"
    print(text, file=stream, flush=True)


def say_json(value: object) -> None:
    """Print one line of JSON, in which every character survives."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    line = json.dumps(value, ensure_ascii=getattr(sys.stdout, "encoding", None) != "utf-8")
    print(_ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", line), flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In a pipe, a header and one line for each row, with tabs between the cells."""
    if not is_terminal(sys.stdout):
        for row in (columns, *rows):
            say("\t".join(map(_cell, row)))
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(_cell(value)) for value in row))
    Console().print(grid)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return when(value) if isinstance(value, datetime) else inert(" ".join(str(value).split()))


def progress() -> "Progress":
    """A bar on stderr that vanishes at the end, and is not drawn in a pipe.

    A task that has no total may give its seconds left in the field `left`.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, Task, TextColumn, TimeElapsedColumn
    from rich.text import Text

    class TimeLeft(TextColumn):
        def render(self, task: Task) -> Text:
            seconds = task.fields.get("left", task.time_remaining)
            return Text(f"so far, {roughly(seconds)} left." if seconds else "so far.")

    return Progress(
        BarColumn(bar_width=24),
        TimeElapsedColumn(),
        TimeLeft(""),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not is_terminal(sys.stderr),
    )


def roughly(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(round(seconds / 5), 1) * 5} seconds"
    if seconds < 90 * 60:
        return f"about {count(round(seconds / 60), 'minute')}"
    return f"about {round(seconds / 3600)} hours"


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
