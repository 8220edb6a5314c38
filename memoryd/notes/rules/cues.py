"""What the classifiers are told about a sentence, beside its words."""

from memoryd.notes.rules.marks import around_mark
from memoryd.reading.sentences import word_count

_PUNCTUATION = ",.:;!-–—，：。"
_INFLECTIONS = ("ed", "ing", "s")


def setting_cues(sentence: str, sentences: int) -> list[str]:
    """Name what is true of a sentence that is one of so many in a prompt."""
    facts = {
        "prompt": True,
        "alone": sentences == 1,
        "one of many": sentences > 6,
        "short": word_count(sentence) < 4,
        "long": word_count(sentence) > 30,
        "shouted": any(word.isupper() and len(word) > 2 for word in sentence.split()[:2]),
    }
    return [name for name, holds in facts.items() if holds]


def mark_cues(sentence: str) -> list[str]:
    """Name where a sentence's "always" or the like stands, and between which words.

    There are none if it has no such mark.
    """
    if not (parts := around_mark(sentence)):
        return []
    before, mark, after = (part.strip() for part in parts)
    if not before:
        place = "first"
    elif before[-1] in _PUNCTUATION:
        place = f"after {before[-1]}"
    else:
        place = "inside"
    previous = ["^", *before.rstrip(_PUNCTUATION).split()][-2:]
    verb = [*after.strip(_PUNCTUATION).split(), "$"][0]
    return [
        f"mark {place}",
        f"mark {place} {previous[-1]}",
        f"mark after {' '.join(previous)}",
        f"words before {min(word_count(before) // 3, 3)}",
        f"words after {min(word_count(after) // 4, 4)}",
        f"verb {verb}",
        f"{mark} {verb}",
        f"verb ending {verb[-2:]}",
        f"verb inflected {verb.endswith(_INFLECTIONS)}",
    ]
