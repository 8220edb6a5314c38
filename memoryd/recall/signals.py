"""The ranking signals. A candidate's score is their weighted sum.

To add one, write its function, list it in `SIGNALS`, and give it a weight in `RecallSettings`.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd.recall.query import Query
from memoryd.schemas.records import DAY, Category, Passage
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Flags, Floats, Ints, Pool, length_factor
from memoryd.text.terms import STOP_WORDS, query_terms

_WORD = re.compile(r"\w+")
_OFFSETS = np.array([[-2], [-1], [1], [2]])
_NEIGHBOUR_SHARES = np.array([0.3, 0.55, 0.15, 0], np.float32)
# An episode is the stretch of a session around its best matches.
_EPISODE_PASSAGES = 12
_EPISODE_PEAKS = 30
# The mean of fewer passages than this shows their subject more than their speaker.
_ENOUGH_OF_A_SPEAKER = 12


class Evidence:
    """Measurements of how well each candidate matches the query, shared by the signals.

    A memory or distillation has no neighbouring passages, so it counts as its own neighbour.
    """

    def __init__(self, pool: Pool, query: Query) -> None:
        self.pool, self.query = pool, query
        self.in_turn: Flags = pool.categories < Category.SEGMENT
        self.unembedded: Flags = np.isnan(pool.similarity)
        similarity = pool.similarity
        if pool.vectors is not None and pool.vector is not None and self.named_speakers:
            similarity = self._without_voices(pool.vectors.astype(np.float32), pool.vector)
        # A passage without a vector is taken to be as close as a typical candidate.
        known = similarity[~self.unembedded]
        self._typical = float(known.mean()) if len(known) else 0.0
        self.similarity: Floats = np.where(self.unembedded, self._typical, similarity)
        # One number for each passage, such that only neighbours in a session are close.
        self._places = np.where(
            self.in_turn, (pool.sessions << 32) + pool.positions, -(pool.ids << 10)
        )

    @cached_property
    def named_speakers(self) -> list[str]:
        """The speakers whom the query names, in the order that it names them."""
        speakers = {self.pool.speaker_names[n] for n in set(self.pool.speakers.tolist())} - {""}
        words = _WORD.findall(self.query.text) if speakers else []
        # "Will" may be a name, but "will" is not.
        said = [word.casefold() for word in words if word not in STOP_WORDS]
        places = {
            name: [said.index(part) for part in _WORD.findall(name.casefold()) if part in said]
            for name in sorted(speakers)
        }
        return sorted(filter(places.get, places), key=lambda name: min(places[name]))

    def _without_voices(self, vectors: Floats, query: Floats) -> Floats:
        """Similarity, leaving out the axes along which the speakers differ.

        A name sways a vector more than a subject does, so that "Hi Ann!" is close to any question
        about Ann. The signal `speaker` judges who spoke.
        """
        names = np.array(self.pool.speaker_names)[self.pool.speakers]
        groups = [(names == name) & ~self.unembedded for name in np.unique(names) if name]
        if not (groups := [group for group in groups if group.sum() >= _ENOUGH_OF_A_SPEAKER]):
            return self.pool.similarity
        axes = np.linalg.qr((np.array(groups, np.float32) @ _unit(vectors)).T).Q
        return _unit(vectors - vectors @ axes @ axes.T) @ _unit(query - query @ axes @ axes.T)

    @cached_property
    def idf(self) -> Floats:
        """Each query term's IDF. A speaker's name gets 0, since it is mostly others who say it."""
        names = query_terms(" ".join(self.named_speakers))
        telling = np.array([term not in names for term in self.query.terms], np.bool_)
        return self.pool.idf * telling if telling.any() else self.pool.idf

    @cached_property
    def matched(self) -> Floats:
        return self.pool.matches @ self.idf

    @cached_property
    def bm25(self) -> Floats:
        return _of_best(self.matched * length_factor(self.pool.lengths, self.pool.mean_length))

    @cached_property
    def closeness(self) -> Floats:
        """Similarity beyond that of a typical candidate."""
        closeness: Floats = np.maximum(self.similarity - self._typical, 0)
        return closeness

    @cached_property
    def relevance(self) -> Floats:
        """From 0 to 1: the mean of a passage's cosine and its share of the query's terms, by IDF.

        Unlike a score, it does not depend on the other candidates.
        """
        pool = self.pool
        if not self.query.terms:
            return np.nan_to_num(pool.similarity)
        share = pool.matches @ pool.idf / max(float(pool.idf.sum()), 1e-9)
        both = np.maximum((pool.similarity + share) / 2, pool.similarity * 0.75)
        return np.where(self.unembedded, share * 0.75, both)

    @cached_property
    def _around(self) -> Ints:
        """The rows of the passages at each of `_OFFSETS` from each, or -1 if the pool lacks one."""
        order = np.argsort(self._places)
        places = self._places[order]
        wanted = places + _OFFSETS  # In ascending order, which is far quicker to search for.
        found = places.searchsorted(wanted)
        around: Ints = np.empty_like(found)
        is_there = places.take(found, mode="clip") == wanted
        around[:, order] = np.where(is_there, order.take(found, mode="clip"), -1)
        return around

    def neighbours(self) -> Floats:
        """Score the passages around each. Earlier ones count most: they give a reply's subject."""
        padded = np.append(self.closeness, np.float32(0))
        return np.where(self.in_turn, _NEIGHBOUR_SHARES @ padded[self._around], self.closeness)

    def window(self) -> Floats:
        """Score the query terms that the passage lacks and its neighbours have."""
        matches = self.pool.matches
        around = np.concatenate([matches, np.zeros_like(matches[:1])]).take(self._around, axis=0)
        narrow, wide = matches | around[1], matches | around.any(axis=0)
        covered = (narrow @ self.idf + wide @ self.idf) / 2
        gained: Floats = (covered - self.matched) / max(float(covered.max()), 1e-9)
        return gained

    def episode(self) -> Floats:
        """Score how near the passage is to the best matches in its session."""
        strength = 2 * self.closeness + self.bm25
        peaks = np.argsort(-strength)[:_EPISODE_PEAKS]
        heights = np.exp(3 * (strength - strength.max()))
        distances = np.minimum(np.abs(self._places[:, None] - self._places[peaks]), 500)
        near = np.exp(distances.astype(np.float32) / -_EPISODE_PASSAGES) @ heights[peaks]
        return np.where(self.in_turn, _of_best(near), heights)


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    unit: Floats = vectors / np.maximum(lengths, 1e-9)
    return unit


def _of_best(values: Floats) -> Floats:
    return values / max(float(values.max(initial=0)), 1e-9)


Signals = dict[str, Floats]

_ABOUT_THE_USER = re.compile(
    r"\b(?:the user|did I|I (?:said|asked|told|wanted|mentioned))\b", re.IGNORECASE
)
# The number of terms beyond which length is no further merit.
_FULL_LENGTH = 40


def _recency(evidence: Evidence) -> Floats:
    age = np.maximum(evidence.query.now - evidence.pool.at, 0) / DAY
    half_life_days = evidence.query.half_life_days
    recency: Floats = np.exp(-math.log(2) * age / half_life_days).astype(np.float32)
    return recency


def _opening(evidence: Evidence) -> NDArray[Any]:
    """Favour the first passages of a session, which state its subject."""
    positions = evidence.pool.positions
    return np.asarray(evidence.in_turn * (positions <= 2) / np.maximum(positions, 1))


def _speaker(evidence: Evidence) -> Floats | None:
    """Favour turns by a speaker whom the query names, most of all the first. Memories score 1."""
    if not (named := evidence.named_speakers):
        return None
    shares = dict.fromkeys(named, 0.6) | {named[0]: 1.0}
    by_speaker = np.array([shares.get(name, 0) for name in evidence.pool.speaker_names], np.float32)
    return np.where(evidence.in_turn, by_speaker[evidence.pool.speakers], 1)


def _role(evidence: Evidence) -> Floats:
    """Penalise tool calls and results. Favour the user's words if the query asks about them."""
    merits = np.zeros(max(Category) + 1, np.float32)
    merits[[Category.CALL, Category.RESULT]] = -0.8, -0.4
    if _ABOUT_THE_USER.search(evidence.query.text):
        merits[[Category.USER, Category.PREFERENCE]] = 2
        merits[Category.SEGMENT] = 1  # It quotes the user's instructions.
    return merits[evidence.pool.categories]


def _length(evidence: Evidence) -> Floats:
    """Penalise short turns, which seldom say much. Memories are exempt."""
    pool = evidence.pool
    lengths = np.where(pool.categories >= Category.FACT, _FULL_LENGTH, pool.lengths)
    shortfall: Floats = np.log((np.minimum(lengths, _FULL_LENGTH) + 3) / (_FULL_LENGTH + 3))
    return shortfall


def _date(evidence: Evidence) -> Floats | None:
    """Score 1 within the query's period, fading before it and, more slowly, after it."""
    if not (period := evidence.query.period):
        return None
    early, late = (period.since - evidence.pool.at) / DAY, (evidence.pool.at - period.until) / DAY
    nearness: Floats = np.exp(-np.maximum(np.maximum(early / 2, late / 7), 0)).astype(np.float32)
    return nearness


_ASKS_WHEN = re.compile(r"\W*(?:when|how long|(?:what|which) (?:year|month|day|date))\b", re.I)
_ASKS_NAME = re.compile(r"\W*(?:\w+ )?(?:where|which|who)\b", re.I)
_TIME = re.compile(
    r" (?:yesterday|today|tonight|tomorrow|ago\b|recently"
    r"|(?:last|next|this) (?:week|month|year|night|spring|summer|autumn|fall|winter|[a-z]{3,6}day))"
)
_NAME = re.compile(r' (?:(?<=[a-z] )[A-Z][a-z]|"\w)')


class Shortlist(NamedTuple):
    """The best candidates, whose text and use counts have been read from the store."""

    query: Query
    passages: Sequence[Passage]
    uses: Ints


def _verbatim(passages: Sequence[Passage], identifiers: Sequence[str]) -> Floats | None:
    """Score the share of the query's identifiers that each passage contains exactly."""
    if not identifiers:
        return None
    held = [[_holds(passage.text, name) for name in identifiers] for passage in passages]
    share: Floats = np.mean(held, axis=1, dtype=np.float32)
    return share


def _holds(text: str, name: str) -> bool:
    """Whether the text has the whole name: `--force` is not in `--force-with-lease`."""
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!-?\w)", text))


def _answer(passages: Sequence[Passage], query: str) -> Floats:
    """Favour the kind of answer asked for: a time for "when", a name for "where" or "who"."""
    if _ASKS_NAME.match(query) and not _ASKS_WHEN.match(query):
        names = np.array([len(_NAME.findall(passage.text)) for passage in passages], np.float32)
        return np.log1p(np.minimum(names, 3)) * np.float32(0.75)
    dated = np.array([bool(_TIME.search(f" {p.text.lower()}")) for p in passages], np.float32)
    # Whatever the question, a passage that says when is more likely to report something.
    return dated if _ASKS_WHEN.match(query) else dated * np.float32(0.25)


class Signal(NamedTuple):
    measure: Callable[[Any], NDArray[Any] | None]
    given: type = Evidence  # Or Shortlist, if it is too costly to measure for every candidate.


# A measure returns a value for each passage, or None if the signal does not apply to the query.
SIGNALS: dict[str, Signal] = {
    "similarity": Signal(lambda e: e.similarity),
    "bm25": Signal(lambda e: e.bm25),
    "coverage": Signal(lambda e: e.matched / max(float(e.idf.sum()), 1e-9)),
    "recency": Signal(_recency),
    "tier": Signal(lambda e: e.pool.categories >= Category.META),
    "neighbours": Signal(Evidence.neighbours),
    # Whoever gives a keyword or two wants the passage that has them, not the one beside it.
    "window": Signal(lambda e: e.window() if len(e.query.terms) > 2 else None),
    "episode": Signal(Evidence.episode),
    "opening": Signal(_opening),
    "speaker": Signal(_speaker),
    "role": Signal(_role),
    "length": Signal(_length),
    "date": Signal(_date),
    "cognitive": Signal(lambda s: s.uses / (s.uses + 2), Shortlist),
    "identifier": Signal(lambda s: _verbatim(s.passages, s.query.identifiers), Shortlist),
    "answer": Signal(lambda s: _answer(s.passages, s.query.text), Shortlist),
}


def score(given: Evidence | Shortlist, weights: RecallSettings) -> Signals:
    """Return the weighted values of each signal that is measured on what is given."""
    return {
        name: (weight * values).astype(np.float32)
        for name, signal in SIGNALS.items()
        if isinstance(given, signal.given)
        and (weight := getattr(weights, name))
        and (values := signal.measure(given)) is not None
    }
