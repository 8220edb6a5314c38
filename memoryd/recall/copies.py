"""Leaving out passages that would only say again what a better one says."""

import re
from collections import Counter
from itertools import pairwise

from memoryd.schemas.records import Category, Passage, Ref

_NUMBER = re.compile(r"\d+")
_TOOL_OUTPUT = (Category.RESULT, Category.FAILURE)
# In fewer words, a part of another passage may mean its opposite: "use it", "never use it".
_LONG_ENOUGH = 12
_MOST_ALIKE = 3


class Copies:
    """Remembers the passages admitted so far."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._pairs: set[tuple[str, str]] = set()
        self._alike: Counter[Ref | str] = Counter()

    def admit(self, passage: Passage) -> bool:
        """A memory is always admitted: two that look alike may differ in what matters."""
        words = passage.text.split()
        text, pairs = " ".join(words), set(pairwise(words))
        if passage.ref.kind != "memory":
            # A distillation quotes turns, with a few words of its own.
            spare = len(pairs) // 4 if passage.ref.kind == "distillation" else 0
            said = len(words) >= _LONG_ENOUGH and len(pairs - self._pairs) <= spare
            if said or text in self._texts or self._one_too_many(passage, text):
                return False
        self._texts.add(text)
        self._pairs |= pairs
        return True

    def _one_too_many(self, passage: Passage, text: str) -> bool:
        """Of one meta's passages, or of outputs that differ only in their numbers."""
        if passage.category is Category.META:
            kind: Ref | str = passage.ref
        elif passage.category in _TOOL_OUTPUT:
            kind = _NUMBER.sub("0", text)
        else:
            return False
        self._alike[kind] += 1
        return self._alike[kind] > _MOST_ALIKE
