"""Secrets that have no name, but stand where only a secret does: in a URL, a command or a file."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from memoryd.text.redaction.layout import around
from memoryd.text.redaction.values import Span, is_chosen, is_placeholder, is_random, pattern

_ARGUMENT = (
    r"""(?:\\?["'])?(?P<value>(?<=")[^"\\\n]{1,256}|(?<=')[^'\n]{1,256}|[^\s"'`\\]{1,256})"""
)
_QUOTED = r"""\\?["'](?P<value>[^"'\\\n]{1,256})\\?["']"""
_OPTIONS = r"(?:[^\n|;]|(?<=\\)\n){0,200}?(?<= )"
_PIPED = rf"""echo (?:-n )?(?:["']?\w{{1,32}}:)?{_ARGUMENT}\\?["']? ?\| ?"""


def _any(_value: str) -> bool:
    return True


def _unusual(value: str) -> bool:
    return is_random(value) or is_chosen(value)


# Under each cue, in lower case: the places that need it, and what each asks of its value. A cue
# costs a search of the whole text, so places share one where they have a character in common.
_PLACES: dict[str, dict[str, Callable[[str], bool]]] = {
    r""":(?://(?:[^\s"@]{1,384}+@|hooks\.|\S{1,40}/webhooks/)|(?:\d{4,5}|\*):[a-z_*]"""
    r"""|(?<=oracle:)|(?<=cookie:)|(?<=cookie["']:)|(?<=cookie\\":))""": {
        r"""://[^\s:/"'<>\[]{0,128}+:(?!\d{1,5}[/?#,])"""
        r"""(?P<value>[^\s/"]{1,256}|[\w/+=]{1,256})@(?=[\w\[$])""": _any,
        r"://(?<!ssh://)(?P<value>[\w-]{16,256}+)(?::x-oauth-basic|:)?@": is_random,
        r"jdbc:oracle:\w{1,8}:\w{1,64}/(?P<value>[^\s@]{1,64})@": _any,
        r"://hooks\.slack\.com/\w+/(?P<value>[\w/]{20,})": _any,
        r"/api/webhooks/\d+/(?P<value>[\w-]{30,})": _any,
        r"""cookie\\?["']?: \\?["']?(?P<value>[\w.-]{1,64}=[^\s;"']{16}[^\r\n"'`\\]*)""": _any,
        # A line of .pgpass is host:port:database:user:password.
        r":(?:\d{4,5}|\*):(?:[a-z_][\w-]{0,63}+|\*):[a-z_][\w.@-]{0,63}+:"
        r"""(?P<value>[^\s"'\\]{4,256})""": _unusual,
    },
    r"-(?<= -)(?:[apuw]|-user|[cn]?b|-password-stdin|-with-token|s(?<=sudo -s))": {
        rf"""curl {_OPTIONS}(?:-u ?|--user[ =])["']?[^\s:]{{0,64}}:{_ARGUMENT}""": _any,
        rf"""curl {_OPTIONS}-u ["']?(?P<value>[\w-]{{16,256}}):""": is_random,
        rf"m(?:ysql|ariadb)[a-z-]{{0,6}} {_OPTIONS}-p(?!\d+:\d){_ARGUMENT}": _any,
        rf"""(?:smb|rpc)client {_OPTIONS}-u ["']?[^\s%]{{1,64}}%{_ARGUMENT}""": _any,
        rf"sshpass -p ?{_ARGUMENT}": _any,
        rf" login {_OPTIONS}-p {_ARGUMENT}": _any,
        rf"redis-cli {_OPTIONS}-a {_ARGUMENT}": _any,
        rf"htpasswd -\w{{1,4}} (?:\S{{1,200}} ){{1,2}}{_ARGUMENT}": _unusual,
        # Most clients that take a user with -u or -D take the password with -p or -w.
        rf"-[ud] [^\s-]\S{{0,80}} (?:-\S{{1,20}} \S{{1,80}} )?-[pw] {_ARGUMENT}": _unusual,
        rf"{_PIPED}(?:sudo -s|[^\n|]{{0,200}}(?:-stdin|with-token))": _any,
    },
    r"""@(?<=[^\s"'/]@)(?![\w-]++\.[a-z]{2,3}\b(?![:/.])|\d(?!\d*\.\d+\.\d+\.))[\w/]""": {
        r""":(?<=\w:)(?P<value>[^\s:"']{1,64}?)@tcp\(""": _any,
        r"sqlplus (?:-s )?\w{1,64}/(?P<value>[^\s@]{1,64})@": _any,
    },
    r"\| ?(?:sudo )?chpasswd": {rf"{_PIPED}(?:sudo )?chpasswd": _any},
    r"""b(?:earer |y \\?["'])""": {
        r"bearer +(?P<value>[\w.~+/|:-]{12,}+=*+)": is_random,
        rf"identified (?:with \w{{1,40}} )?by {_QUOTED}": _any,
    },
}
_REACH = 300  # No place begins further before its cue.
_LONGEST_VALUE = 4096


def find(text: str, lowered: str) -> Iterator[Span]:
    for opening, cue, places in _searches():
        # Looking for one character is many times quicker than any pattern.
        if opening not in lowered or not (first := cue.search(lowered)):
            continue
        cues = [found.start() for found in cue.finditer(lowered, first.start())]
        for start, end in around(cues, _REACH):
            whole_line = end + len(text[end : end + _LONGEST_VALUE].partition("\n")[0])
            for place, fits in places.items():
                for match in pattern(place).finditer(lowered, start, whole_line):
                    value = text[match.start("value") : match.end("value")]
                    if not is_placeholder(value) and fits(value):
                        yield match.span("value")


@cache
def _searches() -> list[tuple[str, re.Pattern[str], dict[str, Callable[[str], bool]]]]:
    return [(cue.lstrip("\\")[0], pattern(cue), places) for cue, places in _PLACES.items()]
