"""The redaction rules of store format 2. Like those in `frozen`, they must never change.

They redact nothing that is stored today. They only tell what that release knew a turn by, so that
a turn which it stored, or forgot, is recognised when another route delivers it.
"""

import binascii
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from memoryd.text.colours import without_colours

REDACTED = "[REDACTED]"

Span = tuple[int, int]

# The start of the next line, with the line number or diff mark that a tool puts there.
NEXT_LINE = r"[ \t]{0,8}(?:\r?\n|(?:\\r)?\\n)(?:[ ]{0,8}\d{1,6}[→?\t:|-])?[-+]?[ \t]{0,80}+"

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
    unbroken = pattern(r"[^\W_]{14,}").findall(value[:128])
    return oddness(value) >= 0.5 or any(map(is_random, unbroken))


def is_chosen(value: str) -> bool:
    """Whether a value looks like a password that a person chose, with a digit or a symbol in it."""
    mixed = r"(?=.*[A-Za-z]{3})(?=.*(?:\d|\w[!@#$%^&*+]\w))[\w!@#$%^&*+?.-]{6,64}"
    joined_words = r"(?:[A-Za-z]+\d{0,3}|\d+)(?:[_.-](?:[A-Za-z]+\d{0,3}|\d{1,3}))+"
    return bool(pattern(mixed).fullmatch(value)) and not pattern(joined_words).fullmatch(value)


def is_placeholder(value: str) -> bool:
    """Whether a value stands for a secret: a variable, a template's field, a path or a mask."""
    if pattern(_REFERENCE).match(value):
        return True
    # A generated password may begin with any symbol.
    return bool(pattern(_PLACEHOLDER).match(value)) and not (
        is_generated(value) and "://" not in value
    )


_PREFIXES = (
    r"sk-|[sr]k_(?:live_|test_)|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt|cbt|soat)-"
    r"|xox[a-z]-|xapp-|xai-|AIza|AGE-SECRET-KEY-|GOCSPX-|gsk_|pypi-Ag|do[por]_v1_"
    r"|shp(?:at|ca|pa|ss)_|dckr_pat_|lin_api_|sntry[su]_|pplx-|nvapi-|tvly-|glsa_|sbp_"
    r"|sb_secret_|PMAK-|ATATT|NRAK-|tskey-|pscale_(?:tkn|pw)_|lsv2_|sq0(?:atp|csp)-"
    r"|xkeysib-|rubygems_|pcsk_|figd_|hf_|npm_"
)
# These also begin ordinary names, so what follows has to be random.
_COMMON_PREFIXES = r"sk_|re_|r8_|ntn_|secret_|key-|dapi|glc_|pul-|nfp_|fm2_|pat-(?:na|eu)1-"
# A token starts a word, or follows a diff's mark, an escaped line break or a URL's escape.
_HEAD = (
    r"(?:[-_]{1,3}|(?<=\\)[nrt]-?|(?<=%)[23][0-9A-D]|bot(?=\d))??"
    rf"(?:(?P<issued>{_PREFIXES})|(?P<common>{_COMMON_PREFIXES})|(?P<aws>A[KS]IA)"
    r"|(?P<encoded>eyJ|ewo|LS0tLS1CRUdJT))"
)
# These hold a character that ends a run, so they are looked for just before one.
_BROKEN_PREFIX = r"(?P<issued>(?:\b(?:ya29|SG|hv[sbr]|dp\.[sp]t(?:\.\w{1,8})?)\.|\d{8,12}:(?=AA)))"
_REST = r"[\w-]{16,}+(?:\.[\w-]{16,}+|\.\w\w\.[\w-]++)*+(?:(?:[+/][\w+/]++)?=++(?!\w))?"
_WEB_TOKEN = r"[\w+/-]{8,}+=*\.[\w+/-]{2,}+=*\.[\w.-]*[\w-]"
# An AWS secret has no prefix, but is printed soon after its key's id.
_AWS_SECRET = r"(?<![\w+/])[A-Za-z0-9+/]{40}(?![\w+/])"

# Each token holds a long run of these characters, and most text does not.
_RUNS = bytes(byte < 128 and (chr(byte).isalnum() or chr(byte) in "_-") for byte in range(256))
_LONG_RUN = b"\1" * 20

# Output is often cut short, so a key with no closing line ends where its base64 does.
_PRIVATE_KEY = r"""(?sx)
    (?:-----BEGIN[ A-Z0-9]{0,30}PRIVATE\ KEY(?:\ BLOCK)?-----|Private-Lines:\ \d+)
    (?: (?=(?:(?!-----).){0,300}?[A-Za-z0-9+/]{16})
        (?:[^-]++|-(?!----))*+ -----END[ A-Z0-9]{0,50}-----
      | (?: (?:[\s"',+]|\\[nr]){0,200}+
            (?:\S{0,200}?\d[-:→\t|]\s{0,40}|[-#>]\ ?)??  # What grep, cat -n or diff puts first.
            (?:[A-Za-z0-9+/=]{16,}+(?![.\w-])|(?:Proc-Type|DEK-Info):[ \w,-]+)
        )++
    )"""


def _shapes(text: str, narrow: bytes, find_all: Callable[[str], list[Span]]) -> Iterator[Span]:
    """`narrow` is the text as ASCII, and `find_all` is asked about what base64 decodes to."""
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        yield from (match.span() for match in pattern(_PRIVATE_KEY).finditer(text))
    runs = narrow.translate(_RUNS) + b"\0"
    end = 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = runs.find(b"\0", start)
        head = pattern(_HEAD).match(text, start)
        if not head and text[start - 1] in ".:":
            head = pattern(_BROKEN_PREFIX).search(text, max(0, start - 16), start + 2)
        if not head:
            continue
        kind = head.lastgroup or ""
        if kind == "aws":
            yield from _aws(text, head.start(kind))
            continue
        if kind == "encoded":
            stop, secret = _encoded(text, head.start(kind), find_all)
        else:
            stop, secret = _issued(text, head.end(), distinct=kind == "issued")
        if secret:
            yield head.start(kind), stop
        end = max(end, stop)


def _issued(text: str, start: int, *, distinct: bool) -> tuple[int, bool]:
    """Where what follows a prefix ends, and whether it is a token rather than a name."""
    if not (rest := pattern(_REST).match(text, start)):
        return start, False
    if distinct:
        unbroken = pattern(r"[A-Za-z0-9]{20}|\d{10}").search(rest[0])
        return rest.end(), not is_placeholder(rest[0]) and bool(unbroken or is_random(rest[0]))
    return rest.end(), is_random(rest[0], 24) and not pattern(r"\w{8}-\w{4}-").match(rest[0])


def _aws(text: str, start: int) -> Iterator[Span]:
    if key_id := pattern(r"[A-Z0-9]{20}\b").match(text, start):
        yield key_id.span()
        secret = pattern(_AWS_SECRET).search(text, start, start + 160)
        if secret and is_random(secret[0]) and not secret[0].islower():
            yield secret.span()


def _encoded(text: str, start: int, find_all: Callable[[str], list[Span]]) -> tuple[int, bool]:
    """Where some base64 ends, and whether it is a JSON Web Token or decodes to a secret."""
    if text.startswith("eyJ", start) and (token := pattern(_WEB_TOKEN).match(text, start)):
        return token.end(), True
    if not (run := pattern(r"[\w+/-]++=*").match(text, start)):
        return start, False
    digits = run[0][:8192].rstrip("=").replace("-", "+").replace("_", "/")
    decoded = binascii.a2b_base64(digits[: len(digits) // 4 * 4]).decode("ascii", "replace")
    return run.end(), bool(find_all(decoded))


_ARGUMENT = (
    r"""(?:\\?["'])?(?P<value>(?<=")[^"\\\n]{1,256}|(?<=')[^'\n]{1,256}|[^\s"'`\\]{1,256})"""
)
_QUOTED = r"""\\?["'](?P<value>[^"'\\\n]{1,256})\\?["']"""
_AFTER_USER = rf"""\((?:\\?["'][^"'\n]{{1,128}}["']|\w{{1,40}}), ?{_QUOTED}"""
_OPTIONS = r"[^\n|;]{0,200}?(?<= )"
_PIPED = rf"""echo (?:-n )?(?:["']?\w{{1,32}}:)?{_ARGUMENT}\\?["']? ?\| ?"""


def _any(_value: str) -> bool:
    return True


def _unusual(value: str) -> bool:
    return is_random(value) or is_chosen(value)


# Under each cue, in lower case: the places that need it, and what each asks of its value.
_PLACES: dict[str, dict[str, Callable[[str], bool]]] = {
    r"""@(?<=[^\s"'/]@)[\w\[$]""": {
        r"""://[^\s:/"'<>\[]{0,128}+:(?!\d{1,5}[/?#,])"""
        r"""(?P<value>[^\s/"]{1,256}|[\w/+=]{1,256})@(?=[\w\[$])""": _any,
        r"://(?<!ssh://)(?P<value>[\w-]{16,256}+)(?::x-oauth-basic|:)?@": is_random,
        r"sqlplus (?:-s )?\w{1,64}/(?P<value>[^\s@]{1,64})@": _any,
        r"jdbc:oracle:\w{1,8}:\w{1,64}/(?P<value>[^\s@]{1,64})@": _any,
    },
    r"@tcp\(": {
        r""":(?<=\w:)(?P<value>[^\s:"']{1,64}?)@tcp\(""": _any,
    },
    r"hooks(?:\.slack|/\d)": {
        r"://hooks\.slack\.com/\w+/(?P<value>[\w/]{20,})": _any,
        r"/api/webhooks/\d+/(?P<value>[\w-]{30,})": _any,
    },
    r"-(?<= -)(?:[apuw]|-user|[cn]?b)": {
        rf"""curl {_OPTIONS}(?:-u ?|--user[ =])["']?[^\s:]{{0,64}}:{_ARGUMENT}""": _any,
        rf"""curl {_OPTIONS}-u ["']?(?P<value>[\w-]{{16,256}}):""": is_random,
        rf"m(?:ysql|ariadb)[a-z-]{{0,6}} {_OPTIONS}-p(?!\d+:\d){_ARGUMENT}": _any,
        rf"sshpass -p ?{_ARGUMENT}": _any,
        rf" login {_OPTIONS}-p {_ARGUMENT}": _any,
        rf"redis-cli {_OPTIONS}-a {_ARGUMENT}": _any,
        rf"htpasswd -\w{{1,4}} (?:\S{{1,200}} ){{1,2}}{_ARGUMENT}": _unusual,
        # Most clients that take a user with -u or -D take the password with -p or -w.
        rf"-[ud] [^\s-]\S{{0,80}} (?:-\S{{1,20}} \S{{1,80}} )?-[pw] {_ARGUMENT}": _unusual,
    },
    r"\| ?(?:sudo|chpasswd|\w{2,10} (?:\w{4,8} )?login)": {
        rf"{_PIPED}(?:sudo -s|(?:sudo )?chpasswd|[^\n|]{{0,200}}(?:-stdin|with-token))": _any,
    },
    r"cookie\\?[\"']?: ": {
        r"""cookie\\?["']?: \\?["']?(?P<value>[\w.-]{1,64}=[^\s;"']{16}[^\r\n"'`\\]*)""": _any,
    },
    "bearer ": {r"bearer +(?P<value>[\w.~+/|:-]{12,}+=*+)": is_random},
    "identified ": {rf"identified (?:with \w{{1,40}} )?by {_QUOTED}": _any},
    r"""\((?:\\?["'][^"'\n]{1,128}+["']|\w{1,40}+), ?\\?["']""": {
        rf"auth(?: ?= ?)?{_AFTER_USER}": _unusual,
        rf"login{_AFTER_USER}": _unusual,
        rf"credentials?{_AFTER_USER}": _unusual,
    },
    r":(?:\d{4,5}|\*):[a-z_*]": {  # A line of .pgpass is host:port:database:user:password.
        r":(?:\d{4,5}|\*):(?:[a-z_][\w-]{0,63}+|\*):[a-z_][\w.@-]{0,63}+:"
        r"""(?P<value>[^\s"'\\]{4,256})""": _unusual,
    },
}
_REACH = 512  # No place begins further before its cue.
_SECRET_KIND = r'Secret(?:(?<=kind: Secret)|(?<="kind": "Secret))\b'
_DATA = r'(?m)^(?P<indent>[ \t\d→+]{0,40}+)"?(?:stringD|d)ata"?: ?\{?\r?\n'
_ENTRY = r'(?P<indent>[ \t\d→+]{0,60}+)(?:"?[\w.-]{1,253}"?: +"?)?(?P<value>[^"\r\n]*+)[^\n]*+\n?'


def _places(text: str, lowered: str) -> Iterator[Span]:
    for cue, places in _PLACES.items():
        if not (first := pattern(cue).search(lowered)):
            continue
        for place, fits in places.items():
            for match in pattern(place).finditer(lowered, first.start() - _REACH):
                value = text[match.start("value") : match.end("value")]
                if not is_placeholder(value) and fits(value):
                    yield match.span("value")
    if pattern(_SECRET_KIND).search(text):
        yield from _kubernetes(text)


def _kubernetes(text: str) -> Iterator[Span]:
    """Every value in the data of a Secret, whatever its name."""
    start = 0
    for document in text.split("\n---"):
        end = start + len(document)
        if pattern(_SECRET_KIND).search(document):
            while data := pattern(_DATA).search(text, start, end):
                start = data.end()
                while (entry := pattern(_ENTRY).match(text, start, end)) and (
                    len(entry["indent"]) > len(data["indent"])
                ):
                    start = entry.end()
                    if not is_placeholder(entry["value"]):
                        yield entry.span("value")
        start = end + len("\n---")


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


def _named(text: str, lowered: str) -> Iterator[Span]:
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


_MAX_PASSES = 4


def redact(text: str) -> str:
    """Return the text with each key, token and password replaced by `[REDACTED]`."""
    # Colour codes can stand between a name and its value, or inside either.
    plain = without_colours(text)
    # A mark can uncover the start of a secret that was joined to the one before it.
    for _ in range(_MAX_PASSES):
        if not (spans := _find(plain)):
            break
        text = plain = _replace(plain, spans)
    return text


def _find(text: str) -> list[Span]:
    # As ASCII, lower-casing keeps every character at its offset. Chinese and Japanese keyboards
    # type a wide colon.
    narrow = text.replace("\N{FULLWIDTH COLON}", ":").encode("ascii", "replace")
    lowered = narrow.lower().decode()
    return [
        *_shapes(text, narrow, _find),
        *_places(text, lowered),
        *_named(text, lowered),
    ]


def _replace(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
