"""Finding the sentence of an earlier turn that bears on a prompt, if it is worth passing on."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.distill.handoff.messages import finish, read_statements
from memoryd.distill.learning.remarks import lasting
from memoryd.distill.learning.sentences import typed_sentences
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import word_count
from memoryd.schemas.records import Turn
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import query_terms

_LONGEST = 320
_LEAST_NEWS = 3
# Of a question's terms, and of an order's, the share that a sentence must have.
_ANSWERS, _BEARS_ON = 0.5, 0.34
_ASKS = re.compile(
    r"\b(?:why|what|how|when|where|which|who|did|was|were|remember)\b|为什么|什么|怎么"
)
_PLEASANTRIES = frozenset(query_terms("please hey claude let want need like make sure also now ok"))


class Quote(NamedTuple):
    text: str
    share: float
    """Of the prompt's terms."""


def asks(prompt: str) -> bool:
    """Whether the prompt wants to know something, unlike "can you add a test?"."""
    return bool(
        _ASKS.match(prompt.lower().lstrip()) or ("?" in prompt and _ASKS.search(prompt.lower()))
    )


def best_quote(turn: Turn, prompt: str) -> Quote | None:
    wanted, question = set(query_terms(prompt)) - _PLEASANTRIES, asks(prompt)
    names = set(find_identifiers(prompt))
    quotes = []
    for text in (_typed if turn.role == "user" else _reported)(turn, question):
        terms = set(query_terms(text))
        shared = len(terms & wanted)
        share = shared / max(min(len(wanted), 10), 1)
        named = any(name in text for name in names)
        about = share >= (_ANSWERS if question else _BEARS_ON) or (named and shared >= 3)
        enough = shared >= min(2 if question else 3, len(wanted))
        if about and enough and len(terms - wanted) >= _LEAST_NEWS and len(text) <= _LONGEST:
            quotes.append(Quote(text, share + 0.2 * bool(cues.REASON.search(text.lower()))))
    return max(quotes, key=lambda quote: quote.share, default=None)


def _typed(turn: Turn, question: bool) -> Iterator[str]:
    """A person's statements. Their old orders are of use only to a question about them."""
    sentences = typed_sentences(turn)
    for n, sentence in enumerate(sentences):
        odds = classifier("prompt_kinds").judge(sentence)
        if sentence.endswith(("?", ":")) or odds["complaint"] > 0.5:
            continue
        if question or odds["decision"] > 0.5 or lasting(sentence, ["prompt"], None) > 0.5:
            short = [after for after in sentences[n + 1 : n + 2] if word_count(after) < 12]
            yield f'The user said: "{" ".join([sentence, *short])}"'


def _reported(turn: Turn, question: bool) -> Iterator[str]:
    """What the agent said of results, traps and choices, but not of the step in hand."""
    for statement in read_statements(turn.text):
        text, tells = statement.text, statement.tells
        leans = (
            cues.DEPENDENT.match(text) or cues.ANNOUNCEMENT.match(text) or text.endswith((":", "?"))
        )
        if leans or word_count(text) < 6 or cues.HEDGE.search(text.lower()):
            continue
        worth = tells["outcome"] + tells["trap"] + tells["decision"]
        if worth > (0.4 if question else 0.7) or (question and cues.REASON.search(text.lower())):
            yield finish(text)
