"""Secrets that are known by their names.

Three things are weighed: how surely the name means a secret, how firmly the syntax ties a literal
value to it, and how random the value is. The weaker the first two, the more is asked of the third.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from memoryd.text.redaction.values import (
    NEXT_LINE,
    Span,
    is_chosen,
    is_generated,
    is_placeholder,
    is_random,
    pattern,
)

# What a name means: no secret, one if the value is long and random, a generated one, or any word.
_NOTHING, _PERHAPS, _KEY, _PASSWORD = range(4)

# Each word below holds one of these. A search that opens with a literal runs at C speed.
_CUES = (
    "p(?:ass|w|sk|(?<=_p)at(?![a-z]))",
    "s(?:ecret|alt|ess(?:ion)?id|ig(?:nature)?(?![a-z]))",
    "token",
    "key",
    "auth",
    "cred",
)
_MEANINGS = (
    (_PASSWORD, r".*(?:pass(?:word|wd|phrase|code)s?|secret)|(?:require|store|key|db|ssh)pass"),
    (_PASSWORD, r"pass|pwd?|psk|masterauth"),
    (_KEY, r"(?:api|access|secret|private|auth|app|license)(?:keys?|token)|authorization"),
    (_KEY, r"credentials?|creds"),
    (_PERHAPS, r".*token|tokens|secrets|keys?|auth|salt|pat|sig|signature|.*sess(?:ion)?id"),
)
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
    r"|user|username|host|domain)s?"
)

_GAP = r"[ \t]{0,80}+"
_PAIRED = (  # "name": "DB_PASSWORD", "value": …, or the default of a Terraform variable.
    rf""",?(?:{NEXT_LINE}|\ )(?:\\?"|--)?(?:parameter)?(?:value|body)(?:\\?")?(?:\ ?[:=]\ ?|\ )"""
    r"|\ \{(?:\s{1,20}(?:type|description|sensitive)[^\n]{1,120}){0,3}\s{1,20}default\ +=\ "
)
_SIGN = rf"(?:(?::\ ?|\ )&?str(?:ing)?|\[\])?{_GAP}(?::=|=>|\?=|=(?!=)|:-(?=\S)|:(?!:|//))(?:\*\*)?"
_VERB = r"\ (?:for|of|to|on)(?:\ [\w@.'-]{1,40}){1,3}?(?:\ is|:)|\ is(?:\ now)?:?|\ to|\ was"
# The rest of a name, and what ties it to a value.
_TIE = rf"""(?x)[\w.-]{{0,48}}+(?P<tie>(?:\\{{0,3}}["'`]\]?|\*\*)?(?:
    (?P<pair>{_PAIRED})
  | (?P<sign>{_SIGN}{_GAP}(?P<below>(?:[>|][-+]?|\[)?{NEXT_LINE}(?:-\ )?)?)
  | (?P<element>>|</key>\s{{0,40}}<string>)
  | (?P<argument>(?:,\ ?|\(|\)?\ (?:\|\||\?\?|or)\ )(?=\\?["']))
  | (?:{_VERB}|[ \t]{{1,80}}\|)?[ \t]{{1,80}}+(?=[a-z]{{0,40}}+[^\sa-z]|[a-z]{{12}})(?!-)
))"""
_SCHEME = r"(?i)(\\?[\"'`])?(?:(?:basic|bearer|token|bot|apikey|api-key|key|ssws|oauth) +)(?![\"'])"
_VALUE = r"""(?x)(?:\[\ ?(?=\\?["'])|(?:[brf@]|\[\]byte\(|[\w.]{0,12}Secret\w{0,6}\()(?=["']))?
    (?: (?P<slashes>\\{1,3})"(?P<escaped>[^"\\\n]++)(?P=slashes)"
      | (?P<quotes>"{3}|'{3})(?P<triple>[^\n]{1,256}?)(?P=quotes)
      | "(?P<double>(?:[^"\\\n]|\\.)++)"
      | '(?P<single>[^'\n]++)'
      | `(?P<ticked>[^`\s]++)`
      | ["']?(?P<bare>(?:[^\s"'`\\,;&<]|<(?!/)|[,;&](?![\s&]|[\w.-]{1,40}[=:]|["'\\]|$))++)
    )"""
_NEXT_ITEM = rf""",(?:{NEXT_LINE}| ?)(?=\\?["'])|{NEXT_LINE}- """
_CODE = r"[(\[]|[&*!@]?[A-Za-z_][\w.:?!>-]*(?:[(\[<]|(?:\.|->|::)[A-Za-z_]\w*[!)}\]]*$)"
_LOOKUP = r"[\w.]+[(\[](?:.*[)\]])?$|(?:process|os|env|settings|config|self)\."
_VARIABLE = r"[A-Z]{1,10}|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"
_NAME_OR_TYPE = r"(?i).*(?:pass|pwd|secret|cred)|(?:str|bytes|text|any|bool(?:ean)?|int|number)$"
_TERM = r"(?i).*(?:pass|pwd|secret)|(?:sha|md|aes|base|utf|argon|pbkdf|oauth|rsa|x)-?\d+[a-z]{0,2}$"
_ABOUT_A_KEY = r"(?i)(?:token|key|auth\w*|origin)s?$|[/<]"
_LINE_END = r"[ \t]*(?:\r?\n|\\[rn]|$)|[ \t]+#"
_REREAD_LENGTH = 64


def find(text: str, lowered: str) -> Iterator[Span]:
    for cue in _CUES:
        position = 0
        while found := pattern(cue).search(lowered, position):
            start, position = found.span()
            if not (tie := pattern(_TIE).match(lowered, position)):
                continue
            before = lowered[max(0, start - 64) : start]
            start -= len(before) - len(before.rstrip("abcdefghijklmnopqrstuvwxyz0123456789_-."))
            position = tie.start("tie")
            # In prose the word before is part of the name, as in "API key".
            spaced = text[max(0, start - 12) : start] if before.endswith(" ") else ""
            if meaning := _meaning(text[start:position], spaced.lower()):
                spans, position = _values(text, start, meaning, tie)
                yield from spans


@lru_cache(maxsize=4096)
def _meaning(name: str, before: str) -> int:
    words = [word.lower() for word in pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]
    for index in reversed(range(len(words))):
        word, previous = words[index], words[index - 1] if index else ""
        meaning = next((m for m, known in _MEANINGS if pattern(known).fullmatch(word)), _NOTHING)
        if not meaning:
            if pattern(_ABOUT).fullmatch(word):
                return _NOTHING
            continue
        if pattern(_HARMLESS).fullmatch(previous) and (meaning == _PERHAPS or word == "pass"):
            return _NOTHING
        adjective = previous or before.rstrip().rpartition(" ")[2]
        if word.startswith(("key", "token")) and pattern(_GRANTING).fullmatch(adjective):
            meaning = max(meaning, _KEY)
        elif word == "token" and (previous or name.isupper() or name.startswith("--")):
            meaning = _KEY
        elif word in ("pass", "pwd", "pw") and not previous:
            meaning = _KEY  # Alone, these are also a test's verdict and the current folder.
        # DB_PASSWORD_PROD is a password, but passwordStrength is not.
        qualified = index < len(words) - 1
        return max(meaning - qualified, _PERHAPS)
    return _NOTHING


def _values(text: str, start: int, meaning: int, tie: re.Match[str]) -> tuple[list[Span], int]:
    """The secrets that follow the name at `start`, and where to look for the next name."""
    name, position = text[start : tie.start("tie")], tie.end()
    if scheme := pattern(_SCHEME).match(text, position):
        position = scheme.end()
    spans: list[Span] = []
    while value := pattern(_VALUE).match(text, position):
        span = _span(
            value, whole_line=not scheme and text[start - 1 : start] not in ("?", "&", ";")
        )
        found = text[slice(*span)]
        if scheme and "auth" in name.lower() and (tie["sign"] or tie["argument"]):
            secret = not is_placeholder(found) and (is_random(found) or is_chosen(found))
        else:
            secret = _is_secret(found, name, meaning, tie, value)
        if not secret:
            # A name may stand inside the value, but rereading all of it would be quadratic.
            inside = max(position, value.end() - _REREAD_LENGTH)
            return spans, inside if value["bare"] else position
        spans.append(span)
        position = max(span[1], value.end())
        in_list = tie["below"] or text.startswith("[", tie.end())
        if not (in_list and (item := pattern(_NEXT_ITEM).match(text, position))):
            break
        position = item.end()
    return spans, position


def _span(value: re.Match[str], *, whole_line: bool) -> Span:
    """Where a value is, without its quotes or the punctuation that follows it."""
    if not value["bare"]:
        return value.span(value.lastgroup or 0)
    text, start = value.string, value.start("bare")
    # In a settings file, a generated password runs to the end of its line, whatever is in it.
    if whole_line and (line := pattern(r"\S{12,128}+(?=[ \t]*(?:\r?\n|$))").match(text, start)):
        rest = text[value.end() : line.end()]
        structure = pattern(r"""\\[nrt]|</|["'`\\,;)}\]]*$|.*["'][:,]|[;&,][A-Za-z_]{3,}=""")
        if rest and not structure.match(rest) and is_generated(line[0]):
            return line.span()
    return start, start + len(value["bare"].rstrip(".:)]}>"))


def _is_secret(
    value: str, name: str, meaning: int, tie: re.Match[str], read: re.Match[str]
) -> bool:
    sign = "" if tie["below"] else tie["sign"] or ""
    # In a shell or a .env file, a word is never a variable or an expression.
    shell = tie["tie"] in ("=", " ") if name.startswith("--") else name.isupper() and sign == "="
    if len(value) < (8 if meaning == _PERHAPS else 3) or is_placeholder(value):
        return False
    if read["bare"] and _is_code(read["bare"], name, shell=shell):
        return False
    if tie["element"] and not read.string.startswith("</", read.end()):
        return False
    if meaning == _PERHAPS:
        return (shell and "_" in name and is_chosen(value)) or _is_surely_random(value, name)
    if pattern(_VARIABLE).fullmatch(value) and ("_" in value or value.isalpha()):
        return False
    if sign or shell or tie["pair"] or tie["element"]:
        verbatim = shell or bool(tie["element"])
        return is_random(value) or _is_literal(value, meaning, sign, read, verbatim=verbatim)
    listed = tie["tie"][1:2] == "," and name.islower() and name.isalpha()  # One of several fields.
    if meaning == _PASSWORD and not (tie["below"] or listed) and is_chosen(value):
        return not read["bare"] or not pattern(_TERM).match(value)
    return is_random(value, 8 if meaning == _PASSWORD else 16) and not _is_path(value)


def _is_code(word: str, name: str, *, shell: bool) -> bool:
    """Whether an unquoted value is an expression, or an example that trails off."""
    if word.endswith("...") or (name == "--secret" and "=" in word.rstrip("=")):
        return True  # Docker's --secret says where a secret is.
    return bool(pattern(_LOOKUP if shell else _CODE).match(word)) and not is_generated(word)


def _is_path(value: str) -> bool:
    return bool(pattern(r".*(?:://|\.[a-z]{1,4}(?::\d+)*$)").match(value[:256]))


def _is_surely_random(value: str, name: str) -> bool:
    """A dictionary's key or a lexer's token is seldom a secret, so its value must look the part."""
    lowered = name.lower()
    if lowered.endswith("sessionid") and (name not in (lowered, name.upper()) or "-" in value):
        return False  # A cookie is all in one case. Agents name their conversations like this.
    if lowered in ("key", "keys") and pattern(r"\w{8}-\w{4}-|.*[:.]").match(value):
        return False
    return is_random(value, 16) and not _is_path(value)


def _is_literal(
    value: str, meaning: int, sign: str, read: re.Match[str], *, verbatim: bool
) -> bool:
    """Whether a value that is not random is still the secret itself, and not a word about it."""
    bare = read["bare"]
    if value != value.strip() or pattern(r"[\^~<>=v]*\d+\.\d").match(value):
        return False  # The gap between two strings, or a version.
    if meaning == _KEY:
        if is_chosen(value) and not pattern(r"(?i).*(?:token|key)").match(value):
            return verbatim or not bare or len(value) >= 8
        if " " in value or len(value) < 8:
            return False
        return verbatim or not (bare or pattern(_ABOUT_A_KEY).search(value))
    if verbatim:
        return True
    if bare:
        return _is_unquoted_password(value, sign, read)
    # A label in a form repeats the name, or is a sentence.
    label = pattern(r"(?i:.* password|pass\D{1,7}$|password )|[A-Z]\S* ").match(value)
    return value.isascii() and not label


def _is_unquoted_password(value: str, sign: str, read: re.Match[str]) -> bool:
    if pattern(r"[A-Z][a-z]+\d{1,2}[A-Z][a-z]+$").match(value):
        return False  # A type, such as Uint8Array.
    if is_chosen(value):
        return " =" not in sign or not pattern(r"(?i)[a-z_]*(?:pass|pwd|secret)\D*\d$").match(value)
    if len(value) < 4 or read["bare"] != value or pattern(_NAME_OR_TYPE).match(value):
        return False
    text, end = read.string, read.end()
    if value.isdigit() or (sign == "=" and text[end : end + 1] in " ;&"):
        return True
    # A plain word counts where it is all that a line of YAML or INI holds.
    line = text[max(0, read.start() - 120) : read.start()].rpartition("\n")[2]
    is_setting = len(pattern(r"[A-Za-z][\w.-]*").findall(line.rpartition("\\n")[2])) <= 2
    return is_setting and " =" not in sign and bool(pattern(_LINE_END).match(text, end))
