"""What the bus carries: ids and counts, never stored text."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    @classmethod
    def name(cls) -> str:
        """What it is called outside the daemon, such as `turns_stored`."""
        return re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()


@dataclass(frozen=True)
class TurnsStored(Event):
    count: int


@dataclass(frozen=True)
class MemoryStored(Event):
    id: str


@dataclass(frozen=True)
class MemorySettled(Event):
    id: str
    duplicate_of: str | None


@dataclass(frozen=True)
class SegmentDistilled(Event):
    id: str
    turns: int


@dataclass(frozen=True)
class SegmentsFolded(Event):
    id: str
    segments: int


@dataclass(frozen=True)
class HandoffWritten(Event):
    turns: int


@dataclass(frozen=True)
class MemoriesDecayed(Event):
    count: int


@dataclass(frozen=True)
class ItemsForgotten(Event):
    count: int


@dataclass(frozen=True)
class ModelLoaded(Event):
    model: str


Publish = Callable[[Event], None]
