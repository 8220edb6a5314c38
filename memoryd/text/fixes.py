"""Telling whether a command failed with an error that a memory describes."""

import re

from memoryd.text.failures import clip, error_lines

_LONGEST_OUTPUT = 20_000
_MOST_LINES = 8
_LEAST_WORDS = 3
_SUCCEEDED = re.compile(r"^(?:Exit code:?|Process exited with code) 0$", re.MULTILINE)
_COMMAND = re.compile(r"\A`.{1,500}?`: ")
_WORD = re.compile(r"\w+")
# Line numbers, counts, durations and addresses differ each time the same error happens.
_MEASURE = re.compile(r"\d+(?:m?s)?|0x[0-9a-f]+")


def errors_of(output: str) -> list[str]:
    """The last few lines that say why a command failed."""
    if _SUCCEEDED.search(output, 0, 300):
        return []
    return error_lines(clip(output, _LONGEST_OUTPUT))[-_MOST_LINES:]


def describes(memory: str, errors: list[str]) -> bool:
    """By words rather than meaning: two missing modules mean much the same, but differ in fix."""
    problem = _COMMAND.sub("", memory.partition("\nFix: ")[0])
    if problem.endswith("…"):
        problem = problem.rpartition(" ")[0]
    known, lines = _words(problem), [_words(line) for line in errors]
    if len(known) >= _LEAST_WORDS and known <= set().union(*lines):
        return True
    return any(len(line) >= _LEAST_WORDS and line <= known for line in lines)


def _words(text: str) -> set[str]:
    """Of an absolute path only the last part counts, since a checkout can move."""
    parts = [p.rpartition("/")[2] if p.lstrip("'\"(").startswith("/") else p for p in text.split()]
    return {word for word in _WORD.findall(" ".join(parts).lower()) if not _MEASURE.fullmatch(word)}
