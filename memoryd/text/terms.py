"""Search terms, for prose in any script and for code.

A term holds only letters, digits and `_`, so it is plain text in any search syntax.
"""

import re
import threading
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import Stemmer

LONGEST_TERM = 64
_MOST_KNOWN = 50_000

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, Han; and Hangul, which glues
# its particles on. They are indexed by single characters and by pairs.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(
    r"\d++(?:\.\d+)+"  # 1.2.3
    r"|[\w\u0900-\u0963\u0966-\u0dff]+(?:\+\+|#(?!\w))?"  # Indic vowel signs are not \w; C++, C#
    r"|(?<!\S)[^\w\s]{1,3}(?!\S)"  # an operator that stands alone
)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile(r"\W")
_CYRILLIC = re.compile("[а-я]")

_FUNCTION_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can
could d did didn do does doesn doing don during each for from had has have having he her here hers
him his how i if in into is isn it its just ll m me might more most my of on once or other our own
re s same shall she should so some such t than that the their them then there these they this those
to too us ve very was wasn we were what when where whether which while who whom whose why will with
would you your
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


class _Stemmers(threading.local):  # A stemmer must not be shared between threads.
    def __init__(self) -> None:
        self.english = Stemmer.Stemmer("english", 0)
        self.russian = Stemmer.Stemmer("russian", 0)


_stemmers = _Stemmers()


def index_terms(text: str) -> tuple[str, ...]:
    """Every term by which `text` can be found, once each."""
    # No term spans a space, and what stands between two spaces has mostly been seen before.
    return tuple(dict.fromkeys(chain.from_iterable(map(_of_chunk.__getitem__, text.split()))))


class _Known(dict[str, tuple[str, ...]]):
    """The terms of short strings, worked out when first asked for."""

    def __init__(self, find: Callable[[str], tuple[str, ...]]) -> None:
        self._find = find

    def __missing__(self, text: str) -> tuple[str, ...]:
        terms = self._find(text)
        if len(text) <= 2 * LONGEST_TERM:
            if len(self) >= _MOST_KNOWN:
                self.clear()
            self[text] = terms
        return terms


def query_terms(text: str) -> tuple[str, ...]:
    """The terms to look for. Function words and bare operators count only on their own."""
    words, runs = _split(text)
    telling = [w for w in words if w.lower() not in STOP_WORDS and any(map(str.isalnum, w))]
    terms = [term for word in (telling if telling or runs else words) for term in _of_word[word]]
    terms += [pair for run in runs for pair in _pairs(run) or [run]]
    return tuple(dict.fromkeys(terms))


def _split(text: str) -> tuple[list[str], list[str]]:
    if text.isascii():
        return _WORD.findall(text), []
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_UNSPACED_RUN.sub(" ", text)), _UNSPACED_RUN.findall(text)


def _pairs(run: str) -> list[str]:
    return [run[n : n + 2] for n in range(len(run) - 1)]


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    """The terms of a run of characters between spaces."""
    words, runs = _split(chunk)
    if len(words) == 1 and not runs:
        return _of_word[words[0]]
    found: list[str] = []
    for word in words:
        found += _of_word[word]
    for run in runs:
        found += [*run, *_pairs(run)]
    return tuple(found)


def _word_terms(word: str) -> tuple[str, ...]:
    """The word itself, and its parts if it is `parseConfig` or `parse_config`."""
    word = word[: 2 * LONGEST_TERM]
    if word.isascii() and word.isdigit():
        return (word[:LONGEST_TERM],)
    if word.isalpha() and word.islower() and word.isascii():
        return (stem(word),)
    parts = _PART.findall(word) if word.isascii() else word.split("_")
    whole = word.replace("_", "") or word
    if "." in word:
        parts = []
    return tuple(dict.fromkeys(map(stem, filter(None, (whole, *parts)))))


_of_chunk, _of_word = _Known(_chunk_terms), _Known(_word_terms)


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    word = word.casefold()
    stemmer = _stemmers.russian if _CYRILLIC.match(word) else _stemmers.english
    term: str = stemmer.stemWord(word) or word
    if not term.isalnum():
        term = _PUNCTUATION.sub(lambda mark: f"_{ord(mark[0]):x}", term)
    return term[:LONGEST_TERM]
