"""Finding the words of earlier sessions that bear on a prompt, if they are worth passing on.

A question about the past is given the likeliest answers. Any other prompt is given only what
is both close to it and of lasting use, since nobody asked.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from memoryd.distill.classifier import classifier
from memoryd.distill.handoff.messages import Statement, finish, read_statements
from memoryd.distill.worklog import cues
from memoryd.distill.worklog.statements import word_count
from memoryd.notes.rules.remarks import lasting
from memoryd.reading.typed import own_sentences, typed_sentences
from memoryd.schemas.records import Handoff, Turn
from memoryd.text.failures import error_lines
from memoryd.text.terms import index_terms, query_terms

LONGEST = 420
MOST_EMBEDDED = 8
# A score is the mean of the message's relevance, the quote's share of terms and its cosine.
_LEAST_ASKED, _LEAST_UNASKED, _LEAST_FURTHER = 0.5, 0.55, 0.65
_FULL_TERMS = 12
_LEAST_NEWS = 3
_LEAST_WORDS = 6
# A quote that scores this much less than the best is about something else.
_MARGIN = 0.05
_CAUSE_BONUS = 0.06
_GUESS_PENALTY = 0.08
# How near to the prompt a quote must be, by the default model, unless the past was asked about.
_LEAST_COSINE = 0.5
_USER_SAID = "The user said: "

_ASKING = r"(?:why|what|how(?! about)|when|where|which|who)\b"
# "When" and "which" also join clauses, so they ask only where a question can begin.
_QUESTION = re.compile(
    rf"^(?:(?:so|and|but|ok|hey),? )?{_ASKING}|(?:[,:–—-]|\b(?:know|me|explain)) {_ASKING}.*\?$"
    r"|^(?:do|does|is|are) (?!you\b).*\?$|\bwhy\b.*\?$|为什么|什么|怎么"
)
_PAST = re.compile(r"\b(?:did|didn't|was|were|had|have we|why|(?:what|who) \w+ed)\b|为什么|之前")
# "Did you" asks about the work in hand, which an older answer would only confuse.
_RECALLING = re.compile(
    r"^(?:did|didn't|was|were|have we|had we)\b(?! you\b).*\?$"
    r"|\b(?:you remember|remind me|you recall)\b"
)
_INTENDS = re.compile(r"(?:now )?need to ", re.IGNORECASE)
_WANTS_THEIR_WORDS = re.compile(r"\b(?:did|was|were|had) (?:i|my|the user)\b|\bthe user['’]s\b")
# A guess made while debugging is usually overtaken by what is found next.
_GUESS = re.compile(r"\b(?:seems?|suspect|suggests|might|maybe|probably)\b")
_WANTS_AN_ERROR = re.compile(r"^(?:what|which) (?:\w+ )?\w*(?:error|exception)\b")
_WANTS_CAUSE = re.compile(r"\b(?:why|cause|reason|wrong)\b|为什么")


class Intent(Enum):
    """What a prompt wants: to know what happened, to know how things are, or to have work done."""

    PAST = auto()
    ANSWER = auto()
    WORK = auto()


class Quote(NamedTuple):
    text: str
    turn_id: int
    at: float
    context: float
    """How relevant to the prompt the whole message is, from 0 to 1."""


@dataclass(frozen=True)
class Topic:
    """What a prompt is about."""

    prompt: str
    weights: Mapping[str, float]
    """Of its terms. The rarer in the project, the heavier."""
    nearness: Callable[[str], float] | None
    """A text's cosine to it, if there is a model."""

    def share(self, text: str) -> float:
        """How much of the prompt the text covers. No one sentence can cover a long prompt."""
        held = sum(self.weights.get(term, 0) for term in index_terms(text))
        whole = sum(self.weights.values()) * min(_FULL_TERMS / max(len(self.weights), 1), 1)
        return min(held / max(whole, 1e-9), 1)


def intent_of(prompt: str) -> Intent:
    """Judge by the person's own sentences. "Can you add a test?" is an order."""
    said = [sentence.lower().replace("’", "'") for sentence in own_sentences(prompt)]
    questions = [sentence for sentence in said if _QUESTION.search(sentence)]
    if any(map(_PAST.search, questions)) or any(map(_RECALLING.search, said)):
        return Intent.PAST
    return Intent.ANSWER if questions else Intent.WORK


def wants_their_words(prompt: str) -> bool:
    """Whether it asks what the person said or wanted, and not what was done."""
    return intent_of(prompt) is Intent.PAST and bool(_WANTS_THEIR_WORDS.search(prompt.lower()))


def best_quotes(
    topic: Topic, messages: Sequence[tuple[Turn, float]], handoffs: Sequence[Handoff]
) -> list[Quote]:
    """At most one from each turn, best first. Each message comes with its relevance."""
    intent = intent_of(topic.prompt)
    wants_cause = intent is not Intent.WORK and bool(_WANTS_CAUSE.search(topic.prompt.lower()))
    quotes = [
        Quote(text, turn.id, turn.at, context)
        for turn, context in messages
        for text in (_typed if turn.role == "user" else _reported)(turn, intent)
    ]
    if intent is not Intent.WORK:
        quotes += _noted(topic, handoffs, {turn.id: context for turn, context in messages})

    if wants_their_words(topic.prompt):
        quotes = [quote for quote in quotes if quote.text.startswith(_USER_SAID)]
    elif _WANTS_AN_ERROR.search(topic.prompt.lower()):  # A report of success is no answer to that.
        quotes = [quote for quote in quotes if error_lines(quote.text)]

    def by_wording(quote: Quote) -> float:
        lowered = quote.text.lower()
        explains = wants_cause and (cues.REASON.search(lowered) or cues.DIAGNOSIS.search(lowered))
        bonus = _CAUSE_BONUS * bool(explains) - _GUESS_PENALTY * bool(_GUESS.search(lowered))
        return (topic.share(quote.text) + quote.context) / 3 + bonus

    news = [q for q in quotes if topic.share(q.text) and _adds_to(topic.prompt, q.text, intent)]
    # Embedding is slow, so the wording chooses what is worth it.
    likeliest = _one_a_turn(sorted(news, key=by_wording, reverse=True))[:MOST_EMBEDDED]
    near = {quote: (topic.nearness or topic.share)(quote.text) for quote in likeliest}
    scores = {
        quote: by_wording(quote) + cosine / 3
        for quote, cosine in near.items()
        if intent is Intent.PAST or cosine >= _LEAST_COSINE
    }
    ranked = sorted(scores, key=lambda quote: (-scores[quote], -quote.at))
    if not ranked or scores[ranked[0]] < (
        _LEAST_ASKED if intent is Intent.PAST else _LEAST_UNASKED
    ):
        return []
    least = max(_LEAST_FURTHER, scores[ranked[0]] - _MARGIN)
    return [ranked[0], *(quote for quote in ranked[1:] if scores[quote] >= least)]


def is_news(text: str, known: Iterable[str]) -> bool:
    """Whether the text says something that no one of the known texts does."""
    terms = set(query_terms(text.removeprefix(_USER_SAID)))
    least = max(_LEAST_NEWS, len(terms) / 4)
    return all(len(terms.difference(index_terms(other))) >= least for other in known)


def _adds_to(prompt: str, text: str, intent: Intent) -> bool:
    """A direct answer repeats the question, and may add no more than one value."""
    new = set(query_terms(text.removeprefix(_USER_SAID))).difference(index_terms(prompt))
    return is_news(text, [prompt]) or (intent is Intent.ANSWER and bool(new))


def _one_a_turn(quotes: Iterable[Quote]) -> list[Quote]:
    first: dict[int, Quote] = {}
    for quote in quotes:
        first.setdefault(quote.turn_id, quote)
    return list(first.values())


def _noted(
    topic: Topic, handoffs: Sequence[Handoff], contexts: Mapping[int, float]
) -> Iterator[Quote]:
    """A handoff also has what no message says: commits, and whatever a chat model wrote."""
    for note in (note for handoff in handoffs for note in handoff.notes):
        if note.kind in ("outcome", "detail", "commit") and len(note.text) <= LONGEST:
            text = f"Committed {note.text}" if note.kind == "commit" else note.text
            yield Quote(
                text, note.turns[-1], note.at, contexts.get(note.turns[-1], topic.share(text))
            )


def _typed(turn: Turn, intent: Intent) -> Iterator[str]:
    """A person's words. Unless they last, they are of use only to a question."""
    sentences = typed_sentences(turn)
    for n, sentence in enumerate(sentences):
        if intent is Intent.PAST:
            if intent_of(sentence) is not Intent.WORK:  # The same question, asked before.
                continue
            said = _fitting(sentences[n : n + 3], LONGEST)
        else:
            odds = classifier("prompt_kinds").judge(sentence)
            lasts = odds["decision"] > 0.5 or lasting(sentence, ["prompt"], None) > 0.5
            answers = intent is Intent.ANSWER
            if sentence.endswith(("?", ":")) or odds["complaint"] > 0.5 or not (lasts or answers):
                continue
            said = _fitting(
                [sentence, *(s for s in sentences[n + 1 : n + 2] if word_count(s) < 12)], LONGEST
            )
        if said:
            yield f'{_USER_SAID}"{said}"'


def _reported(turn: Turn, intent: Intent) -> Iterator[str]:
    """What the agent said, each statement with those after it that complete it."""
    statements = [s for s in read_statements(turn.text) if not _is_patter(s)]
    for n, statement in enumerate(statements):
        opening = statement.lead if statement.role == "item" else statement.text
        leans = cues.DEPENDENT.match(opening) and n > 0
        if leans or statement.role == "heading" or not _is_worth(statement, intent):
            continue
        parts = [_as_part(statement)]
        if statement.role == "item" and statement.lead:
            parts.insert(0, _as_lead(statement.lead))
        for after in statements[n + 1 : n + 8]:
            leads_in = parts[-1].endswith(":")
            goes_on = intent is not Intent.WORK or cues.DEPENDENT.match(after.text)
            if not (leads_in or goes_on) or after.role == "heading":
                break
            parts.append(_as_part(after))
        if word_count(text := _fitting(parts, LONGEST)) >= _LEAST_WORDS:
            yield text


def _is_patter(statement: Statement) -> bool:
    """Whether it is a courtesy, or only says what the agent is about to look at."""
    text = statement.text
    announced = cues.ANNOUNCEMENT.match(text)
    looks = announced and cues.LOOKING.match(text, announced.end())
    exclaims = statement.role == "text" and text.endswith("!") and word_count(text) < 4
    return bool(looks or exclaims or cues.COURTESY.match(text) or text.endswith("?"))


def _is_worth(statement: Statement, intent: Intent) -> bool:
    text, tells = statement.text, statement.tells
    intends = cues.ANNOUNCEMENT.match(text) or _INTENDS.match(text)
    if intent is Intent.PAST:  # What it was about to do is no answer, unless it says why.
        return not intends or bool(cues.REASON.search(text.lower()))
    if intends or cues.HEDGE.search(text.lower()):
        return False
    if intent is Intent.ANSWER:
        return tells["filler"] + tells["slip"] < 0.7 or bool(cues.REASON.search(text.lower()))
    # That something was once repaired is of no use until someone asks.
    repair = any(cues.FIX.search(said.lower()) for said in (text, statement.lead))
    return not repair and tells["outcome"] + tells["trap"] + tells["decision"] > 0.35


def _as_part(statement: Statement) -> str:
    """A lead-in keeps its colon only until `_fitting` finds that nothing follows it."""
    text = statement.text
    return _as_lead(text) if text.endswith((":", "：")) else finish(text)


def _as_lead(text: str) -> str:
    return f"{text.rstrip(':：!.')}:"


def _fitting(parts: Sequence[str], room: int) -> str:
    """As many whole parts as fit, without a last one that only leads into more."""
    kept: list[str] = []
    for part in parts:
        if (room := room - len(part) - 1) < 0:
            break
        kept.append(part)
    while len(kept) > 1 and kept[-1].endswith(":"):
        kept.pop()
    text = " ".join(kept)
    return finish(text) if text.endswith(":") else text
