"""The redaction rules of store format 1. Like a released migration, they must never change.

Stores know their projects, sessions and turns by what these rules made of them. With other rules,
the same input would be stored a second time, and what was forgotten would come back.
"""

import re

REDACTED = "[REDACTED]"

_Span = tuple[int, int]

# Credentials that announce themselves, as a prefix and what follows it.
_ISSUED_SHAPES = {
    "sk-": r"[\w-]{20,}",  # OpenAI, Anthropic and many more
    "sk_": r"(?:live_|test_)?[A-Za-z0-9]{16,}",  # Stripe, ElevenLabs
    "rk_": r"(?:live|test)_\w{16,}",
    "whsec_": r"[\w+/=]{20,}",
    "gh": r"[pousr]_[A-Za-z0-9]{20,}",  # GitHub
    "github_pat_": r"\w{20,}",
    "gl": r"(?:pat|rt|dt|ptt)-[\w-]{20,}",
    "xox": r"[a-z]-[\w-]{10,}",  # Slack
    "xapp-": r"\d-[\w-]{10,}",
    "xai-": r"[A-Za-z0-9]{32,}",
    "A": r"(?:[KS]IA[A-Z0-9]{16}\b|Iza[\w-]{30,}|GE-SECRET-KEY-1\w{50,})",  # AWS, Google, age
    "ya29.": r"[\w.-]{20,}",
    "GOCSPX-": r"[\w-]{20,}",
    "SG.": r"[\w-]{16,64}\.[\w-]{16,}",  # SendGrid
    "hf_": r"[A-Za-z0-9]{30,}",
    "gsk_": r"[A-Za-z0-9]{30,}",
    "npm_": r"[A-Za-z0-9]{30,}",
    "pypi-": r"Ag[\w-]{30,}",
    "dop_v1_": r"[a-f0-9]{32,}",
    "hvs.": r"[\w-]{24,}",  # Vault
    "eyJ": r"[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*[\w-]",  # JSON Web Token
}
# A prefix starts a word, or follows an escaped line break in JSON.
_ISSUED = {
    prefix: re.compile(
        r"{0}(?:(?<![\w-]{0})|(?<=\\[nrt]{0})){1}".format(re.escape(prefix), rest), re.ASCII
    )
    for prefix, rest in _ISSUED_SHAPES.items()
}
_HYPHENATED_NAME = re.compile(r"sk(?:-[a-z]{1,15}\d?){3,}")  # sk-learn-compatible-estimators
# Each shape holds a long run of these characters, and most text does not.
_RUNS = bytes(1 if chr(byte).isalnum() or chr(byte) in "_-.+/=" else 0 for byte in range(256))
_LONG_RUN = b"\1" * 19

# Output is often cut short, so a key with no closing line ends where its base64 does.
_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[ A-Z0-9]{0,30}PRIVATE\ KEY(?:\ BLOCK)?-----
    (?: (?=(?:(?!-----).){0,300}?[A-Za-z0-9+/]{16})
        (?:[^-]++|-(?!----))*+ -----END[ A-Z0-9]{0,50}-----
      | (?:(?:\s|\\[nr]|\d{1,6}[→\t])*+ (?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info):[ \w,-]+))++
    )""",
    re.VERBOSE | re.DOTALL,
)

_ARGUMENT = r"""["']?(?P<value>(?<=")[^"\n]{1,256}|(?<=')[^'\n]{1,256}|[^\s"'`\\]{1,256})"""
# Where the place alone says that the value is a secret. These read lower-cased text.
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s:/"'<>\[]{0,128}+:(?!\d{1,5}[/?#,])"""
        r"""(?P<value>[^\s/"<>]{1,256}|[\w/+=]{1,256})@(?=[\w\[$])""",
        r"://(?<!ssh://)(?P<value>(?=[a-z_-]{0,64}\d)[\w-]{20,256})(?::x-oauth-basic|:)?@",
        r"<password>(?P<value>[^<\n]{1,256})</password>",
        r"cookie: (?P<value>[\w.-]{1,64}=[\w%.+/=-]{16,}[^\r\n\"'`\\]*)",
        r"://hooks\.slack\.com/services/(?P<value>[\w/]{20,})",
        r"/api/webhooks/\d+/(?P<value>[\w-]{30,})",
        r"""curl\ [^\n|;]{0,200}?(?<=\ )(?:-u\ ?|--user[ =])["']?[^\s:]{0,64}:""" + _ARGUMENT,
        r"mysql(?:dump|admin)?\ [^\n|;]{0,200}?(?<=\ )-p(?!\d+:\d)" + _ARGUMENT,
        r"sshpass\ -p\ ?" + _ARGUMENT,
        r"redis-cli\ [^\n|;]{0,200}?(?<=\ )-a\ " + _ARGUMENT,
        r"docker\ login\ [^\n|;]{0,200}?(?<=\ )-p\ " + _ARGUMENT,
    )
]
_HEADERS = [
    re.compile(pattern + r"(?P<value>[\w.~+/|:-]{6,}+=*+)(?![(\[])")
    for pattern in (
        r"""authorization\\?["']?\]?\ ?[:=,]\ ?\\?["'`]?(?P<scheme>(?:basic|bearer|token)\ +)?""",
        r"bearer\ ",
    )
]

# The last word of a secret's name, then whatever joins it to a value.
_ASSIGNMENTS = [
    re.compile(
        word + r"""(?:\\?["']\]?)?(?P<sign>(?::\ ?str(?:ing)?)?[ \t]{0,8}(?::=|=>|=(?!=)|:(?!:))"""
        r"[ \t]{0,8}+|\ is\ |\ (?!-))"
    )
    for word in ("pass(?:word|wd|phrase)?", "pwd", "secret", "token", "key(?:_base)?", "auth")
]
_NAME_START = re.compile(r"[\w-]*")
_PASSWORD_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|[^-_][-_]pwd|secret"
    r"|(?<!first|third)(?<!second)[-_]pass)$"
)
_KEY_NAME = re.compile(
    r"(?:api|secret|access|private|signing|encryption|master|account|license|auth|app|client"
    r"|service|role|subscription)[-_]?key(?:_base)?$|token$|_auth$|^pwd$"
)
_CURSOR_NAME = re.compile(r"(?:page|next|continuation|cancellation|[be]os|pad|unk)[-_]?token$")
_VALUE = re.compile(
    r"""\\"(?P<escaped>[^"\\\n]{1,4096})\\"
    | "(?P<double>(?:[^"\\\n]|\\.){1,4096}+)"
    | '(?P<single>[^'\n]{1,4096})'
    | `(?P<ticked>[^`\s]{1,4096})`
    | ["']?(?P<bare>(?:[^\s"'`\\,;&]|[,;&](?![\s&]|[\w.-]{1,40}[=:]|["'\\]|$))++)""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"\[redacted|\$[{(]|\$[a-z_]+\W*$|\$\d$|\{|<|%[(s]|%\w+%|[\W_x]*$|your[-_ ]"
    r"|.{0,40}\.\.\.$|~?\.{0,2}/\w+/"
    r"|(?:true|false|null|none|nil|undefined|string|required|optional|password|secret|token)$",
    re.IGNORECASE,
)
_CODE = re.compile(r"[(\[]|[&*!]?[A-Za-z_][\w.:?!]*(?:[(\[<]|\.[A-Za-z_]+[!)}\]]*$)")
_LOOKUP = re.compile(r"[\w.]+[(\[](?:.*[)\]])?$|(?:process|os|env|settings|config|self)\.")
_WORDS = re.compile(r"[A-Za-z_.-]+|[A-Z][A-Za-z]+\d{1,2}[A-Z][a-z]+")
_PART = re.compile(r"[a-z]+|[A-Z]+")
_VARIABLE = re.compile(r"[A-Z]{1,10}|[A-Z]+(?:_[A-Z]+)+")
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r?\n|$|#)")


def redact(text: str) -> str:
    """Return the text with each key, token and password replaced by `[REDACTED]`."""
    # A mark can uncover the start of a secret that was joined to the one before it.
    while (redacted := _replace(text, _find(text))) != text:
        text = redacted
    return text


def _find(text: str) -> list[_Span]:
    # As ASCII, lower-casing keeps every character at its offset.
    narrow = text.encode("ascii", "replace")
    lowered = narrow.lower().decode()
    spans = _issued(text) if _LONG_RUN in narrow.translate(_RUNS) else []
    if "PRIVATE KEY" in text:
        spans += [match.span() for match in _PRIVATE_KEY.finditer(text)]
    spans += _placed(text, lowered)
    spans += _assigned(text, lowered)
    return spans


def _replace(text: str, spans: list[_Span]) -> str:
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _issued(text: str) -> list[_Span]:
    return [
        match.span()
        for prefix, shape in _ISSUED.items()
        if prefix in text
        for match in shape.finditer(text)
        if not _HYPHENATED_NAME.fullmatch(match[0])
    ]


def _placed(text: str, lowered: str) -> list[_Span]:
    spans = [
        match.span("value")
        for place in _PLACES
        for match in place.finditer(lowered)
        if not _PLACEHOLDER.match(text, *match.span("value"))
    ]
    for header in _HEADERS:
        for match in header.finditer(lowered):
            value = text[match.start("value") : match.end("value")]
            if _PLACEHOLDER.match(value):
                continue
            if _random(value) or (match.groupdict().get("scheme") and not value.istitle()):
                spans.append(match.span("value"))
    return spans


def _assigned(text: str, lowered: str) -> list[_Span]:
    spans = []
    for assignment in _ASSIGNMENTS:
        position = 0
        while match := assignment.search(lowered, position):
            position = match.end()
            before = lowered[max(0, match.start() - 64) : match.start()]
            start = match.start() - len(_NAME_START.findall(before[::-1])[0])
            name = text[start : match.start("sign")].rstrip("\\\"']")
            if not _names_secret(name) or not (value := _VALUE.match(text, position)):
                continue
            kind = value.lastgroup or "bare"
            if _is_secret(name, match["sign"], value):
                spans.append(_trim(value) if kind == "bare" else value.span(kind))
                position = value.end()
            elif len(value[0]) > 256:
                position = value.end() - 256  # Rereading a long value would be quadratic.
    return spans


def _names_secret(name: str) -> bool:
    lowered = name.lower()
    if _CURSOR_NAME.search(lowered):
        return False
    if name.isupper() and name.endswith("_KEY"):
        return not name.endswith(("PUBLIC_KEY", "CACHE_KEY", "STORAGE_KEY"))
    return bool(_PASSWORD_NAME.search(lowered) or _KEY_NAME.search(lowered))


def _trim(value: re.Match[str]) -> _Span:
    """Leave the punctuation around an unquoted value in place."""
    start = value.start("bare")
    return start, start + len(value["bare"].rstrip(".:)]}>"))


def _is_secret(name: str, sign: str, match: re.Match[str]) -> bool:
    """Tell a literal secret from the code, types and prose that follow the same names."""
    bare = match.lastgroup == "bare"
    value = match.string[slice(*_trim(match))] if bare else match[match.lastgroup or 0]
    written = match["bare"] or value
    shell = sign in ("=", " ") if name.startswith("--") else name.isupper() and sign == "="
    if _PLACEHOLDER.match(value) or written.endswith("..."):
        return False
    if bare and (_LOOKUP.match(written) if shell else _CODE.match(value)):
        return False
    password = bool(_PASSWORD_NAME.search(name.lower()))
    if sign.strip() in ("", "is") and not shell:
        return _random(value) and " " not in value and (password or len(value) >= 20)
    # A lexer's token or a SORT_KEY is seldom a secret, so its value has to look the part.
    if not password and (name in ("token", "Token") or not _KEY_NAME.search(name.lower())):
        return _random(value) and " " not in value and len(value) >= (6 if shell and bare else 12)
    if _random(value) and " " not in value:
        return True
    if not bare:
        return _is_quoted_secret(value, password)
    if shell:  # Capitals stand for a value in usage text: --token TOKEN.
        return not _VARIABLE.fullmatch(value) and len(value) >= (
            1 if password and sign != " " else 8
        )
    return password and _is_plain_password(sign, value, match)


def _is_quoted_secret(value: str, password: bool) -> bool:
    if value != value.strip() or _VARIABLE.fullmatch(value):
        return False  # The gap between two strings, or the name of a variable.
    if password:
        return " " not in value or "password" not in value.lower()
    return " " not in value and len(value) >= 6


def _is_plain_password(sign: str, value: str, match: re.Match[str]) -> bool:
    """An unquoted word counts in YAML, INI or a connection string, if it names no variable."""
    if re.search(r"(?i)pass|pwd|secret|^(?:str|bytes|text|any|bool|boolean|int|number)$", value):
        return False
    if value.isdigit() or (sign == "=" and match.string[match.end() : match.end() + 1] in " ;&"):
        return len(value) >= 4 and ")" not in match["bare"]
    ends_line = _REST_OF_LINE.match(match.string, match.end()) and match["bare"] == value
    return bool(ends_line) and len(value) >= 4 and (" =" not in sign or not _WORDS.fullmatch(value))


def _random(value: str) -> bool:
    """Whether a value looks made to be unguessable, unlike a word, a name or a number."""
    if len(value) < 6 or not value.isascii():
        return False
    if _WORDS.fullmatch(value):
        longest = max(map(len, _PART.findall(value)), default=0)
        humps = len(re.findall(r"[a-z][A-Z]", value))
        return longest >= 16 or (len(value) >= 16 and humps * 5 > len(value))
    return bool(re.search(r"[A-Za-z]", value) and re.search(r"\d|\w[!@#$%^&*+]\w", value))
