"""Small linear classifiers of sentences. `training/fit.py` fits their weights."""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import chain, pairwise
from math import exp

import numpy as np
from numpy.typing import NDArray

# The embedding model whose vectors the weights of `lasting_by_meaning` are for.
FITTED_ON = "sentence-transformers/all-MiniLM-L6-v2"
BUCKETS = 2**15
_LONGEST = 600

_CODE = re.compile(r"`[^`]*`|@\S+|(?<![^\s`])\S*\w(?:/|_|\.(?=[a-zA-Z]))\w\S*", re.ASCII)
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
        logits = self.bias + values @ self.wording.take(buckets, axis=0)
        if vector is not None:
            logits = logits + vector @ self.meaning
        scores = logits.tolist()  # For a handful of numbers, plain Python is the quicker.
        highest = max(scores)
        odds = [exp(score - highest) for score in scores]
        total = sum(odds)
        return {label: each / total for label, each in zip(self.labels, odds, strict=True)}


@cache
def classifier(name: str) -> Classifier:
    return read_weights(files(__package__) / "weights" / f"{name}.npz")


def read_weights(path: Traversable) -> Classifier:
    with path.open("rb") as file, np.load(file) as saved:
        weights = (saved[key].astype(np.float32) for key in ("bias", "wording", "meaning"))
        return Classifier(tuple(saved["labels"].tolist()), *weights)


def features(sentence: str, cues: Iterable[str] = ()) -> tuple[list[int], Floats]:
    """Hash a sentence's words, pairs, ends and parts of words, and give each bucket a value."""
    buckets, values = _of_words(sentence[:_LONGEST])
    setting = [_cue_bucket(cue) for cue in sorted(cues)]
    return buckets + setting, np.array(values + [0.3] * len(setting), np.float32)


@lru_cache(maxsize=256)  # Several classifiers judge a sentence, one after another.
def _of_words(sentence: str) -> tuple[list[int], list[float]]:
    text = sentence.encode(errors="replace").decode()
    tokens = _TOKEN.findall(_CODE.sub(" ␣ ", text.replace("'", "").replace("’", "")))
    words = ["0" if token.isdigit() else token.lower() for token in tokens]
    phrases = {*words, *map(" ".join, pairwise(["^", *words, "$"])), "^ " + " ".join(words[:2])}
    phrases.update(f"name {b}" for a, b in pairwise(tokens) if a[0].isupper() and b.islower())
    wording = sorted(_hashes(phrases))
    parts = sorted(set(chain.from_iterable(map(_parts, words))))
    values = [len(wording) ** -0.5] * len(wording)
    values += [0.6 * max(len(parts), 1) ** -0.5] * len(parts)
    return [each % BUCKETS for each in (*wording, *parts)], values


@lru_cache(maxsize=2048)
def _cue_bucket(cue: str) -> int:
    return zlib.crc32(f"#{cue}".encode()) % BUCKETS


@lru_cache(maxsize=8192)
def _parts(word: str) -> list[int]:
    """Parts of a word carry its weight over to its inflections and its misspellings."""
    return _hashes("~" + f"<{word}>"[n : n + 4] for n in range(len(word) - 1))


def _hashes(names: Iterable[str]) -> list[int]:
    return list(map(zlib.crc32, map(str.encode, names)))
