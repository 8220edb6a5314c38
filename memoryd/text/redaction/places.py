"""Secrets that have no name, but stand where only a secret does: in a URL, a command or a file."""

from collections.abc import Callable, Iterator

from memoryd.text.redaction.values import Span, is_chosen, is_placeholder, is_random, pattern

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


def find(text: str, lowered: str) -> Iterator[Span]:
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
