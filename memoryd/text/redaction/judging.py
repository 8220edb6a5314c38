"""Telling a secret from the code, labels and prose that are paired with the same names.

Three things are weighed: how surely the name means a secret, how firmly the syntax ties a literal
value to it, and how random the value is. The weaker the first two, the more is asked of the third.
"""

from memoryd.text.redaction.literals import Pair, Tie
from memoryd.text.redaction.names import Meaning, meaning_of, words_of
from memoryd.text.redaction.values import (
    is_chosen,
    is_generated,
    is_placeholder,
    is_random,
    pattern,
)

_CODE = r"[(\[]|[&*!@]?[A-Za-z_][\w.:?!>-]*(?:[(\[<]|(?:\.|->|::)[A-Za-z_]\w*[!)}\]]*$)"
_LOOKUP = r"[a-z_][\w.]+[(\[][\w.'\"$]*[)\]]?$|(?:process|os|env|settings|config|self)\."
_VARIABLE = r"[A-Z]{1,10}|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"
_DOTTED_NAME = r"(?:[a-z_]{2,20}\.){2,}[A-Z]?[a-z_]{2,}\d?(?:[A-Z][a-z]{2,})*"
_TYPE = (
    r"(?i:str|bytes|text|any|bool(?:ean)?|int|number|varchar|unknown)"
    r"|[A-Z][a-z]+\d{0,2}(?:[A-Z][a-z]+)+"
)
_ALGORITHM = r"(?i)(?:sha|md|aes|base|utf|argon|pbkdf|oauth|rsa|[ehr]s|ed|x)-?\d+[a-z]{0,2}"
_ADDRESS = r"[\w.-]+@[\w-]+(?:\.[\w-]+)+"
_VERSION = r"[\^~<>=v]*\d+\.\d"
_PATH = r".*(?:://|\.[a-z]{1,4}(?::\d+)*$)"
# A sentence about a password has one of these. A passphrase seldom does.
_GRAMMAR = frozenset(
    "a an the of to for from in on with by as at if is are was be not no or and must should can"  # noqa: SIM905
    " your this that it see required optional none string str".split()
)


def is_secret(pair: Pair) -> bool:
    name, meaning, value, tie = pair
    text = value.text
    shortest = 3 if meaning > Meaning.PERHAPS else 8 if tie == Tie.VERBATIM else 16
    if len(text) < shortest or is_placeholder(text) or (not value.quoted and _is_code(pair)):
        return False
    if meaning == Meaning.PERHAPS:
        is_variable = tie == Tie.VERBATIM and "_" in name and name.isupper()
        return (is_variable and is_chosen(text)) or _is_surely_random(text, name)
    if pattern(_VARIABLE).fullmatch(text) and ("_" in text or text.isalpha()):
        return False
    if pattern(_DOTTED_NAME).fullmatch(text):
        return False
    if " " in text:
        return meaning == Meaning.PASSWORD and _is_passphrase(pair)
    if tie == Tie.BESIDE:
        return _stands_out(pair)
    if is_random(text) or is_generated(text):
        return True
    if pattern(_VERSION).match(text) or _repeats_name(pair):
        return False
    return _is_password(pair) if meaning == Meaning.PASSWORD else _is_key(pair)


def _is_code(pair: Pair) -> bool:
    word = pair.value.text
    if pair.name == "--secret" and "=" in word.rstrip("="):
        return True  # Docker's --secret says where a secret is.
    if word.startswith(("=", "~")):
        return not is_generated(word)  # The rest of a comparison.
    expression = _LOOKUP if pair.tie == Tie.VERBATIM else _CODE
    return bool(pattern(expression).match(word)) and not is_generated(word)


def _is_path(text: str) -> bool:
    return bool(pattern(_PATH).match(text[:256]))


def _is_surely_random(text: str, name: str) -> bool:
    """A dictionary's key or a lexer's token is seldom a secret, so its value must look the part."""
    lowered = name.lower()
    if lowered.endswith("sessionid") and (name not in (lowered, name.upper()) or "-" in text):
        return False  # A cookie is all in one case. Agents name their conversations like this.
    if "\\" in text or pattern(r"(?:[A-Za-z][a-z]{2,}[-_]){3}").match(text):
        return False  # Bytes, or words with a hash after them.
    if lowered in ("key", "keys") and pattern(r"\w{8}-\w{4}-|.*[:.]").match(text):
        return False
    return is_random(text, 16) and not _is_path(text)


def _stands_out(pair: Pair) -> bool:
    """Whether a value that is merely beside a name can be nothing but its secret."""
    text = pair.value.text
    if pattern(_ADDRESS).fullmatch(text):
        return False
    if pair.meaning == Meaning.KEY:
        return is_random(text, 16) and not _is_path(text)
    if is_chosen(text):
        is_name = not pair.value.quoted and meaning_of(text)
        return not is_name and not pattern(_ALGORITHM).fullmatch(text)
    return is_random(text) and not _is_path(text)


def _repeats_name(pair: Pair) -> bool:
    """Whether a value only spells out its name, as that of a constant, a route or a label does."""
    if not pattern(r"[A-Za-z_./: -]+(?:[_-]v?\d)?").fullmatch(text := pair.value.text):
        return False
    own, name = set(words_of(text)), set(words_of(pair.name))
    return own <= name or (pair.tie != Tie.VERBATIM and len(name) > 1 and name <= own)


def _is_passphrase(pair: Pair) -> bool:
    text = pair.value.text
    if pair.tie == Tie.BESIDE or text != text.strip() or not text.isascii():
        return False
    if not pair.value.quoted and not pattern(r"[\w!@#%^*+?'. -]+").fullmatch(text):
        return False
    if pair.tie == Tie.VERBATIM:
        return not _repeats_name(pair)
    words = text.lower().split()
    if any(meaning_of(word) for word in words) or pattern(r".*[.:?]$|[A-Z]\S* [a-z]").match(text):
        return False
    return pair.value.quoted or (len(words) > 1 and _GRAMMAR.isdisjoint(words))


def _is_password(pair: Pair) -> bool:
    """Whether one word that is not random is still the password itself."""
    text = pair.value.text
    if pair.tie == Tie.VERBATIM:
        return True
    if pair.value.quoted:  # Not the label of a form, in any language.
        return text.isascii() and not pattern(r"(?i)pass\D{1,7}$").match(text)
    if pattern(_TYPE).fullmatch(text):
        return False
    if is_chosen(text):
        return pair.tie == Tie.SETTING or not pattern(r"(?i)\D*(?:pass|pwd|secret)\D*\d$").match(
            text
        )
    if len(text) < 4 or pattern(r"(?i).*(?:pass|pwd|secret|cred)").match(text):
        return False
    if pair.name.lower() == "secret" and "-" in text and text.islower():
        return False  # A manifest refers to a secret by its name.
    is_literal = pair.tie == Tie.SETTING or text.count("-") > 1  # No variable is named with dashes.
    return text.isdigit() or (is_literal and text.isascii())


def _is_key(pair: Pair) -> bool:
    """Whether one word that is not random is still the key itself."""
    text, is_literal = pair.value.text, pair.value.quoted or pair.tie == Tie.VERBATIM
    if not is_literal and pattern(_TYPE).fullmatch(text):
        return False
    if is_chosen(text) and not pattern(r"(?i).*(?:token|key)").match(text):
        return (is_literal or len(text) >= 8) and not pattern(_ALGORITHM).fullmatch(text)
    if len(text) < 8 or not is_literal or _is_path(text):
        return False
    if pair.tie == Tie.VERBATIM or "secret" in pair.name.lower():
        return True
    return len(text) >= 12 and text.isalnum() and not meaning_of(text)
