"""Finding a forgotten string in new text, from digests alone.

A rolling hash of every window of the string's length is compared with 16 bits of the string's own,
which are too few to give it away. The rare window that passes is checked against a salted digest.
"""

import hashlib
import re
import secrets
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FORGOTTEN = "[FORGOTTEN]"

_BASE = 0x9E3779B97F4A7C15  # Odd, so that it has an inverse modulo 2**64.
_BLOCK = 2**16
_SPACES = re.compile(r"\s+")
_WIDE_SPACES = re.compile(r"\s{2,}")

_Words = NDArray[np.uint64]


class Ban(NamedTuple):
    """What is kept of a forgotten string."""

    length: int
    sieve: int
    digest: str
    """The salt, a colon, and the SHA-256 of the salt and the string."""

    def matches(self, window: str) -> bool:
        return self.digest == _digest(self.digest.partition(":")[0], window)


def fold(text: str) -> str:
    """The text as it is compared: in lower case, with one space for each run of white space."""
    return _SPACES.sub(" ", _lower(text))


def spellings(string: str) -> set[str]:
    """The folded string, with its accents composed and apart."""
    return {fold(unicodedata.normalize(form, string.strip())) for form in ("NFC", "NFD")}


def ban(spelling: str) -> Ban:
    [sieve] = _sieves(_sums(spelling), len(spelling))
    return Ban(len(spelling), int(sieve), _digest(secrets.token_hex(16), spelling))


def mask(text: str, bans: Sequence[Ban]) -> str:
    """Replace each banned string. It takes one pass over the text for each length of string."""
    if not (bans and (spans := sorted(_find(fold(text), bans)))):
        return text
    # Where each run of spaces ends in the folded text, and how much has been folded away by then.
    ends, lost = [0], [0]
    for run in _WIDE_SPACES.finditer(text):
        lost.append(lost[-1] + len(run[0]) - 1)
        ends.append(run.end() - lost[-1])
    parts, done = [], 0
    for span in spans:
        start, stop = (place + lost[bisect_right(ends, place) - 1] for place in span)
        if start >= done:
            parts += [text[done:start], FORGOTTEN]
        done = max(done, stop)
    return "".join([*parts, text[done:]])


def _find(folded: str, bans: Sequence[Ban]) -> Iterator[tuple[int, int]]:
    lengths = {each.length for each in bans}
    for offset in range(0, len(folded), _BLOCK):
        block = folded[offset : offset + _BLOCK + max(lengths) - 1]
        sums = _sums(block)
        for length in (length for length in lengths if length <= len(block)):
            sieves = _sieves(sums, length)[:_BLOCK]
            for each in (each for each in bans if each.length == length):
                stop = 0
                for start in np.flatnonzero(sieves == each.sieve).tolist():
                    if start >= stop and each.matches(block[start : start + length]):
                        stop = start + length
                        yield offset + start, offset + stop


def _sums(text: str) -> _Words:
    """The running sum of each character times its power of the base."""
    points = np.frombuffer(text.encode("utf-32-le", "replace"), dtype="<u4")
    sums = np.zeros(len(points) + 1, np.uint64)
    np.cumsum(points * _powers(_BASE)[1 : len(points) + 1], out=sums[1:])
    return sums


def _sieves(sums: _Words, length: int) -> _Words:
    """The top 16 bits of each window's hash."""
    windows = sums[length:] - sums[:-length]
    return (windows * _powers(pow(_BASE, -1, 2**64))[: len(windows)]) >> np.uint64(48)


@cache
def _powers(base: int) -> _Words:
    factors = np.full(2 * _BLOCK, base, np.uint64)
    factors[0] = 1
    return np.cumprod(factors, dtype=np.uint64)


def _lower(text: str) -> str:
    """Each character stays one, whatever stands beside it."""
    dotted_i, final_sigma, sigma = "\u0130", "\u03c2", "\u03c3"
    return text.replace(dotted_i, "i").lower().replace(final_sigma, sigma)


def _digest(salt: str, text: str) -> str:
    return f"{salt}:{hashlib.sha256((salt + text).encode(errors='replace')).hexdigest()}"
