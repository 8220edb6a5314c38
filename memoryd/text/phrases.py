"""Finding an English phrase in a text, in any inflection."""

import re
from functools import cache

from memoryd.text.terms import stem

_WORD = re.compile(r"\w+")


def has_phrase(text: str, phrases: str) -> bool:
    """Whether the text has any of the phrases, which commas part."""
    said = _stems(text)
    return any(phrase in said for phrase in _phrases(phrases))


@cache
def _phrases(phrases: str) -> list[str]:
    return [_stems(phrase) for phrase in phrases.split(",")]


def _stems(text: str) -> str:
    spelt_out = text.lower().replace("’", "'").replace("n't", " not").replace("it's", "it is")
    return f" {' '.join(map(stem, _WORD.findall(spelt_out)))} "
