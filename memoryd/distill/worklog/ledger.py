"""A session's identifiers, weighted by how often, how lately and by whom they were used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from heapq import nlargest

from memoryd.distill.worklog.tools import OUTPUT_CHARS, reading_tokens
from memoryd.schemas.records import Ledger, Turn
from memoryd.text.identifiers import find_identifiers

_SIZE = 1000
_LONGEST = 60
_FEW = 20
_HALF_LIFE_TOKENS = 65_536
_SEGMENT_TOKENS = 16_384
_READ_CHARS = 8 * OUTPUT_CHARS

# A name that someone wrote matters more than one that scrolled past in an output.
_WEIGHTS = {"message": 1.0, "summary": 1.0, "call": 1.0, "result": 0.4}

_FILE = re.compile(
    r"[\w@.-]+\.(?:[cm]?[jt]sx?|py|rs|go|exs?|rb|java|kt|swift|[ch](?:pp)?|cs|php|vue|svelte|lua"
    r"|jsonl?|md|rst|txt|toml|ya?ml|ini|cfg|xml|csv|lock|s?css|html|sh|sql|proto|tf)"
)
_ARGUMENT_NAME = re.compile(r"\n[a-z_][a-zA-Z_]*: ")
_VERSION = re.compile(r"\d+\.\d+\.\d+")
# Hashes, colours, temporary names, and a language's own `__words__`.
_OPAQUE = re.compile(
    r"^\d+[^\d.]|(?:\d\D{1,8}){4}|\d{6}|(?=[a-f]{0,7}\d)[\da-f]{8}|^tmp\w{8}$|^__\w+__$"
)


def build_ledger(turns: Sequence[Turn]) -> Ledger:
    """Weigh the identifiers that the turns use, heaviest first."""
    weights = defaultdict[str, float](float)
    age = 0
    for turn in reversed(turns):
        weight = _WEIGHTS[turn.form] * 0.5 ** (age / _HALF_LIFE_TOKENS)
        text = turn.text[:_READ_CHARS]
        names = names_in(_ARGUMENT_NAME.sub("\n", text) if turn.form == "call" else text)
        # Each name in a long listing says less than one of a few.
        weight *= min(_FEW / max(len(names), 1), 1) ** 0.5
        for name in names:
            weights[name] += weight * (2 if "." in name else 1)
        age += reading_tokens(turn.role, turn.text)
    return _top(weights)


def merge_ledgers(ledgers: Iterable[Ledger]) -> Ledger:
    """One ledger from several, given oldest first. The older count for less."""
    return merge_spans([(ledger, _SEGMENT_TOKENS) for ledger in ledgers])


def merge_spans(spans: Sequence[tuple[Ledger, int]]) -> Ledger:
    """Merge ledgers of unequal stretches, each given with the tokens that it covers."""
    weights = defaultdict[str, float](float)
    fading = 1.0
    for ledger, tokens in reversed(spans):
        for name, weight in ledger.items():
            weights[name] += weight * fading
        fading *= 0.5 ** (tokens / _HALF_LIFE_TOKENS)
    return _top(weights)


def is_file(name: str) -> bool:
    return bool(_FILE.fullmatch(name))


def names_in(text: str) -> set[str]:
    """Return the text's identifiers, with folders and dotted prefixes split off."""
    return {name for identifier in find_identifiers(text) for name in _names(identifier)}


@lru_cache(maxsize=16_384)
def _names(identifier: str) -> tuple[str, ...]:
    if identifier.startswith("-"):
        return (identifier,) if identifier.startswith("--") and len(identifier) <= _LONGEST else ()
    names = []
    for part in re.split(r"[/\\]", identifier):
        if _FILE.fullmatch(part):
            names.append(part)
        else:
            names += _VERSION.findall(part)
            names += find_identifiers(re.sub(r"\W", " ", part))
    return tuple(name for name in names if len(name) <= _LONGEST and not _OPAQUE.search(name))


def _top(weights: Ledger) -> Ledger:
    heaviest = nlargest(_SIZE, weights.items(), key=lambda entry: (entry[1], entry[0]))
    return {name: round(weight, 4) for name, weight in heaviest}
