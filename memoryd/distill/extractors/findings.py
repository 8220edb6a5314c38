"""What an extractor finds, and how its text is matched to a failure or a file later on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memoryd.schemas.records import MemoryType
from memoryd.text.failures import clip, error_lines

FIX = "\nFix: "
_SEEN_AS = "\nSeen as: "
_FILES = "\nFiles: "
_MOST_FILES = 3

_LONGEST_OUTPUT = 20_000
_MOST_LINES = 8
_LEAST_WORDS = 3
_SUCCEEDED = re.compile(r"^(?:Exit code:?|Process exited with code) 0$", re.MULTILINE)
_COMMAND = re.compile(r"\A`.{1,500}?`(?: fails with)?: ")
_WORD = re.compile(r"\w+")
# Line numbers, counts, durations and addresses differ each time the same error happens.
_MEASURE = re.compile(r"\d+(?:m?s)?|0x[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Finding:
    type: MemoryType
    statement: str
    at: float
    turns: tuple[int, ...]
    """Every turn that it quotes."""
    error: str = ""
    """How the failure looked, if the statement does not say."""
    files: Sequence[str] = ()
    """The files that were changed because of it."""

    @property
    def text(self) -> str:
        """The memory's text. A briefing gives only the statement."""
        names = dict.fromkeys(path.replace("\\", "/").rpartition("/")[2] for path in self.files)
        files = _FILES + ", ".join(names) if 0 < len(names) <= _MOST_FILES else ""
        return self.statement + (_SEEN_AS + self.error if self.error else "") + files


def statement_of(memory: str) -> str:
    return memory.partition(_SEEN_AS)[0].partition(_FILES)[0]


def names_file(memory: str, path: str) -> bool:
    """Whether a memory names this file: by its name alone, or by the end of its path."""
    path = "/" + path.replace("\\", "/").lstrip("/")
    name = re.escape(path.rpartition("/")[2])
    mentions = re.findall(rf"(?<![\w./-])[\w./-]{{0,200}}{name}(?![\w/-]|\.\w)", memory)
    return any(path.endswith("/" + mention.removeprefix("./").lstrip("/")) for mention in mentions)


def errors_of(output: str) -> list[str]:
    """The last few lines that say why a command failed."""
    if _SUCCEEDED.search(output, 0, 300):
        return []
    return error_lines(clip(output, _LONGEST_OUTPUT))[-_MOST_LINES:]


def describes(memory: str, errors: list[str]) -> bool:
    """Whether a memory is about these errors.

    This goes by words: two missing modules mean much the same, but differ in their fix.
    """
    seen_as = memory.partition(_FILES)[0].partition(_SEEN_AS)[2]
    problem = seen_as or _COMMAND.sub("", memory.partition(FIX)[0])
    if problem.rstrip(".").endswith("…"):
        problem = problem.rpartition(" ")[0]
    known, lines = _words(problem), [_words(line) for line in errors]
    if len(known) >= _LEAST_WORDS and known <= set().union(*lines):
        return True
    return any(len(line) >= _LEAST_WORDS and line <= known for line in lines)


def _words(text: str) -> set[str]:
    """Of an absolute path only the last part counts, since a checkout can move."""
    parts = [p.rpartition("/")[2] if p.lstrip("'\"(").startswith("/") else p for p in text.split()]
    return {word for word in _WORD.findall(" ".join(parts).lower()) if not _MEASURE.fullmatch(word)}
