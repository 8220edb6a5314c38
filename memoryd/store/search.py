"""A search query (`Probe`), the candidates that a store returns (`Pool`), and BM25's formulas."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd.schemas.records import Category

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

BM25_K1 = 1.2
BM25_B = 0.4


@dataclass(frozen=True)
class Probe:
    terms: tuple[str, ...] = ()
    vector: Floats | None = None
    model: str = ""
    """Only vectors of this model are compared with the probe's."""
    size: int = 100
    """How many passages to take by terms, and how many by vector."""
    reach: int = 0
    """How many neighbours to add on each side of each."""
    with_vectors: bool = False
    """Whether to return the candidates' own vectors, if the probe has one."""
    # The scope. None means no restriction.
    projects: tuple[int, ...] | None = None
    sessions: tuple[int, ...] | None = None
    categories: tuple[Category, ...] | None = None
    since: float | None = None
    until: float | None = None
    required_terms: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pool:
    """Candidate passages, as columns of equal length."""

    ids: Ints
    item_ids: Ints
    categories: Ints
    sessions: Ints
    positions: Ints
    """Neighbouring turn passages of a session have consecutive positions. Others have 0."""
    speakers: Ints
    """Indexes into `speaker_names`."""
    at: NDArray[np.float64]
    lengths: Ints
    similarity: Floats
    """Cosine to the probe, or NaN where either has no vector."""
    matches: Flags
    """A row for each passage, a column for each of the probe's terms."""
    idf: Floats
    """Of each term, within the projects searched."""
    speaker_names: list[str]
    mean_length: float
    vector: Floats | None = None
    """The probe's."""
    vectors: NDArray[Any] | None = None
    """A row for each passage, of any length, and all 0 where it has no vector."""

    def __len__(self) -> int:
        return len(self.ids)


def inverse_frequency(containing: Ints, total: int) -> Floats:
    idf: Floats = np.log1p((np.maximum(total - containing, 0) + 0.5) / (containing + 0.5))
    return idf.astype(np.float32)


def length_factor(lengths: Ints, mean_length: float) -> Floats:
    """What BM25 multiplies a passage's summed IDF by, when each term counts once."""
    relative = lengths.astype(np.float32) / max(mean_length, 1.0)
    return ((BM25_K1 + 1) / (1 + BM25_K1 * (1 - BM25_B + BM25_B * relative))).astype(np.float32)
