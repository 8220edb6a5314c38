"""Telling whether a failure is one that was met before.

This goes by words and not by meaning: two missing modules mean much the same, but differ in
their cure. What changes from one run to the next is left out: places, tests' names and counts.
"""

import re

from memoryd.reading.outputs import content, named_error
from memoryd.reading.paths import file_name, is_absolute
from memoryd.recall.questions import subject_of
from memoryd.text.failures import clip, error_lines
from memoryd.text.terms import index_terms, query_terms

# The terms of each line that says why something failed.
Causes = frozenset[frozenset[str]]

_LONGEST_OUTPUT = 20_000
_MOST_CAUSES = 12
_FEWEST_TERMS = 2
_LONGEST_LINE = 400
# A writer leaves out some of an error's words. Of three, none can be spared.
_RETOLD = 0.75
_QUOTES = "'\"`‘“"
# These say only that something failed.
_EMPTY = frozenset(
    query_terms("error fatal fail failure exit code status command process script test line")
)
_SUCCEEDED = re.compile(r"^(?:Exit code:?|Process exited with code) 0$", re.MULTILINE)
_STAMP = re.compile(r"\d[\d_T:-]{7,}")  # The time in the name of a log.
_PASSING = re.compile(
    r"""
      \.[a-zA-Z]\w{0,5}(?::\d|\(\d|::)                     # a place in a file
    | (?:^|[\W_])(?:tests?|spec)[_.:] | \b[Tt]est[A-Z]     # a test's name
    | ^\W*\d+(?:[.,:]\d+){0,2}(?:m?s)?\W*$                 # a count, a line or a time
    | \b(?=[a-f]*\d)[\da-f]{7,}\b | \b0x[\da-f]+           # a hash or an address
    """,
    re.VERBOSE,
)


def causes_of(output: str, *, failed: bool = True) -> Causes:
    """Its named errors, or else its other error lines, or else the last line of one that failed."""
    if _SUCCEEDED.search(output, 0, 300):
        return frozenset()
    output = clip(output, _LONGEST_OUTPUT)
    # A line that was cut to fit a terminal is cut elsewhere when a name before it differs.
    errors = [line for line in error_lines(output) if not line.endswith("...")]
    named = [error for line in errors if (error := named_error(line))]
    for lines in (named, errors, content(output)[-1:] if failed and not errors else []):
        causes = [terms for terms in map(_lasting_terms, lines) if len(terms) >= _FEWEST_TERMS]
        if causes:
            return frozenset(list(dict.fromkeys(causes))[-_MOST_CAUSES:])
    return frozenset()


def recurs(causes: Causes, earlier_output: str) -> bool:
    """Whether one failure has every cause of the other. To share a line of noise is not enough."""
    earlier = causes_of(earlier_output)
    return bool(causes and earlier) and (causes <= earlier or earlier <= causes)


def describes(text: str, causes: Causes) -> bool:
    """Whether a text, such as a trap that someone wrote, has most words of one cause."""
    terms = set(index_terms(text))
    return any(len(cause & terms) >= _RETOLD * len(cause) for cause in causes)


def speaks_of(remark: str, causes: Causes) -> bool:
    """Whether what an agent said after a failure is about that failure."""
    return len(subject_of(remark) & frozenset[str]().union(*causes)) >= _FEWEST_TERMS


def _lasting_terms(line: str) -> frozenset[str]:
    words = (_lasting_part(word) for word in line[:_LONGEST_LINE].split())
    terms = frozenset(query_terms(" ".join(words))) - _EMPTY
    return frozenset(term for term in terms if not term.startswith("_"))


def _lasting_part(word: str) -> str:
    """A path in quotes is what the error is about, but a checkout can move. Others say where."""
    if word[0] in _QUOTES:
        return _STAMP.sub("", file_name(word)) if is_absolute(word[1:]) else word
    return "" if _PASSING.search(word) or "/" in word or "\\" in word else word
