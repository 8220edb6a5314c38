"""Every passage's metadata, as arrays in memory. A passage's index in them is its slot."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memoryd.store.search import Flags, Ints, Probe
from memoryd.store.sqlite.index.vectors import Column

NONE = -1
REMOVED = 0  # The project id that marks a deleted passage.


class Catalogue:
    def __init__(self) -> None:
        self.ids = Column(np.int64)
        self.item_ids = Column(np.int64)
        self.categories = Column(np.int8)
        self.projects = Column(np.int32)
        self.sessions = Column(np.int32)
        self.positions = Column(np.int32)
        self.lengths = Column(np.int32)
        self.at = Column(np.float64)
        self.speakers = Column(np.int32)
        self.previous = Column(np.int32)
        self.next = Column(np.int32)
        self.vector_rows = Column(np.int32)
        self.speaker_numbers = {"": 0}
        self._last_of_session: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, rows: Sequence[Sequence[Any]]) -> None:
        """Add rows of the statement `index.passages`."""
        start = len(self)
        *numbers, speakers = zip(*rows, strict=True)
        columns = (self.ids, self.item_ids, self.categories, self.projects, self.sessions)
        for column, values in zip(
            (*columns, self.positions, self.lengths, self.at), numbers, strict=True
        ):
            column.extend(np.array(values))
        known = self.speaker_numbers
        self.speakers.extend(np.array([known.setdefault(name, len(known)) for name in speakers]))
        for column in (self.previous, self.next, self.vector_rows):
            column.extend(np.full(len(rows), NONE))
        self._link(start + np.flatnonzero(self.positions.values[start:]))

    def slots(self, ids: Ints) -> Ints:
        known = self.ids.values
        if len(known) and known[-1] - known[0] == len(known) - 1:  # No id is missing.
            slots: Ints = np.clip(ids - known[0], 0, len(known))
            return slots
        return np.searchsorted(known, ids)

    def move(self, ids: Ints, projects: Ints) -> None:
        slots = np.minimum(self.slots(ids), len(self) - 1)
        known = self.ids.values[slots] == ids
        self.projects.values[slots[known]] = projects[known]

    def in_projects(self, projects: tuple[int, ...] | None) -> Flags:
        if projects is None:
            present: Flags = self.projects.values != REMOVED
            return present
        return _among(self.projects, projects)

    def narrow(self, in_projects: Flags, probe: Probe) -> Flags:
        in_scope = in_projects
        if probe.sessions is not None:
            in_scope = in_scope & _among(self.sessions, probe.sessions)
        if probe.categories is not None:
            in_scope = in_scope & _among(self.categories, probe.categories)
        if probe.since is not None:
            in_scope = in_scope & (self.at.values >= probe.since)
        if probe.until is not None:
            in_scope = in_scope & (self.at.values <= probe.until)
        return in_scope

    def with_neighbours(self, slots: Ints, reach: int) -> Ints:
        found = [slots]
        for links in (self.previous.values, self.next.values):
            edge = slots
            for _ in range(reach):
                edge = links[edge]
                edge = edge[edge != NONE]
                found.append(edge)
        return np.unique(np.concatenate(found))

    def _link(self, slots: Ints) -> None:
        previous = []
        for slot, session in zip(slots.tolist(), self.sessions.values[slots].tolist(), strict=True):
            previous.append(self._last_of_session.get(session, NONE))
            self._last_of_session[session] = slot
        before = np.array(previous, np.int64)
        self.previous.values[slots] = before
        self.next.values[before[before != NONE]] = slots[before != NONE]


def _among(column: Column, wanted: Sequence[int]) -> Flags:
    found = np.zeros(len(column), np.bool_)
    for value in wanted:
        found |= column.values == int(value)
    return found
