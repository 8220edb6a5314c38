"""Finding the names of secrets, and how surely each means one."""

import re
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from memoryd.text.redaction.values import pattern


class Meaning(IntEnum):
    """Which values of a name are secrets."""

    NOTHING = 0
    PERHAPS = 1  # Only a long random one.
    KEY = 2  # One that is not made of words.
    PASSWORD = 3  # Any.


class Name(NamedTuple):
    start: int
    end: int
    text: str
    meaning: Meaning


# Most keys and tokens are variables of a program, and what follows them says so.
_IN_CODE = (
    r"s?(?:;|\[[a-z]|\)(?![ ]?(?:values|[|?]))|\((?![\s\\'\"])|\.[a-z]++(?![\w.-]|[\"']?[ ]?[:=])"
    r"|[\"']?[ ]?[:=][ ]?(?:\d{1,5}[\s,;)}]|[a-z]{1,7}[,;)]|[a-z.]{1,24}\((?![\s\\'\"])))"
)
# Each word below holds one of these. A search that opens with a literal runs at C speed, and costs
# the same for one word as for several that share a letter.
_CUES = (
    rf"k(?:(?:ey(?!word|board)|(?<=tok)en(?!iz))(?!{_IN_CODE})|(?<=psk))",
    "p(?:ass(?!ed|ing)|w|(?<=_p)at(?![a-z]))",
    "cre(?:d|(?<=secre)t)",
    "u(?:(?<=au)th(?!or(?!iz))|(?<=secu)restring)",
    "s(?:alt|ig(?:nature)?(?![a-z])|ess(?:ion)?id)",
)
# The rest of the name, unless what follows shows it to be a word in a sentence.
_REST = r"[\w.-]{0,48}+(?![ ](?!(?:is|was|to|for|of|on|or|string)\b)[a-z]{1,11}+[ ,\n])"
_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789_-."
_LONGEST_START = 64
_MEANINGS = {
    Meaning.PASSWORD: r".*(?:pass(?:word|wd|phrase|code)s?|secret)|pass|pwd?|psk|masterauth"
    r"|(?:require|store|key|db|ssh)pass",
    Meaning.KEY: r"(?:api|access|secret|private|auth|app|license)(?:keys?|token)|authorization"
    r"|credentials?|creds",
    Meaning.PERHAPS: r".*token|tokens|secrets|keys?|auth|salt|pat|sig|signature|.*sess(?:ion)?id",
}
# Before `key` or `token`, these say that it grants access, or that it does not.
_GRANTING = (
    r"api|secret|access|private|signing|encryption|master|account|license|o?auth|app|client|service"
    r"|role|subscription|refresh|session|bearer|bot|admin|shared|preshared|hmac|jwt|deploy"
)
_HARMLESS = (
    r"public|pub|publishable|cache|storage|primary|foreign|sort|partition|idempotency|object|s3"
    r"|page|next|continuation|cancellation|[be]os|pad|unk|first|second|third|host|site"
)
# After the word, these name something about the secret rather than the secret.
_ABOUT = (
    r"(?:file|path|dir|ur[il]|endpoint|name|id|arn|ref|type|kind|field|label|header|prefix|env|var"
    r"|length|size|count|ttl|time|timeout|at|expiry|version|policy|pattern|regex|format|algorithm"
    r"|method|mode|provider|error|message|text|hint|prompt|placeholder|input|fingerprint|sha|stdin"
    r"|user|username|host|domain|[jt]sx?|py|md|css|svg|html)s?"
)
# Before the word, these make it the name of a switch, a message or a reference.
_NOT_ITSELF = (
    r"is|has|use|show|hide|toggle|allow|ask|enter|forgot|reset|change|invalid|wrong|incorrect"
    r"|missing|weak|existing|pull|tls"
)


def names_in(text: str, lowered: str) -> list[Name]:
    """The names in order. `lowered` is the text in lower case, with the same offsets."""
    names = {}
    for cue in _searches():
        end = 0
        while found := cue.search(lowered, end):
            start, end = found.span()
            before = lowered[max(0, start - _LONGEST_START) : start].rstrip(_LETTERS)
            start = max(0, start - _LONGEST_START) + len(before)
            name = text[start:end]
            meaning = meaning_of(name)
            # In prose the word before is part of the name, as in "API key".
            if meaning == Meaning.PERHAPS and before.endswith(" "):
                meaning = meaning_of(name, before[:-1].rpartition(" ")[2])
            if meaning:
                names[end] = Name(start, end, name, meaning)
    return sorted(names.values())


@cache
def _searches() -> list[re.Pattern[str]]:
    return [pattern(cue + _REST) for cue in _CUES]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]


@lru_cache(maxsize=8192)
def meaning_of(name: str, word_before: str = "") -> Meaning:
    words = words_of(name)
    for index in reversed(range(len(words))):
        if words[index:] == ["secure", "string"] or words[index:] == ["secret", "string"]:
            return Meaning.PASSWORD
        if meaning := _meaning_of_word(name, words[index], words[:index], word_before):
            # DB_PASSWORD_PROD is a password, but passwordStrength is not.
            qualified = index < len(words) - 1
            return Meaning(max(meaning - 1, Meaning.PERHAPS)) if qualified else meaning
        if pattern(_ABOUT).fullmatch(words[index]):
            break
    return Meaning.NOTHING


def _meaning_of_word(name: str, word: str, earlier: list[str], word_before: str) -> Meaning:
    meanings = (meaning for meaning, known in _MEANINGS.items() if pattern(known).fullmatch(word))
    if not (meaning := next(meanings, Meaning.NOTHING)):
        return meaning
    previous = earlier[-1] if earlier else ""
    if pattern(_HARMLESS).fullmatch(previous) and (meaning == Meaning.PERHAPS or word == "pass"):
        return Meaning.NOTHING
    if word.startswith(("key", "token")) and pattern(_GRANTING).fullmatch(previous or word_before):
        return Meaning.KEY
    if word == "token" and (previous or name.isupper() or name.startswith("--")):
        return Meaning.KEY
    if word in ("pass", "pwd", "pw") and not previous:
        return Meaning.KEY  # Alone, these are also a test's verdict and the current folder.
    if pattern(_NOT_ITSELF).fullmatch(previous):
        return min(meaning, Meaning.KEY)
    return meaning
