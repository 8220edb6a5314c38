"""The passages within a probe's scope. Finding them reads every passage, so they are kept."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memoryd.store.search import Flags, Ints, Probe
from memoryd.store.sqlite.index.catalogue import Catalogue
from memoryd.store.sqlite.index.vectors import Subset, Vectors

MOST_KEPT = 12


@dataclass
class Scope:
    in_projects: Flags
    total: int
    """How many passages the projects hold. Term statistics are theirs, whatever the filters."""
    mean_length: float
    passages: Flags
    all_vectors: Vectors | None

    @cached_property
    def vectors(self) -> Subset | None:
        return self.all_vectors.subset(self.passages) if self.all_vectors else None


class Scopes:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._kept: OrderedDict[object, Scope] = OrderedDict()

    def clear(self) -> None:
        self._kept.clear()

    def of(self, probe: Probe, required: list[Ints], vectors: Vectors | None) -> Scope:
        filters = (probe.sessions, probe.categories, probe.since, probe.until, probe.required_terms)
        key = (probe.projects, *filters)
        scope = self._kept.pop(key, None) or self._find(probe, required, vectors)
        self._kept[key] = scope
        if len(self._kept) > MOST_KEPT:
            self._kept.popitem(last=False)
        return scope

    def _find(self, probe: Probe, required: list[Ints], vectors: Vectors | None) -> Scope:
        catalogue = self._catalogue
        in_projects = catalogue.in_projects(probe.projects)
        passages = catalogue.narrow(in_projects, probe)
        for slots in required:
            holding = np.zeros_like(passages)
            holding[slots] = True
            passages = passages & holding
        total = int(np.count_nonzero(in_projects))
        mean_length = float((catalogue.lengths.values * in_projects).sum()) / max(total, 1)
        return Scope(in_projects, total, mean_length, passages, vectors)
