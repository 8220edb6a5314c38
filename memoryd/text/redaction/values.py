"""What a value looks like, whatever it is called and wherever it stands."""

import re
from functools import cache

REDACTED = "[REDACTED]"

Span = tuple[int, int]

_SAMPLE_LENGTH = 48
_CONSONANT = "[b-df-hj-np-tv-xz]"
_SYMBOL = r"[!@#$%^&*+?~](?=.)|[^\W_](?=[!@#$%^&*+?~])|[)\]}](?=[^\W_])"
_USUAL_PAIRS = (
    r"(?P<twice>[^jkqvx])(?P=twice)|[lnr][^jqxz]|[b-dfgkpt][lrs]|[cgpstw]h|s[ckmnpqtw]"
    r"|[cfhpx]t|ck|db|dm|gn|m[bps]|w[dnrs]|xp|pw|tp"
)
# Two neighbours that are seldom found in words, or in the names that are made of words.
_ODD_PAIR = (
    r"[a-z](?=[A-Z](?![a-z]{3}))|[A-Za-z](?=\d)|\d(?=[A-Za-z])|[A-Z](?=[A-Z][a-z](?![a-z]))"
    rf"|(?i:(?!{_USUAL_PAIRS}){_CONSONANT}(?={_CONSONANT})|q(?=[aeio]))"
    rf"|{_SYMBOL}"
)
_PAIR = rf"[A-Za-z](?=[^\W_])|\d(?=[A-Za-z])|{_SYMBOL}"
_REFERENCE = (
    r"\[REDACTED|\$\{[\w.]+(?:[}\[]|:[-?=]|$)|\$?\{\{(?:\s|$|[\w.-]+(?:\}|$))|\$\([a-z]+(?:\s|$)"
    r"|.{0,60}(?:\.\.\.|…)$|.{0,20}(?:\*{4}|[xX]{6})|[\W_xX]*$"
)
_PLACEHOLDER = (
    r"(?i)\$[{(]|\$[a-z_][\w:]*\W*$|\$\d$|[#@]?\{|<|%[(s]|%\w+%|your[-_ ]|.*[-_ ]here$|!\w+$"
    r"|(?:~|\.{0,2})/[\w.-]+/|\./|(?:op|vault|file|https?)://|arn:|enc[(\[]"
    r"|(?:true|false|yes|no|null|none|nil|undefined|string|required|optional|password|secret|token"
    r"|redacted|hidden|masked)$"
)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compile on first use, which keeps the hook's start quick."""
    return re.compile(source, re.ASCII)


def oddness(value: str) -> float:
    """The share of neighbouring characters that words do not have: about 0.1 in a name, and 0.75
    in a generated key."""
    sample = value[-_SAMPLE_LENGTH:]
    pairs = len(pattern(_PAIR).findall(sample))
    return len(pattern(_ODD_PAIR).findall(sample)) / max(pairs, 5)


def is_random(value: str, length: int = 8) -> bool:
    """Whether a value is one word of at least `length` characters, that a generator made."""
    if len(value) < length or " " in value or not value.isascii():
        return False
    if value.rstrip("(").endswith(("Key", "Token", "Secret")):  # Ed25519PrivateKey
        return False
    return oddness(value) >= (0.33 if len(value) >= 16 else 0.45)


def is_generated(value: str) -> bool:
    """Whether a value is so random that it is no code, whatever brackets or signs are in it."""
    if len(value) < 12 or " " in value:
        return False
    if _is_jumbled(value):
        return True
    unbroken = pattern(r"[^\W_]{14,}").findall(value[:128])
    return oddness(value) >= 0.5 or any(map(is_random, unbroken))


def _is_jumbled(value: str) -> bool:
    """Whether signs and both cases are mixed as in no language: code pairs its brackets."""
    if not pattern(r"(?=.*[a-z])(?=.*[A-Z])[^\"'`,;/]{12,64}").fullmatch(value):
        return False
    kinds = len(set(pattern(r"[!@#$%^&*+=?<>(\[{]").findall(value)))
    return kinds >= 3 and not pattern(r"[a-z]{4}.*[a-z]{4}|[a-z]{6}|[A-Z_]{7}").search(value)


def is_chosen(value: str) -> bool:
    """Whether a value looks like a password that a person chose, with a digit or a symbol in it."""
    mixed = r"(?=.*[A-Za-z]{3})(?=.*(?:\d|\w[!@#$%^&*+]\w))[\w!@#$%^&*+?.-]{6,64}"
    joined_words = r"(?:[A-Za-z]+\d{0,3}|\d+)(?:[_.-](?:[A-Za-z]+\d{0,3}|\d{1,3}))+"
    return bool(pattern(mixed).fullmatch(value)) and not pattern(joined_words).fullmatch(value)


def is_placeholder(value: str) -> bool:
    """Whether a value stands for a secret: a variable, a template's field, a path or a mask."""
    if pattern(_REFERENCE).match(value):
        return value.startswith("[REDACTED") or not _is_jumbled(value)
    # A generated password may begin with any symbol.
    return bool(pattern(_PLACEHOLDER).match(value)) and not (
        is_generated(value) and "://" not in value
    )
