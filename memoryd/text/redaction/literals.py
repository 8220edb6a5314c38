"""Reading one value as it is written, and the pair that it makes with a name."""

from enum import IntEnum
from typing import NamedTuple

from memoryd.text.redaction.names import Meaning
from memoryd.text.redaction.values import Span, is_chosen, is_generated, is_random, pattern


class Tie(IntEnum):
    """How firmly the syntax says that a value is the name's own, and literal."""

    BESIDE = 0  # It only stands next to it: in prose, in a table, as the next argument.
    ASSIGNED = 1  # In code, where a word without quotes is a variable.
    SETTING = 2  # Alone on a line of YAML or INI, which may also be a line of code or prose.
    VERBATIM = 3  # In a shell, a .env file or XML, where a word is never a variable.


class Value(NamedTuple):
    span: Span
    text: str
    quoted: bool
    after: int
    """Where reading goes on: past its closing quote, or the punctuation that was left out."""


class Pair(NamedTuple):
    name: str
    meaning: Meaning
    value: Value
    tie: Tie


_QUOTED = r"""(?x)(?:[brfuLN@]|r\#)?
    (?: (?P<quotes>"{3}|'{3})\s{0,80}+(?P<triple>[^\n]{1,256}?)\s{0,80}+(?P=quotes)
      | "(?P<double>(?:[^"\\\n]|\\.){0,16384}+)"
      | '(?P<single>(?:[^'\n]|''){0,16384}+)'
      | `(?P<ticked>[^`\n]{1,16384}+)`
    )"""
# A separator ends a word only where it has something to separate.
_WORD = r"""["']?((?:[^\s"'`\\,;&<]|<(?!/)|[,;&](?![\s&]|[\w.-]{1,40}[=:]|["'\\]|$))++)"""
_UNBROKEN = r"""(?:[^\s\\]|\\(?![nrt"\\])){12,128}+(?=\s|$|\\[nr])"""
_TO_LINE_END = r"(?:[^\s\\]|[ ](?![ #\\\r\n]|//|$)){1,256}+"
_ENDS_LINE = r"[ \t]{0,80}+(?:\r?\n|$|(?<=[ \t])(?:#|//))"
# What follows a word in code or JSON, and so is no part of it.
_NEXT_NAME = r"[;&,](?:(?:[A-Z]?[a-z_]{3,})++|[A-Z_]{3,})=|&[a-z]+=\w*$"
_STRUCTURE = rf"""\\[nrt]|</|["'`\\,;)}}\]]*$|.*["'][:,]|{_NEXT_NAME}"""
# In `NAME=value program`, the value ends before the program.
_COMMAND = r"[^ ]+ (?:.*[=/$|&]|.* -|-|(?:psql|pg_\w+|mysql\w*|docker|npm|make|python\d?|node)\b)"
_LONGEST_WORD = 16384


def read_value(text: str, position: int, *, alone: bool = False) -> Value | None:
    """The string or word at a position. If it is `alone` on its line, it may be several words."""
    if quoted := pattern(_QUOTED).match(text, position):
        kind = quoted.lastgroup or 0
        return Value(quoted.span(kind), quoted[kind], True, quoted.end())
    word = pattern(_WORD).match(text, position, position + _LONGEST_WORD)
    start, end = word.span(1) if word else (position, position)
    unbroken = pattern(_UNBROKEN).match(text, start)
    if unbroken and _is_one_password(unbroken[0], text[end : unbroken.end()], alone=alone):
        return Value(unbroken.span(), unbroken[0], False, unbroken.end())
    if alone and (phrase := _phrase(text, start)):
        return phrase
    if not word:
        return None
    bare = word[1] if word[1].endswith("...") else word[1].rstrip(".:)]}>")
    return Value((start, start + len(bare)), bare, False, end)


def ends_line(text: str, position: int) -> bool:
    return bool(pattern(_ENDS_LINE).match(text, position))


def _is_one_password(unbroken: str, beyond_word: str, *, alone: bool) -> bool:
    """Whether signs that would end a word are part of a generated password."""
    if not beyond_word:
        return alone and is_generated(unbroken)
    return not pattern(_STRUCTURE).match(beyond_word) and is_generated(unbroken)


def _phrase(text: str, start: int) -> Value | None:
    """The words up to the end of the line, unless the first is a whole password by itself."""
    line = pattern(_TO_LINE_END).match(text, start)
    if not line or " " not in line[0] or not ends_line(text, line.end()):
        return None
    first = line[0].partition(" ")[0]
    if is_random(first) or is_chosen(first) or " -> " in line[0]:
        return None
    if text[start - 1] == "=" and pattern(_COMMAND).match(line[0]):
        return None
    return Value(line.span(), line[0], False, line.end())
