"""Turning a ranking into an answer: what settles the question first, and each statement once.

Only the best few are reordered, so that what search found stays among the hits.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from memoryd.reading.reasons import explains
from memoryd.recall.leads import Lead, LeadFinder
from memoryd.recall.query import Query
from memoryd.recall.questions import Question, share_of, subject_of
from memoryd.schemas.records import Category, Memory, Passage, Ref
from memoryd.schemas.requests import Recall
from memoryd.text.terms import index_terms

BEST_FEW = 10
# What settles a question has this much of its subject, and this much of what any hit has.
_LEAST_SHARE = 0.5
_OF_THE_FULLEST = 0.75
# So few terms of a subject are all needed, where a longer question may be worded otherwise.
_SHORT_SUBJECT = 2
# A line of a work log repeats a passage that has this share of its pairs of words.
_REPEATED = 0.7
_MOST_COMMITS = 3
_HASHES_READ = 200
_HEX = re.compile(r"(?<![\w#.-])[0-9a-f]{4,64}(?![\w-])")
_USUAL_HASH = 7
_TOOLS = (Category.CALL, Category.RESULT, Category.FAILURE)


@dataclass
class Answer:
    ranked: list[Passage]
    leads: list[Lead] = field(default_factory=list)
    abandoned: dict[Ref, Ref] = field(default_factory=dict)
    """The turns of attempts that failed, each with what ended the failure."""
    retracted: dict[Passage, Lead] = field(default_factory=dict)
    """The explanations that the agent took back, each with the passage that did."""
    remark: str | None = None


async def answer(
    finder: LeadFinder, query: Query, question: Question, ranked: list[Passage], request: Recall
) -> Answer:
    found = Answer(list(ranked) if request.copies else said_once(ranked, query.terms))
    if question.subject and question.seeks in ("fix", "cause"):
        fix, tried = await finder.fixed(question.subject, ranked)
        own = (p.ref for p in ranked if p.category in (Category.ASSISTANT, Category.CALL))
        found.abandoned = {ref: fix[0].passage.ref for ref in own if fix and ref in tried}
        if fix and question.seeks == "fix":
            found.leads = fix
            found.ranked.sort(key=lambda passage: passage.ref in tried)
        elif fix and explains(fix[0].passage.text):
            found.leads = [Lead(fix[0].passage)]
    found.leads = found.leads or await _commits(finder, query.text, ranked)
    memories = await finder.tables.memories.get(
        [p.ref.id for p in ranked if p.ref.kind == "memory"]
    )
    notes = {Ref("memory", memory.id): memory for memory in memories}
    if question.topic and not found.leads:
        found.leads, found.remark = await finder.wanted(question, query.period, request.limit)
        if question.is_bare and (found.leads or found.remark):
            found.ranked = [p for p in found.ranked if _adds_to(question, query, p, notes)]
    if question.seeks and question.subject and not found.leads:
        _settle(found, question, notes)
    found.ranked = _with_leads(found.leads, found.ranked)
    if question.seeks in ("cause", "reason"):
        found.retracted = await finder.retracted(question.subject, found.ranked[:BEST_FEW])
    return found


def said_once(ranked: Sequence[Passage], terms: Sequence[str] = ()) -> list[Passage]:
    """Give only the lines of a work log that no other hit has, and its nearby passages as one.

    A passage that a log quotes takes its place. What is left goes last if it has none of the terms.
    """
    if not any(passage.ref.kind == "distillation" for passage in ranked):
        return list(ranked)
    pairs = {p.id: _pairs(p.text) for p in ranked if p.ref.kind != "distillation"}
    kept: dict[object, Passage] = {}
    rest: dict[object, Passage] = {}
    for rank, passage in enumerate(ranked):
        if passage.ref.kind != "distillation":
            kept.setdefault(passage.id, passage)
            continue
        near, lines = [p for p in ranked[: rank + BEST_FEW] if p.id in pairs], []
        for line in passage.text.splitlines():
            said = _pairs(line.partition(": ")[2] or line)
            quoted = (p for p in near if len(said & pairs[p.id]) >= _REPEATED * len(said))
            if said and (source := next(quoted, None)):
                kept.setdefault(source.id, source)
            elif len(line.split()) > 1:  # A word that a passage's end cut off says nothing.
                lines.append(line)
        text = "\n".join(lines)
        matches = text == passage.text or not {*terms}.isdisjoint(index_terms(text))
        logs, key = (kept, (passage.ref, rank // BEST_FEW)) if matches else (rest, passage.ref)
        if log := logs.get(key):
            logs[key] = replace(log, text=f"{log.text}\n{text}".rstrip())
        elif text:
            logs[key] = replace(passage, text=text)
    shown = {passage.ref for passage in kept.values()}
    return [*kept.values(), *(passage for passage in rest.values() if passage.ref not in shown)]


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(filter(None, (word.strip("*`.,:;!?-\"'") for word in text.split()))))


async def _commits(finder: LeadFinder, query: str, ranked: list[Passage]) -> list[Lead]:
    """The passages that have a longer or a shorter form of a hash in the query."""
    words = query.lower().split()
    for given in _HEX.findall(" ".join(words))[:_MOST_COMMITS]:
        # "2048" and "face" are mostly what they seem.
        is_plain = given.isalpha() or (given.isdigit() and len(given) < _USUAL_HASH)
        known = any(given in _HEX.findall(p.text.lower()) for p in ranked[:BEST_FEW])
        if is_plain and (known or not (len(words) == 1 or "commit" in words)):
            continue
        # A term may have lost its last letters to the stemmer.
        start, scope = given[: _USUAL_HASH - 2], finder.scope
        passages = await finder.tables.passages.with_prefix(start, scope.projects, _HASHES_READ)
        if scope.sessions is not None:
            names = {session.name for session in await finder.tables.sessions.get(scope.sessions)}
            passages = [passage for passage in passages if passage.session in names]
        found = [p for p in passages if finder.admits(p) and _has_hash(p.text, given)]
        ranks = {passage.id: rank for rank, passage in enumerate(ranked)}
        found.sort(key=lambda p: (p.ref.kind == "distillation", ranks.get(p.id, len(ranks)), p.id))
        if found:
            return [Lead(passage) for passage in said_once(found[:_MOST_COMMITS])]
    return []


def _has_hash(text: str, given: str) -> bool:
    hashes = (each for each in _HEX.findall(text.lower()) if len(each) >= _USUAL_HASH)
    return any(each.startswith(given) or given.startswith(each) for each in hashes)


def _adds_to(
    question: Question, query: Query, passage: Passage, notes: Mapping[Ref, Memory]
) -> bool:
    """Whether it did not match a question with no subject by chance, as `[open]` does."""
    if question.topic not in ("recap", "open"):
        return passage.category is not Category.RESULT
    note, period = notes.get(passage.ref), query.period
    return bool(note and not note.kind and (not period or period.since <= note.at < period.until))


def _settle(found: Answer, question: Question, notes: Mapping[Ref, Memory]) -> None:
    """Lead with the hit that settles the question, and put those that only ask it last."""
    subject, few = question.subject, found.ranked[:BEST_FEW]
    asking = {p.id for p in few if _only_asks(p, subject)}
    few.sort(key=lambda passage: passage.id in asking)
    found.ranked[:BEST_FEW] = few
    if question.seeks not in ("cause", "reason") and not notes:
        return  # Only a note can settle it.
    shares = {p.id: share_of(subject, p.text) for p in few}
    said = [p for p in few if not (p.category in _TOOLS or p.doubted or p.id in asking)]
    least = max(_LEAST_SHARE, _OF_THE_FULLEST * max((shares[p.id] for p in said), default=0))
    gone = {ref for ref, note in notes.items() if note.state == "superseded"}
    about = [p for p in said if shares[p.id] >= least and p.ref not in {*gone, *found.abandoned}]
    written = [p for p in about if p.ref in notes and notes[p.ref].writer != "memoryd"]
    best = [passage for passage in written if notes[passage.ref].kind != "open"]
    reasons = [p for p in about if explains(p.text) or p.category is Category.DECISION]
    noted = [passage for passage in reasons if passage in best]
    if question.seeks == "cause":  # A session's last theory is the one that stood.
        theories = [p for p in reasons if p.category is Category.ASSISTANT]
        theories = [p for p in theories if p.session == theories[0].session]
        best = noted or sorted(theories, key=lambda passage: -passage.ref.id)
    elif question.seeks == "reason":
        # The agent may well have given its reason in other words.
        stands = few and few[0].category is Category.ASSISTANT and shares[few[0].id] >= least
        if few and not (reasons or best) and len(subject) <= _SHORT_SUBJECT:
            found.remark = "No hit seems to say why, so the reason may not be on record."
            few.sort(key=lambda passage: not shares[passage.id])
            found.ranked[:BEST_FEW] = few
        best = noted or ([] if stands else reasons)
    if best and best[0] is not few[0]:
        found.leads = [Lead(best[0])]


def _only_asks(passage: Passage, subject: frozenset[str]) -> bool:
    """Whether it is the same question, asked before."""
    asks = passage.category is Category.USER and passage.text.rstrip().endswith(("?", "？"))
    return asks and len(subject_of(passage.text) - subject) <= _SHORT_SUBJECT


def _with_leads(leads: Sequence[Lead], ranked: list[Passage]) -> list[Passage]:
    """Put the leads first. A memory that was the best hit stays second: it may correct them."""
    first = [lead.passage for lead in leads]
    taken = {passage.id for passage in first}
    rest = [passage for passage in ranked if passage.id not in taken]
    stays = int(bool(rest) and rest[0] is ranked[0] and rest[0].ref.kind == "memory")
    return [*first[:1], *rest[:stays], *first[1:], *rest[stays:]]
