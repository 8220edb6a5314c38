"""Noticing what a prompt says that should outlast it."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from memoryd.distill.classifier import Floats, classifier
from memoryd.notes.rules import marks
from memoryd.notes.rules.cues import mark_cues, setting_cues
from memoryd.reading.sentences import word_count
from memoryd.text.terms import query_terms

RemarkKind = Literal["rule", "suggestion", "fact", "retraction"]
# Gives a sentence's vector by the model that the weights were fitted on.
Embed = Callable[[str], Floats]

# How likely a sentence must be to last, to be suggested.
NOTICED = 0.3
MOST_SUGGESTIONS = 2
MOST_SENTENCES = 40
# How sure the classifier must be of a standing order. The more else a prompt says, the likelier
# it specifies a task. A few words that open with "never" are seldom anything but a rule.
_SURE_OF_A_BARE_ORDER, _SURE_IN_A_SHORT_PROMPT, _SURE_IN_A_LONG_PROMPT = 0.55, 0.75, 0.95
_BARE_WORDS = 10
_SHORT_PROMPT = 3
# How likely a sentence must be to present other people's words, for no rule to be taken from its
# prompt, and for the sentences after it not to be read at all.
_MAY_FRAME, _FRAMES = 0.4, 0.8
_LIKELY = 0.5
_PLAIN = 0.8
_WORTH_ASKING = 0.33
# A sentence that its wording gives so little chance is not worth embedding.
_HOPELESS = 0.02
_LONGEST_KEPT = 240


class Remark(NamedTuple):
    kind: RemarkKind
    text: str
    score: float


def read_remarks(sentences: Sequence[str], embed: Embed | None) -> list[Remark]:
    """The lasting sentences of one prompt. Of those that only may last, just the likeliest."""
    remarks = []
    own, least = _own_words(sentences[:MOST_SENTENCES])
    for sentence in own:
        if remark := stated(sentence, least):
            remarks.append(remark)
        else:
            setting = setting_cues(sentence, len(sentences))
            score, text = max((lasting(part, setting, embed), part) for part in parts_of(sentence))
            if score >= NOTICED:
                remarks.append(Remark("suggestion", text, round(score, 2)))
    doubtful = sorted((r for r in remarks if r.kind == "suggestion"), key=lambda r: -r.score)
    return [remark for remark in remarks if remark not in doubtful[MOST_SUGGESTIONS:]]


def _own_words(sentences: Sequence[str]) -> tuple[Sequence[str], float]:
    """The sentences up to a quotation, and how sure a rule among them must be."""
    framing = [classifier("frames").judge(sentence)["frame"] for sentence in sentences]
    for n, sentence in enumerate(sentences):
        if framing[n] >= _FRAMES and not sentence.endswith(("?", "？")):
            sentences, framing = sentences[: n + 1], framing[:n]
            break
    if len(sentences) > 1 and max(framing) >= _MAY_FRAME:
        return sentences, math.inf
    if len(sentences) == 1 and _is_bare(sentences[0]):
        return sentences, _SURE_OF_A_BARE_ORDER
    short = len(sentences) <= _SHORT_PROMPT
    return sentences, _SURE_IN_A_SHORT_PROMPT if short else _SURE_IN_A_LONG_PROMPT


def _is_bare(sentence: str) -> bool:
    parts = marks.around_mark(sentence)
    return bool(parts and not parts[0] and word_count(sentence) <= _BARE_WORDS)


def lasting(sentence: str, setting: Sequence[str], embed: Embed | None) -> float:
    """How likely the sentence is to be meant for more than the task in hand."""
    score = classifier("lasting").judge(sentence, setting)["lasting"]
    if embed and score >= _HOPELESS:
        vector = embed(sentence)
        score = classifier("lasting_by_meaning").judge(sentence, setting, vector)["lasting"]
    # Few real prompts last, which makes those two doubt even a plainly worded liking or order.
    odds = classifier("prompt_kinds").judge(sentence)
    plain = odds["rule"] + odds["preference"] > _PLAIN or standing(sentence) >= _LIKELY
    return max(score, _WORTH_ASKING) if plain else score


def standing(sentence: str) -> float:
    """How likely it is an order to the agent that says in so many words that it lasts.

    It goes by wording alone, so that no rule depends on whether an embedding model had loaded.
    """
    order = marks.without_everywhere(sentence)
    if not (cues := mark_cues(order)) or marks.is_passing(sentence) or len(order) > _LONGEST_KEPT:
        return 0
    return classifier("orders").judge(order, cues)["standing"]


def stated(sentence: str, least: float = _LIKELY) -> Remark | None:
    """The rule, retraction or fact that a sentence plainly is, if it is one."""
    odds = classifier("prompt_kinds").judge(marks.without_everywhere(sentence))
    if odds["revoke"] >= 0.35:
        return Remark("retraction", sentence, odds["revoke"])
    if standing(sentence) >= least:
        return Remark("rule", sentence, 1)
    whole = len(query_terms(sentence)) >= 3 and len(sentence) <= _LONGEST_KEPT
    if not whole or sentence.endswith(("?", "？", ":")):
        return None
    if odds["fact"] >= _LIKELY and marks.asks_to_remember(sentence):
        return Remark("fact", sentence, odds["fact"])
    return None


def parts_of(sentence: str) -> list[str]:
    """Chinese runs several orders into one sentence, so each of its clauses is tried too."""
    clauses = [clause.strip() for clause in sentence.replace("、", "，").split("，")]
    return [sentence, *(c for c in clauses if c != sentence and word_count(c) > 3)]
