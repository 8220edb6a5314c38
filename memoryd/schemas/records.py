"""What the store holds. Times here are seconds since the epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Clock = Callable[[], float]

Kind = Literal["turn", "memory", "distillation"]
Role = Literal["user", "assistant", "tool"]
# Calls and results have the role "tool". A summary is an agent's own compaction summary.
Form = Literal["message", "call", "result", "summary"]
MemoryType = Literal["fact", "decision", "error", "preference", "insight", "reflection"]
Source = Literal["mcp", "cli", "api", "mqtt", "import", "distillation"]
State = Literal["pending", "active", "fading", "archived", "duplicate", "superseded"]
ReflectionKind = Literal["inherit", "derive"]
LineKind = Literal["asked", "decided", "found", "failed", "fixed", "changed", "open"]
WorkerName = Literal["encoding", "distillation", "consolidation", "decay"]

GLOBAL_PROJECT = "global"
DAY = 86_400.0

# A session's identifiers and their weights.
Ledger = dict[str, float]


class Ref(NamedTuple):
    """An item's public id: `t12` is a turn, `m3` a memory and `d7` a distillation."""

    kind: Kind
    id: int

    def __str__(self) -> str:
        return f"{self.kind[0]}{self.id}"


@dataclass(frozen=True, slots=True)
class Project:
    id: int
    name: str


@dataclass(frozen=True, slots=True)
class Session:
    id: int
    project_id: int
    agent: str
    name: str
    parent: str | None
    started_at: float
    last_at: float
    turns: int
    distilled_to: int  # The id of the last turn that a distillation stands for.


@dataclass(frozen=True, slots=True)
class Turn:
    id: int  # Ascends in a session's order.
    session_id: int
    source_id: str
    role: Role
    form: Form
    text: str
    at: float
    speaker: str | None = None
    tool: str | None = None
    call_id: str | None = None
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Memory:
    id: int
    project_id: int
    text: str
    type: MemoryType
    source: Source
    state: State
    importance: float
    at: float
    reflection_kind: ReflectionKind | None = None
    session_id: int | None = None
    pinned: bool = False
    duplicate_of: int | None = None
    similarity: float | None = None
    replaces: int | None = None
    superseded_by: int | None = None


@dataclass(frozen=True, slots=True)
class Line:
    """One dated, scored line of a distillation, and the turns that it came from."""

    kind: LineKind
    text: str
    at: float
    score: float  # 0 to 1
    turns: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Distillation:
    id: int
    session_id: int
    generation: int
    first_turn: int
    last_turn: int
    started_at: float
    ended_at: float
    source_tokens: int
    importance: float
    lines: tuple[Line, ...]
    ledger: Ledger
    archived: bool = False
