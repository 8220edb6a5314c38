"""Secrets that announce themselves: issued tokens, private keys, and either in base64."""

import binascii
from collections.abc import Callable, Iterator

from memoryd.text.redaction.values import Span, is_placeholder, is_random, pattern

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


def find(text: str, narrow: bytes, find_all: Callable[[str], list[Span]]) -> Iterator[Span]:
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
