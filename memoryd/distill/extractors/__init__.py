"""Extractors find what should outlast a session: decisions, fixed errors, rules and open work.

To add one, write its function and list it in `EXTRACTORS`. Open work is not listed, because the
chat model and later sessions revise it: see `workers/harvest.py`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from memoryd.distill.extractors.directives import preferences, rules
from memoryd.distill.extractors.lessons import Finding, lasting
from memoryd.distill.extractors.unfinished import completed, open_work
from memoryd.schemas.records import Line, ReflectionKind, Turn

__all__ = [
    "EXTRACTORS",
    "Extractor",
    "Finding",
    "completed",
    "lasting",
    "open_work",
    "preferences",
    "rules",
]


class Extractor(NamedTuple):
    find: Callable[[Sequence[Turn], Sequence[Line]], list[Finding]]  # From turns and their log.
    reflection_kind: ReflectionKind | None = None  # If set, findings are stored as reflections.
    in_subagents: bool = False  # Whether it also reads subagents' sessions, which have no user.
    must_repeat: bool = False  # Whether a finding is stored only once several sessions give it.


EXTRACTORS = (
    Extractor(lasting, in_subagents=True),
    Extractor(lambda turns, _: rules(turns), "inherit"),
    Extractor(lambda turns, _: preferences(turns), "inherit", must_repeat=True),
)
