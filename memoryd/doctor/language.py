"""Estimating how much of some prose is not English."""

import re
from collections.abc import Iterable

from memoryd.text.terms import STOP_WORDS

_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.DOTALL)
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?=[,.;:!?]?(?!\S))")
# Short function words are words of other languages too: "a", "in", "do", "so".
_ONLY_ENGLISH = {word for word in STOP_WORDS if len(word) > 2} - {"was", "also", "will", "her"}
_ONLY_ENGLISH |= {"to", "of", "is", "it", "not"}
_LEAST_WORDS = 6


def share_not_english(texts: Iterable[str]) -> float:
    """The share among those texts that are long enough, and free enough of code, to tell."""
    verdicts = [verdict for verdict in map(_is_english, texts) if verdict is not None]
    return verdicts.count(False) / max(len(verdicts), 1)


def _is_english(text: str) -> bool | None:
    text = _CODE.sub(" ", text).lower()
    letters = [letter for letter in text if letter.isalpha()]
    beyond_latin = sum(letter > "\u024f" for letter in letters)
    if beyond_latin > max(len(letters) / 5, 3):
        return False
    words = _PLAIN_WORD.findall(text)
    if len(words) < max(_LEAST_WORDS, 0.7 * len(text.split())):
        return None
    return sum(word in _ONLY_ENGLISH for word in words) > len(words) / 25
