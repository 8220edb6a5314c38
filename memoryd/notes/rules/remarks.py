"""Noticing what a prompt says that should outlast it."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from memoryd.distill.classifier import Floats, classifier
from memoryd.notes.rules import marks
from memoryd.notes.rules.setting import cues_of
from memoryd.reading.sentences import word_count
from memoryd.text.terms import query_terms

RemarkKind = Literal["rule", "suggestion", "fact", "retraction"]
# Gives a sentence's vector by the model that the weights were fitted on.
Embed = Callable[[str], Floats]

# How likely a sentence must be to last, to be suggested.
NOTICED = 0.2
MOST_SUGGESTIONS = 2
MOST_SENTENCES = 40
_FOR_A_PROMPT = 0.135
# With this many suggestions in hand, the bar is halved.
_CREDIT = 7
_LIKELY = 0.5
_PLAIN = 0.8
_WORTH_ASKING = 0.33
# A sentence that its wording gives so little chance is not worth embedding.
_HOPELESS = 0.02
_LONGEST_FACT = 240


class Remark(NamedTuple):
    kind: RemarkKind
    text: str
    score: float


class Allowance:
    """Holds suggestions to about one for every seven prompts, however a person writes.

    Each costs somebody's attention. So the bar rises while many are made, and sinks while few are.
    """

    def __init__(self) -> None:
        self._credit = 0.0

    @property
    def bar(self) -> float:
        return float(NOTICED * 2 ** (-self._credit / _CREDIT))

    def count(self, prompt: Sequence[Remark]) -> None:
        made = sum(remark.kind in ("rule", "suggestion") for remark in prompt)
        self._credit = min(max(self._credit + _FOR_A_PROMPT - made, -2 * _CREDIT), _CREDIT)


def read_remarks(
    sentences: Sequence[str], reply: str, embed: Embed | None, bar: float = NOTICED
) -> list[Remark]:
    """The lasting sentences of one prompt. Of those that only may last, just the likeliest."""
    remarks = []
    for sentence in sentences[:MOST_SENTENCES]:
        if remark := stated(sentence):
            remarks.append(remark)
        else:
            setting = cues_of(sentence, len(sentences), reply)
            score, text = max((lasting(part, setting, embed), part) for part in parts_of(sentence))
            if score >= min(bar, _LIKELY):
                remarks.append(Remark("suggestion", text, round(score, 2)))
    doubtful = sorted((r for r in remarks if r.kind == "suggestion"), key=lambda r: -r.score)
    return [remark for remark in remarks if remark not in doubtful[MOST_SUGGESTIONS:]]


def lasting(sentence: str, setting: Sequence[str], embed: Embed | None) -> float:
    """How likely the sentence is to be meant for more than the task in hand."""
    score = classifier("lasting").judge(sentence, setting)["lasting"]
    if embed and score >= _HOPELESS:
        vector = embed(sentence)
        score = classifier("lasting_by_meaning").judge(sentence, setting, vector)["lasting"]
    # Few real prompts last, which makes those two doubt even a plainly worded liking.
    odds = classifier("prompt_kinds").judge(sentence)
    return max(score, _WORTH_ASKING) if odds["rule"] + odds["preference"] > _PLAIN else score


def is_explicit(sentence: str) -> bool:
    """Whether the sentence says in so many words that it is a standing order."""
    if marks.is_passing(sentence):
        return False
    if marks.opens_with_mark(sentence):
        return True
    if not marks.has_mark(sentence) or marks.reports(sentence) or word_count(sentence) < 4:
        return False
    odds = classifier("prompt_kinds").judge(sentence)
    least = _LIKELY / 2 if marks.lead_in(sentence) is not None else _LIKELY
    return odds["rule"] + odds["preference"] >= least and odds["revoke"] < _LIKELY


def stated(sentence: str) -> Remark | None:
    """The rule, retraction or fact that a sentence plainly is, if it is one."""
    if is_explicit(sentence):
        return Remark("rule", sentence, 1)
    odds = classifier("prompt_kinds").judge(marks.without_everywhere(sentence))
    if odds["revoke"] >= 0.35:
        return Remark("retraction", sentence, odds["revoke"])
    whole = len(query_terms(sentence)) >= 3 and len(sentence) <= _LONGEST_FACT
    if not whole or sentence.endswith(("?", "？", ":")):
        return None
    if odds["fact"] >= _LIKELY and marks.asks_to_remember(sentence):
        return Remark("fact", sentence, odds["fact"])
    return None


def parts_of(sentence: str) -> list[str]:
    """Chinese runs several orders into one sentence, so each of its clauses is tried too."""
    clauses = [clause.strip() for clause in re.split("[，、]", sentence)]
    return [sentence, *(c for c in clauses if c != sentence and word_count(c) > 3)]
