"""How well each candidate matches the query, by itself and with the passages around it."""

import re
from functools import cached_property

import numpy as np

from memoryd.recall.query import Query
from memoryd.schemas.records import Category
from memoryd.store.search import Flags, Floats, Ints, Pool, length_factor
from memoryd.text.terms import STOP_WORDS, query_terms

_WORD = re.compile(r"\w+")
# An episode is the stretch of a session around its best matches.
_EPISODE_PASSAGES = 12
_EPISODE_PEAKS = 30


class Evidence:
    """A memory or distillation has no neighbours, so it stands in for its own."""

    def __init__(self, pool: Pool, query: Query) -> None:
        self.pool, self.query = pool, query
        self.in_turn: Flags = pool.categories < Category.SEGMENT
        self.unembedded: Flags = np.isnan(pool.similarity)
        # A passage without a vector is taken to be as close as a typical candidate.
        known = pool.similarity[~self.unembedded]
        self._typical = float(known.mean()) if len(known) else 0.0
        self.similarity: Floats = np.where(self.unembedded, self._typical, pool.similarity)
        # Passages of different sessions, and those of no turn, are far apart on this line.
        self._places = np.where(
            self.in_turn, (pool.sessions << 32) + pool.positions, -(pool.ids << 10)
        )
        self._order = np.argsort(self._places)
        self._rows: dict[int, Ints] = {}

    @cached_property
    def named_speakers(self) -> list[str]:
        """In the order that the query names them."""
        speakers = {self.pool.speaker_names[n] for n in set(self.pool.speakers.tolist())} - {""}
        words = _WORD.findall(self.query.text) if speakers else []
        # "Will" may be a name, but "will" is not.
        said = [word.casefold() for word in words if word not in STOP_WORDS]
        places = {
            name: [said.index(part) for part in _WORD.findall(name.casefold()) if part in said]
            for name in sorted(speakers)
        }
        return sorted(filter(places.get, places), key=lambda name: min(places[name]))

    @cached_property
    def idf(self) -> Floats:
        """A speaker's name is not a keyword: it is mostly said by the others."""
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
    def strength(self) -> Floats:
        """A rough score from meaning and words alone."""
        return 2 * self.closeness + self.bm25

    def rows_at(self, offset: int) -> Ints:
        """The row of the passage `offset` places on from each, or -1 if the pool lacks it."""
        if offset not in self._rows:
            wanted = self._places + offset
            rows = self._order.take(self._places[self._order].searchsorted(wanted), mode="clip")
            self._rows[offset] = np.where(self._places[rows] == wanted, rows, -1)
        return self._rows[offset]

    def neighbours(self) -> Floats:
        """What came before counts most, since a reply seldom repeats its subject."""
        padded = np.append(self.closeness, np.float32(0))
        around = sum(s * padded[self.rows_at(n)] for n, s in ((-2, 0.3), (-1, 0.55), (1, 0.15)))
        return np.where(self.in_turn, around, self.closeness)

    def window(self) -> Floats:
        """The query's terms that the passage lacks and its neighbours have."""
        matches = self.pool.matches
        padded = np.vstack([matches, np.zeros_like(matches[:1])])
        narrow = matches | padded[self.rows_at(-1)]
        wide = narrow | padded[self.rows_at(-2)] | padded[self.rows_at(1)] | padded[self.rows_at(2)]
        covered = (narrow @ self.idf + wide @ self.idf) / 2
        gained: Floats = (covered - self.matched) / max(float(covered.max()), 1e-9)
        return gained

    def session(self) -> Floats:
        """The best similarity in the passage's session, and the terms found anywhere in it."""
        groups = np.where(self.in_turn, self.pool.sessions, -self.pool.ids)[self._order]
        begins = np.append(True, groups[1:] != groups[:-1])
        starts = np.flatnonzero(begins)
        best = np.maximum.reduceat(self.closeness[self._order], starts)
        terms = np.logical_or.reduceat(self.pool.matches[self._order], starts)
        scores = np.empty(len(self.pool), np.float32)
        scores[self._order] = (2 * best + _of_best(terms @ self.idf))[begins.cumsum() - 1]
        return scores

    def episode(self) -> Floats:
        """How near the passage is to the best matches."""
        peaks = np.argsort(-self.strength)[:_EPISODE_PEAKS]
        heights = np.exp(3 * (self.strength - self.strength.max()))
        distances = np.minimum(np.abs(self._places[:, None] - self._places[peaks]), 500)
        near = np.exp(distances.astype(np.float32) / -_EPISODE_PASSAGES) @ heights[peaks]
        return np.where(self.in_turn, _of_best(near), heights)


def _of_best(values: Floats) -> Floats:
    return values / max(float(values.max(initial=0)), 1e-9)
