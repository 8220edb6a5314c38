"""A session's identifiers, weighted by how often, how lately and by whom they were used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from heapq import nlargest
from itertools import chain, filterfalse
from operator import itemgetter
from string import punctuation

from memoryd.reading.calls import argument_values
from memoryd.reading.outputs import OUTPUT_CHARS, reading_tokens
from memoryd.schemas.records import Ledger, Turn
from memoryd.text.identifiers import find_identifiers, is_identifier

_SIZE = 1000
_LONGEST = 60
_LONGEST_WORD = 300  # Anything longer is an encoded blob.
_FEW = 20
_HALF_LIFE_TOKENS = 65_536
_SEGMENT_TOKENS = 16_384
_READ_CHARS = 32_000
_RESULT_CHARS = 3 * OUTPUT_CHARS

# A name that someone wrote matters more than one that scrolled past in an output.
_WEIGHTS = {"message": 1.0, "summary": 1.0, "call": 1.0, "result": 0.4}

_EXTENSIONS = frozenset(
    """c cfg cjs cpp cs css csv cts ex exs go h hpp html ini java js json jsonl jsx kt lock lua md
    mjs mts php proto py rb rs rst scss sh sql svelte swift tf toml ts tsx txt vue xml yaml
    yml""".split()  # noqa: SIM905
)
# Marks that no name holds. Translating bytes is many times quicker than matching a pattern.
_MARKS = punctuation.encode().translate(None, b"-.@_")
_MARKS_TO_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))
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
        text = turn.text[: _RESULT_CHARS if turn.form == "result" else _READ_CHARS]
        names = names_in(argument_values(turn) if turn.form == "call" else text)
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
    stem, _, extension = name.rpartition(".")
    return bool(stem) and extension in _EXTENSIONS


def names_in(text: str) -> set[str]:
    """Return the text's identifiers, with folders and dotted prefixes split off."""
    words = set(text.encode(errors="replace").translate(_MARKS_TO_SPACES).split())
    if max(map(len, words), default=0) > _LONGEST_WORD:
        words = {word for word in words if len(word) <= _LONGEST_WORD}
    # Numbers and plain words are most of a text, and would only crowd the cache.
    letters = set(filter(bytes.isalpha, words))
    mixed_case = filterfalse(bytes.istitle, filterfalse(bytes.islower, letters))
    odd = chain(mixed_case, filterfalse(bytes.isdigit, words - letters))
    return set(chain.from_iterable(map(_names, odd)))


@lru_cache(maxsize=32_768)
def _names(encoded: bytes) -> tuple[str, ...]:
    word = encoded.decode().rstrip(".-")
    if not word.isascii():  # A name may stand in prose that has no spaces.
        parts = find_identifiers(word)
        if parts != [word]:
            return tuple(chain.from_iterable(_names(part.encode()) for part in parts))
    if word.startswith("--") and word[2:3].isalpha():
        names = [word]
    elif is_file(word):
        names = [word.lstrip("-")]
    else:
        names = _VERSION.findall(word) if word.count(".") > 1 else []
        names += filter(
            is_identifier, word.replace("-", " ").replace(".", " ").replace("@", " ").split()
        )
    return tuple(name for name in names if len(name) <= _LONGEST and not _OPAQUE.search(name))


def _top(weights: Ledger) -> Ledger:
    heaviest = nlargest(_SIZE, weights.items(), key=itemgetter(1, 0))
    return {name: round(weight, 4) for name, weight in heaviest}
