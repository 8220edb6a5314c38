"""How close two short phrases are in meaning, on a scale that is the same for any embedder."""

from memoryd.models.base import Vector
from memoryd.models.embedder import Embedder

# A bare name is read in its everyday sense: yarn as wool.
_IN_CONTEXT = "what is {} used for in programming"
# Chance is how close a phrase is to these, which have nothing to do with each other.
_UNRELATED = ("logging", "css", "linux", "unicode", "oauth", "kafka", "excel", "bluetooth")


class Kinship:
    """Gives 0 for phrases that are as close as chance makes them, and 1 for equal ones."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Vector] = {}

    def __call__(self, one: str, other: str) -> float:
        first, second = self._vector(one), self._vector(other)
        unrelated = sum(map(self._vector, _UNRELATED)) / len(_UNRELATED)
        chance = float(((first + second) / 2 * unrelated).sum())
        return (float(first @ second) - chance) / max(1 - chance, 1e-6)

    def _vector(self, phrase: str) -> Vector:
        # One at a time, since a quantised model's vectors vary a little with their batch.
        if phrase not in self._vectors:
            self._vectors[phrase] = self._embedder.embed([_IN_CONTEXT.format(phrase)])[0]
        return self._vectors[phrase]
