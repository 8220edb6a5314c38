"""Noticing that a quoted text gives a value which a memory has since corrected."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from memoryd.store.tables import Tables
from memoryd.text.terms import index_terms, query_terms

MOST_CORRECTIONS = 40
_LONGEST = 400


class Correction(NamedTuple):
    """By their terms: a subject with its old value, and the value that replaced that."""

    old: frozenset[str]
    new: frozenset[str]
    memory_id: int


@dataclass(frozen=True)
class Corrections:
    known: list[Correction]

    def of(self, text: str) -> int | None:
        """The memory that corrects a value in the text, if there is one."""
        terms = set(index_terms(text)) if self.known else set()
        return next(
            (c.memory_id for c in self.known if c.old <= terms and not c.new <= terms), None
        )

    def mark(self, line: str) -> str:
        return f"{line} [outdated by m{later}]" if (later := self.of(line)) else line


async def find_corrections(tables: Tables, projects: Sequence[int], until: float) -> Corrections:
    """The newest replacements, and possible conflicts in which a number differs."""
    pairs = await tables.briefing.corrections(projects, until, MOST_CORRECTIONS)
    successors = {old: new for old, _, new, _, _ in reversed(pairs)}
    texts = {new: text for _, _, new, text, _ in pairs}
    found = []
    for _, before, new, _, replaced in pairs:
        seen = set()
        while new in successors and new not in seen:  # It was corrected in its turn.
            seen.add(new)
            new = successors[new]
        old, value = _difference(before[:_LONGEST], texts[new][:_LONGEST])
        if len(old) > 1 and value and (replaced or _numbers(value)):
            found.append(Correction(old, value, new))
    return Corrections(found)


@lru_cache(maxsize=512)
def _difference(old: str, new: str) -> tuple[frozenset[str], frozenset[str]]:
    """Where numbers differ they are the value, and the words around them are incidental."""
    before, after = frozenset(query_terms(old)), frozenset(query_terms(new))
    gone, came = before - after, after - before
    return (before & after) | (_numbers(gone) or gone), _numbers(came) or came


def _numbers(terms: frozenset[str]) -> frozenset[str]:
    return frozenset(term for term in terms if any(map(str.isdigit, term)))
