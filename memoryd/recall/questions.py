"""What kind of thing a prompt is: an order to carry on, or a question. English only."""

import re

from memoryd.text.periods import without_dates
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
_FILLER = frozenset(query_terms(" ".join(STOP_WORDS)))
_ROUTINE = _FILLER | frozenset(query_terms(_ROUTINE_WORDS))
_ANY_EVENT = _ROUTINE | frozenset(query_terms("happen discuss talk decide say said"))

_AUXILIARY = r"(?:do|does|did|is|are|was|were|has|have|had)(?:n't)?"
# "Can you run the tests?" is an order for all its question mark, so modal verbs do not count.
_QUESTION = re.compile(
    rf"\b(?:why|how(?! about))\b|\b(?:what|which|when|where|who)(?:'s| {_AUXILIARY})\b"
    rf"|(?:^|[.,!?] )(?:what|which|when|where|who|{_AUXILIARY}(?! it\?| that\?))\b[^.!?]{{1,200}}\?"
)


def is_routine(prompt: str) -> bool:
    """Whether the prompt names no subject and asks nothing, like "continue" or "run the tests"."""
    if not _has_only(_ROUTINE, prompt):
        return False
    text = " ".join(prompt.lower().replace("’", "'").split())
    return _has_only(_FILLER, prompt) or not _QUESTION.search(text)


def names_only_a_time(query: str) -> bool:
    """Whether the query has no subject but its period, like "what did we do yesterday?"."""
    return not subject_of(query)


def subject_of(query: str) -> frozenset[str]:
    """Return the terms that say what a query is about: not its time, nor everyday words."""
    terms = frozenset(query_terms(without_dates(query))) - _ANY_EVENT
    return frozenset(term for term in terms if not term.startswith("_"))


def _has_only(terms: frozenset[str], query: str) -> bool:
    return all(term in terms or term.startswith("_") for term in query_terms(query))
