"""Comparing two instructions: do they say the same, or does the later take the earlier back?"""

import re
from functools import lru_cache
from typing import NamedTuple

from memoryd.notes.rules import marks
from memoryd.notes.rules.remarks import Embed, Remark, stated
from memoryd.text.terms import query_terms

_RECURS = 0.6
_PARAPHRASE = 0.75
_RESTATES = 0.85
# A retraction that is no clearer than this is put to the agent, and not acted on.
DOUBTFUL = 0.6

# They make a sentence an order, and say nothing of what it is about.
_ORDERING = frozenset(
    query_terms(
        "always never ever not no don dont stop avoid please pls use add write run make put keep"
        " include want like prefer need must sure now future instead rather over told said again"
        " ugh one only thing rule"
    )
)
_FORBIDDEN = re.compile(
    r"(?:\b(?:not|no|never|don['’]?t|stop|avoid|without|instead of|rather than|over|nicht|kein\w*"
    r"|nie|nunca|не)\b|不要|不用|不再|别|禁止)((?:(?![,.;:!，。]|\bbut\b).)*)",
    re.IGNORECASE,
)
# "Never skip the tests" and "never commit without testing" both ask for tests.
_TWICE_NEGATED = re.compile(
    r"\b(?:never|not|don['’]?t)(?: ever)? (?:skip|forget|omit|stop|([^,.;]{1,80}?) without)\b",
    re.IGNORECASE,
)
# They make a sentence a retraction, and say nothing of what it takes back.
_RELEASING = frozenset(
    query_terms(
        "anymore longer fine ok okay allowed forget ignore scrap scratch drop remove retire cancel"
        " skip bother worry required requirement necessary apply applies actually earlier go ahead"
        " feel free may mind changed take back mehr"
    )
)
_CLAUSE_END = re.compile(r"[,;:(]| [-–—] | (?:because|since|as|so|now that) ", re.IGNORECASE)
_PLACES = (" in ", " on ", " for ")


class _Terms(NamedTuple):
    every: frozenset[str]
    wanted: frozenset[str]
    forbidden: frozenset[str]


@lru_cache(maxsize=4096)
def _terms(text: str) -> _Terms:
    text = _TWICE_NEGATED.sub(r"\1", text)
    parts = (text, _FORBIDDEN.sub(" ", text), " ".join(_FORBIDDEN.findall(text)))
    return _Terms(*(frozenset(query_terms(part)) - _ORDERING for part in parts))


def _overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of the smaller set of terms that the other has too."""
    return len(first & second) / max(min(len(first), len(second)), 1)


def contradicts(first: str, second: str) -> bool:
    """Whether one asks for something that the other forbids."""
    a, b = _terms(first), _terms(second)
    return any(
        _overlap(x.forbidden - x.wanted - y.forbidden, y.wanted) >= 0.5 for x, y in ((a, b), (b, a))
    )


def recurs(first: str, second: str, embed: Embed | None) -> bool:
    """Whether two sentences make the same point, in any words."""
    if _differ(first, second):
        return False
    shared, cosine = (
        _overlap(_terms(first).every, _terms(second).every),
        _cosine(first, second, embed),
    )
    if cosine is None:
        return shared >= _PARAPHRASE
    return cosine >= _PARAPHRASE or (cosine >= _RECURS and shared >= 0.5)


def restates(new: str, old: str, embed: Embed | None) -> bool:
    """Whether `new` adds nothing to `old`, so that nothing is lost by giving only that."""
    if _differ(new, old):
        return False
    a, b = _terms(new).every, _terms(old).every
    return bool(a and a == b) or (_cosine(new, old, embed) or 0) >= _RESTATES


def _differ(first: str, second: str) -> bool:
    """Whether they contradict, differ in a number, or are alike but for one thing in each."""
    a, b = _terms(first).every, _terms(second).every
    numbers = any(term[:1].isdigit() for term in a ^ b)
    swapped = len(a - b) == len(b - a) == 1
    return numbers or swapped or contradicts(first, second)


def _cosine(first: str, second: str, embed: Embed | None) -> float | None:
    """None where the model cannot be trusted: it knows only English."""
    foreign = sum(ord(c) > 0x24F and c.isalpha() for c in first + second) > 3
    return None if embed is None or foreign else float(embed(first) @ embed(second))


def takes_back(sentence: str, rule: str) -> float:
    """From 0 to 1: how clearly a sentence that was typed later retires or replaces a rule."""
    remark = stated(sentence) or Remark("suggestion", sentence, 0)
    said, ruled = _terms(remark.text).every, _terms(rule).every
    if remark.kind == "retraction":
        named = len(said & ruled) / max(len(ruled), 1)
        doubtful = marks.is_passing(remark.text) or remark.score < 0.5
        return min(named * 1.5, DOUBTFUL if doubtful or _misses(remark.text, rule) else 1)
    if remark.kind == "suggestion":  # Such as "stop running mypy before committing".
        return DOUBTFUL if ruled <= said and contradicts(remark.text, rule) else 0
    if remark.kind != "rule" or not said & ruled:
        return 0
    if contradicts(remark.text, rule):
        return 1 if _swaps(remark.text, rule) else len(said & ruled) / len(said | ruled)
    # A complaint about the old rule, and then a new order with the same verb.
    complaint, _, order = marks.around_mark(remark.text) or ("", "", "")
    if not _CLAUSE_END.search(complaint):
        return 0
    about = len(_terms(complaint).every & ruled) >= 2 and not _terms(order).every & ruled
    return (1 if _verb(order) == _verb(rule) else 0.5) if about else 0


def _misses(retraction: str, rule: str) -> bool:
    """Whether it shares words with the rule, but is about another thing or makes an exception."""
    ruled = _terms(rule)

    def foreign(text: str) -> bool:
        # The words that only release are known in English alone.
        return any(term.isascii() for term in _terms(text).every - ruled.every - _RELEASING)

    clauses = [c for c in _CLAUSE_END.split(retraction) if _terms(c).every & ruled.every]
    places = [f" {clause.lower()}".partition(word)[2] for clause in clauses for word in _PLACES]
    if any(map(foreign, places)) and not marks.holds_everywhere(retraction):
        return True
    said = _terms(retraction)
    if ruled.every <= said.every:
        return False
    # "No need to push any more" does not lift "never push to main".
    agrees = said.every & ruled.every <= said.forbidden & ruled.forbidden
    return agrees or any(map(foreign, clauses))


def _swaps(order: str, rule: str) -> bool:
    """Whether it asks for one thing instead of exactly what the rule asks for."""
    said = _terms(order)
    whole = said.forbidden == _terms(rule).wanted
    instead = "instead of" in order.lower() or "rather than" in order.lower()
    return whole and instead and len(said.wanted) == 1


def _verb(order: str) -> str:
    marking = query_terms("always never ever now just only please future going forward")
    return next((term for term in query_terms(order) if term not in marking), "")
