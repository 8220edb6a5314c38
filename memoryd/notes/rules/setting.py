"""Facts about a sentence's setting that hint at whether it is meant to last."""

import re

from memoryd.reading.sentences import word_count

_REPLY_CHARS = 200
_CONCEDES = re.compile(
    r"you(?:['’]re| are) (?:\w+ )?(?:right|correct)|apolog|sorry|my mistake"
    r"|good (?:point|catch|call)|i should have|understood|i understand|got it"
    r"|你说得对|您说得对|抱歉|明白|おっしゃる|вы правы",
    re.IGNORECASE,
)
_PROMISES = re.compile(
    r"from now on|going forward|in (?:the )?future|i(?:['’]ll| will) (?:always|never|remember)"
    r"|\b(?:preference|convention|rule)s?\b|以后|今后",
    re.IGNORECASE,
)


def cues_of(sentence: str, sentences: int, reply: str) -> list[str]:
    """Name what is true of a sentence, one of so many in a prompt that got this reply."""
    opening = reply[:_REPLY_CHARS]
    facts = {
        "prompt": True,
        "alone": sentences == 1,
        "one of many": sentences > 6,
        "short": word_count(sentence) < 4,
        "long": word_count(sentence) > 30,
        "shouted": any(word.isupper() and len(word) > 2 for word in sentence.split()[:2]),
        "conceded": bool(_CONCEDES.search(opening)),
        "promised": bool(_PROMISES.search(opening)),
    }
    return [name for name, holds in facts.items() if holds]
