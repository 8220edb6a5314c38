"""Small linear classifiers of sentences. `training/fit.py` fits their weights."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# The embedding model whose vectors the weights of `lasting_by_meaning` are for.
FITTED_ON = "sentence-transformers/all-MiniLM-L6-v2"
BUCKETS = 2**15
_LONGEST = 600

_CODE = re.compile(r"`[^`]*`|@\S+|\S*\w(?:/|_|\.(?=[a-zA-Z]))\w\S*", re.ASCII)
# A character of a script without spaces, a word, or a mark.
_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W\d\u3040-\u9fff\uac00-\ud7af]+|\d+|[^\w\s]")

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Classifier:
    labels: tuple[str, ...]
    bias: Floats
    wording: Floats
    """A row for each bucket of `features`."""
    meaning: Floats
    """A row for each dimension of the embedding, if it takes one."""

    def judge(
        self, sentence: str, cues: Iterable[str] = (), vector: Floats | None = None
    ) -> dict[str, float]:
        """Give the probability of each label. `cues` name facts about the sentence's setting."""
        buckets, values = features(sentence, cues)
        logits = self.bias + values @ self.wording[buckets]
        if vector is not None:
            logits = logits + vector @ self.meaning
        odds = np.exp(logits - logits.max())
        return dict(zip(self.labels, (odds / odds.sum()).tolist(), strict=True))


@cache
def classifier(name: str) -> Classifier:
    return read_weights(files(__package__) / "weights" / f"{name}.npz")


def read_weights(path: Traversable) -> Classifier:
    with path.open("rb") as file, np.load(file) as saved:
        weights = (saved[key].astype(np.float32) for key in ("bias", "wording", "meaning"))
        return Classifier(tuple(saved["labels"].tolist()), *weights)


def features(sentence: str, cues: Iterable[str] = ()) -> tuple[list[int], Floats]:
    """Hash a sentence's words, pairs, ends and parts of words, and give each bucket a value."""
    tokens = _TOKEN.findall(_CODE.sub(" ␣ ", re.sub("['’]", "", sentence[:_LONGEST])))
    words = ["0" if token.isdigit() else token.lower() for token in tokens]
    phrases = {*words, *map(" ".join, pairwise(["^", *words, "$"])), "^ " + " ".join(words[:2])}
    phrases.update(f"name {b}" for a, b in pairwise(tokens) if a[0].isupper() and b.islower())
    # Parts of words carry a word's weight over to its inflections and its misspellings.
    parts = {f"<{word}>"[n : n + 4] for word in words for n in range(len(word) - 1)}
    groups: Sequence[tuple[Iterable[str], float]] = (
        (phrases, len(phrases) ** -0.5),
        ((f"~{part}" for part in parts), 0.6 * max(len(parts), 1) ** -0.5),
        ((f"#{cue}" for cue in cues), 0.3),
    )
    hashed = [
        (zlib.crc32(name.encode(errors="replace")) % BUCKETS, value)
        for names, value in groups
        for name in sorted(names)
    ]
    return [bucket for bucket, _ in hashed], np.array([v for _, v in hashed], np.float32)
