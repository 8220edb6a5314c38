"""Splitting a shell script into its steps, each letter for letter as it ran."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from memoryd.reading.programs import Job, job_of

_READ_CHARS = 4000
_LEXEME = re.compile(
    r"""(?P<comment>(?<!\S)\#.*)
      | (?P<word>(?:"(?:\\[\s\S]|[^"\\])*"|'[^']*'|\\.|[<>]&
                   |[$<]\((?:(?:[^()]|\([^()]*\))*\))?  # What another command prints.
                   |[^\s;|&()\\])+)
      | \\\n | (?P<end>&&|\|\||[;&\n]) | (?P<pipe>\|)""",
    re.VERBOSE,
)
_HERE_DOCUMENT = re.compile(r"""<<-? ?["'\\]?([\w.-]+)""")
_SETS_UP = (".", "source", "export", "nvm", "conda")


@dataclass(frozen=True)
class Step:
    """One simple command, without its redirections and the filters that it is piped to."""

    text: str
    """As it stood in the script, with the steps just before it that set up its environment."""
    words: tuple[str, ...]
    folder: str
    """Where it ran, if the call says."""
    decides: bool
    """Whether the script fails if it does, pipes aside."""

    @cached_property
    def job(self) -> Job:
        return job_of(self.words)


@dataclass
class _Command:
    start: int
    stop: int
    words: list[str]
    end: str = ""
    """The operator that follows it."""


def read_steps(script: str, folder: str = "") -> list[Step]:
    """Split a script into its steps. `cd` and the like go into the ones after them."""
    commands = list(_commands(script))
    last_break = max((n for n, c in enumerate(commands[:-1]) if c.end != "&&"), default=-1)
    steps, set_up_from = [], None
    for n, command in enumerate(commands):
        start = command.start if set_up_from is None else set_up_from
        set_up_from = None
        if command.words[0] == "cd":
            place = "".join(command.words[1:2]).strip("'\"")
            folder = place if place.startswith(("/", "~")) or not folder else f"{folder}/{place}"
        elif command.words[0] in _SETS_UP:
            set_up_from = start if command.end == "&&" else None
        else:
            decides = n > last_break and command.end != "&"
            steps.append(Step(script[start : command.stop], tuple(command.words), folder, decides))
    return steps


def _commands(script: str) -> Iterator[_Command]:
    command, filtered = None, False
    for lexeme in _lexemes(script):
        word = lexeme["word"]
        if lexeme["end"]:
            if command and command.words:
                command.end = lexeme["end"]
                yield command
            command, filtered = None, False
        elif lexeme["pipe"] and command and not filtered and _only_answers(command.words):
            command.words = []
        elif lexeme["pipe"] or (word and word.lstrip("012").startswith(">")):
            filtered = True
        elif word and not filtered:
            command = command or _Command(lexeme.start(), 0, [])
            command.words.append(word)
            command.stop = lexeme.end()
    if command and command.words:
        yield command


def _lexemes(script: str) -> Iterator[re.Match[str]]:
    """The words and operators of a script's start, without the data in its here-documents."""
    place, stop, closing = 0, _READ_CHARS, ""
    while lexeme := _LEXEME.search(script, place, stop):
        yield lexeme
        place = lexeme.end()
        if opened := _HERE_DOCUMENT.match(script, lexeme.start()):
            closing = opened[1]
        elif closing and lexeme[0] == "\n":
            found = script.find(f"\n{closing}\n", lexeme.start())
            if found < 0:
                return
            after = found + len(closing) + 2
            place, stop, closing = after, stop + after - place, ""


def _only_answers(words: list[str]) -> bool:
    """Whether it feeds fixed text to the next program in the pipe, which does the job."""
    feeds = words[:1] in (["yes"], ["echo"], ["printf"])
    return feeds and not any(mark in word for word in words for mark in "$`<")
