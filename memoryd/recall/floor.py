"""The relevance floor: returning nothing when nothing stored is about the query."""

import re

import numpy as np
from numpy.typing import NDArray

from memoryd.recall.query import without_dates
from memoryd.recall.signals import Evidence
from memoryd.store.search import Floats
from memoryd.text.terms import STOP_WORDS, query_terms

# What people say to an agent to keep it going, in any project.
_ROUTINE_WORDS = """
add agree ahead all anything apply back better build carry change check clean code commit continue
cool correct done else error everything explain fail file fine finish first fix go good got great
hello help hey hi issue keep last let lgtm lint look make merge more much need next nice no nope not
now ok okay one out perfect plan please problem proceed push redo rest resume retry revert review
right run see show something sound start step still stop sure test thank thing think try undo up
update wait want work wrong yeah yep yes
"""
_ROUTINE = frozenset(query_terms(_ROUTINE_WORDS) + query_terms(" ".join(STOP_WORDS)))
# "Run the tests" is an order, but "how do I run the tests?" wants something remembered.
_ASKS_HOW = re.compile(r"\bhow (?:to|(?:do|did|can|should) (?:I|we|you))\b", re.IGNORECASE)
_ANY_EVENT = _ROUTINE | frozenset(query_terms("happen discuss talk decide say said"))
# Among fewer candidates than this, a chance resemblance is less likely.
_MANY = 200
# How far a cosine must be above the third best to stand out, and its least share of the floor.
_CLEAR_LEAD = 0.2
_NEARLY = 0.9


def relevance(evidence: Evidence) -> Floats:
    """From 0 to 1: the mean of a passage's cosine and its share of the query's terms, by IDF.

    Unlike a score, it does not depend on the other candidates.
    """
    pool = evidence.pool
    if not evidence.query.terms:
        return np.nan_to_num(pool.similarity)
    share = pool.matches @ pool.idf / max(float(pool.idf.sum()), 1e-9)
    both = np.maximum((pool.similarity + share) / 2, pool.similarity * 0.75)
    return np.where(evidence.unembedded, share * 0.75, both)


def is_clearly_relevant(evidence: Evidence, floor: float) -> NDArray[np.bool_]:
    """Mark the candidates that reach the floor, or are much more similar than the rest."""
    similarity = np.nan_to_num(evidence.pool.similarity)
    background = float(np.sort(similarity)[-3]) if len(similarity) >= 3 else 0
    stands_out = similarity >= max(floor * _NEARLY, background + _CLEAR_LEAD)
    return (relevance(evidence) >= floor) | stands_out


def is_off_topic(evidence: Evidence, floor: float) -> bool:
    """Whether even the best candidate is below the floor."""
    if evidence.unembedded.all():
        floor /= 2  # Keywords alone undervalue a paraphrase.
    chance = 0.45 + 0.55 * min(len(evidence.pool) / _MANY, 1)
    below = floor > 0 and float(relevance(evidence).max()) < floor * chance
    return below and not _asks_about_a_stored_time(evidence)


def _asks_about_a_stored_time(evidence: Evidence) -> bool:
    """Whether the query asks only about a period ("what did we do yesterday?") that has matches."""
    period, at = evidence.query.period, evidence.pool.at
    if not period or not ((period.since <= at) & (at < period.until)).any():
        return False
    return _has_only(_ANY_EVENT, without_dates(evidence.query.text))


def is_routine(query: str) -> bool:
    """Whether the query names no subject, like "continue" or "run the tests"."""
    return _has_only(_ROUTINE, query) and not _ASKS_HOW.search(query)


def _has_only(terms: frozenset[str], query: str) -> bool:
    return all(term in terms or term.startswith("_") for term in query_terms(query))
