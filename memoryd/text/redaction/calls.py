"""Passwords that are passed by position, to a call that signs in or opens a connection."""

from collections.abc import Iterator

from memoryd.text.redaction.layout import NEXT_LINE
from memoryd.text.redaction.values import Span, is_chosen, is_placeholder, is_random, pattern

# An argument after the first that is one word in quotes, and has a digit, a capital or a sign.
_STRING = r""",[\s\d→]{0,80}+\\?["'](?![a-z_]*+["'\\])[^\s"']{6,256}+["'](?=[,)]|\s{1,80}\))"""
_CALLEE = r"(?:connect|log_?[io]n|auth(?!or)|cred|sign_?in|bind_s|pdo|mysqli)\w{0,32}(?: ?= ?)?$"
_ARGUMENT = rf"""(?x)(?:{NEXT_LINE}|[ ])?
    (?: (?P<quote>\\?["'])(?P<string>[^"'\\\n]{{0,256}}+)(?P=quote) | [\w.$]{{1,64}}+(?:\(\))? )
    (?: , | (?P<last>(?:{NEXT_LINE}|[ ])?\)) )"""
_MOST_ARGUMENTS = 6
_REACH = 400


def find(text: str, lowered: str) -> Iterator[Span]:
    if "(" not in text:
        return
    last = -1
    for string in pattern(_STRING).finditer(text):
        start = max(0, string.start() - _REACH)
        call = lowered[start : string.start()].replace("()", "__").rfind("(")
        if call < 0 or start + call == last:
            continue
        last = start + call
        if callee := pattern(_CALLEE).search(lowered, max(0, last - 48), last):
            # A password follows a user, and in a connection that follows an address.
            yield from _passwords(text, last + 1, 2 if "connect" in callee[0] else 1)


def _passwords(text: str, position: int, first: int) -> Iterator[Span]:
    """The strings that look like passwords. Before the index `first`, only a random one does."""
    for index in range(_MOST_ARGUMENTS):
        if not (argument := pattern(_ARGUMENT).match(text, position)):
            return
        string = argument["string"]
        if index and string and _is_password(string, expected=index >= first):
            yield argument.span("string")
        if argument["last"]:
            return
        position = argument.end()


def _is_password(string: str, *, expected: bool) -> bool:
    if pattern(r".*(?:://|\.[a-z]{2,}$)|[\d.:]+$|\w{8}-\w{4}-").match(string):
        return False  # An address or an id.
    return not is_placeholder(string) and (is_random(string) or (expected and is_chosen(string)))
