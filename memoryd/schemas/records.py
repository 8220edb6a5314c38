"""What the store holds. Times here are seconds since the epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

Clock = Callable[[], float]

Kind = Literal["turn", "memory", "distillation"]
Role = Literal["user", "assistant", "tool"]
# Calls and results have the role "tool". A summary is an agent's own compaction summary.
Form = Literal["message", "call", "result", "summary"]
Author = Literal["person", "paste", "schedule", "agent", "harness", "script", "contributor"]
# Whose prompts reach an agent just as the user's do, so that not every route can tell them apart.
OTHER_SENDERS: tuple[Author, ...] = ("schedule", "harness", "script", "contributor")
# The name that a user gave a session is a turn, so that search, forget and export cover it.
TITLE_SPEAKER, TITLE_OPENING = "title", "Named the session: "
MemoryType = Literal["fact", "decision", "error", "preference", "insight", "reflection"]
Source = Literal["mcp", "cli", "api", "mqtt", "import", "distillation"]
State = Literal[
    "suggested", "pending", "active", "fading", "archived", "duplicate", "superseded", "hidden"
]
# The states of a memory that is neither a suggestion, nor merged, replaced or hidden.
STANDING: tuple[State, ...] = ("pending", "active", "fading", "archived")
ReflectionKind = Literal["inherit", "derive"]
LineKind = Literal["asked", "decided", "found", "failed", "fixed", "changed", "open"]
WorkerName = Literal[
    "encoding", "distillation", "consolidation", "decay", "handoff", "learning", "judging"
]
# Whose words a quote is. A sender is a script or another agent, and a summary is the agent's own.
Speaker = Literal["user", "agent", "sender", "summary"]
ToldKind = Literal["asked", "reported", "commit", "files", "left", "command"]
ProofKind = Literal["commit", "files", "failing", "plan", "cure"]
NoteKind = Literal["rule", "open", "done", "decision", "trap", "command", "file"]
# memoryd itself writes only what a session's structure proves, and rules in a person's own words.
Writer = Literal["person", "agent", "chat model", "memoryd"]
Action = Literal["add", "replace", "close"]
ChangeAction = Literal[
    "add",
    "replace",  # A new memory took the old one's place.
    "supersede",  # One that was already there did.
    "resolve",  # The same, to settle a conflict.
    "keep_both",
    "unmerge",
    "close",  # Or retire.
    "reopen",
    "hide",
    "unhide",
    "accept",  # It became a rule.
    "dismiss",
    "demote",  # A rule became a suggestion.
    "pin",
    "unpin",
    "doubt",  # It was marked wrong.
    "trust",  # That was taken back.
]
NoteResult = Literal[
    "added", "replaced", "closed", "renewed", "known", "suggested", "held", "refused"
]
# Why a hook gave a session something.
Occasion = Literal["start", "compaction", "subagent", "prompt", "file", "failure"]

GLOBAL_PROJECT = "global"
DAY = 86_400.0

# What a memory's importance is, unless it is given: its type's, and its source's added.
TYPE_IMPORTANCE: dict[MemoryType, float] = {
    "fact": 0.5,
    "insight": 0.55,
    "error": 0.6,
    "decision": 0.7,
    "preference": 0.7,
    "reflection": 0.7,
}
SOURCE_IMPORTANCE: dict[Source, float] = {"cli": 0.2, "mcp": 0.1, "distillation": -0.2}

_NOTE_KINDS: dict[str, NoteKind] = {
    "inherit": "rule",
    "derive": "open",
    "decision": "decision",
    "error": "trap",
}
_WRITERS: dict[Source, Writer] = {"mcp": "agent", "distillation": "memoryd"}

# A session's identifiers and their weights.
Ledger = dict[str, float]


def default_author(role: Role, *, subagent: bool = False) -> Author:
    return "person" if role == "user" and not subagent else "agent"


def default_importance(memory_type: MemoryType, source: Source) -> float:
    return round(TYPE_IMPORTANCE[memory_type] + SOURCE_IMPORTANCE.get(source, 0), 2)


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
    sealed_to: int  # The same for full segments. A short last one is redone as turns follow.
    revision: int  # Rises when turns are removed, which voids work that is under way.
    branch: str | None = None  # The last git branch that the transcript recorded.
    folder: str | None = None  # Its first working folder.
    filed_by: int = 0  # A digest of the grant of the named token that began it, if one did.
    noted_to: int = 0  # The id of the last turn that a writer's notes stand for.
    asked_to: int = 0  # The same for what a chat model was asked about.
    former_keys: bool = False  # Format 1 or 2 may have recorded some of its deliveries.
    ran_elsewhere: bool = False  # Some of its turns came from another machine.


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
    author: Author = "person"
    withdrawn: bool = False  # The user took it back, or rewound the session to before it.
    declined: bool = False  # The result of a call that the user rejected or interrupted.

    def __post_init__(self) -> None:
        if self.author == "person":  # Only a user's turn can be a person's.
            object.__setattr__(self, "author", default_author(self.role))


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
    doubted: bool = False  # Someone said that it is wrong.
    fallback: bool = False  # A reflection that was written because the chat model failed.
    duplicate_of: int | None = None
    similarity: float | None = None
    replaces: int | None = None
    superseded_by: int | None = None
    closed_at: float | None = None  # When it was completed, overtaken, retired or let lapse.
    written_by: Writer | None = None  # Set for a checked note, and any that ended as a note.
    note_kind: NoteKind | None = None  # Set for the kinds that have no type of their own.
    branch: str | None = None
    paths: str = ""  # The files that it is about, one to a line.
    demoted_at: float | None = None  # When a rule that wording alone adopted became a suggestion.

    @property
    def kind(self) -> NoteKind | None:
        """None for a memory that is not a note, such as a plain fact."""
        return self.note_kind or _NOTE_KINDS.get(self.reflection_kind or self.type)

    @property
    def writer(self) -> Writer:
        return self.written_by or _WRITERS.get(self.source, "person")

    @property
    def is_persons(self) -> bool:
        """Whether a person wrote, edited or pinned it, so that only a person may change it."""
        return self.pinned or self.writer == "person"

    @property
    def category(self) -> "Category":
        return Category[self.type.upper()]


@dataclass(frozen=True, slots=True)
class Change:
    """What someone did to a memory, or to a turn."""

    id: int
    at: float
    writer: Writer
    action: ChangeAction
    memory_id: int | None
    old_id: int | None = None  # The other memory: the one replaced, or kept, or parted from.
    undone_at: float | None = None
    turn_id: int | None = None
    was_pinned: bool = False
    was_doubted: bool = False
    machine: str | None = None  # The other machine on which it was made.

    @property
    def ref(self) -> Ref:
        return Ref("memory", self.memory_id) if self.memory_id else Ref("turn", self.turn_id or 0)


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


class Quote(NamedTuple):
    """One statement of a turn, in the speaker's words."""

    speaker: Speaker
    text: str
    turn: int
    at: float
    score: float  # How likely the next session is to need it. 0 if it only completes another.
    place: int  # Among the turn's statements.
    needs: tuple[int, ...] = ()  # The places of those without which it would be misread.
    form: Literal["text", "item", "lead"] = "text"
    goes_on: bool = False  # It is an item or leads into one, and its list has more.
    to_do: bool = False  # The speaker calls it work that is put off.
    question: str = ""  # The agent's question, if the user is answering one.
    files: tuple[str, ...] = ()  # Those that its exchange edited, if they are few.
    in_passing: bool = False  # The agent said it in the middle of work that it later reported on.


class Proof(NamedTuple):
    """Something that a session's calls and results show to be so."""

    kind: ProofKind
    text: str
    at: float
    turns: tuple[int, ...]
    branch: str = ""  # A commit's.


class Command(NamedTuple):
    """A command that passed, letter for letter."""

    text: str
    folder: str  # Where it ran, from the project's folder.
    purpose: str
    job: tuple[str, ...]
    narrowed_to: tuple[str, ...]  # The files or tests to which it was limited.
    uses: int
    at: float
    turns: tuple[int, ...]
    gone: bool = False  # It turned out not to exist, which overrules older sessions.


@dataclass(frozen=True, slots=True)
class Handoff:
    """What a session passes on without a writer: what it proves, and its own words."""

    session_id: int
    ended_at: float
    branch: str | None
    title: str
    quotes: tuple[Quote, ...]
    proofs: tuple[Proof, ...]
    commands: tuple[Command, ...]
    files: tuple[str, ...]  # Those that it edited, the most edited first.
    final: bool = False  # The session had ended or gone idle.

    def proved(self, *kinds: ProofKind) -> list[Proof]:
        return [proof for proof in self.proofs if proof.kind in kinds]


@dataclass(frozen=True, slots=True)
class Given:
    """A line that a hook put into a session's context, and the memory or turn that it quotes."""

    reader: str
    why: Occasion
    at: float
    memory_id: int | None
    turn_id: int | None
    text: str

    @property
    def ref(self) -> Ref:
        return Ref("memory", self.memory_id) if self.memory_id else Ref("turn", self.turn_id or 0)


class Category(IntEnum):
    """What a passage is part of. The numbers are stored."""

    USER = 0
    ASSISTANT = 1
    CALL = 2
    RESULT = 3
    FAILURE = 4
    SUMMARY = 5
    SEGMENT = 10
    META = 11
    FACT = 20
    DECISION = 21
    ERROR = 22
    PREFERENCE = 23
    INSIGHT = 24
    REFLECTION = 25

    @property
    def kind(self) -> Kind:
        if self >= Category.FACT:
            return "memory"
        return "distillation" if self >= Category.SEGMENT else "turn"


@dataclass(frozen=True, slots=True)
class Cut:
    """A span of an item's text, ready to be indexed as a passage."""

    start: int
    stop: int
    terms: tuple[str, ...]
    embed: bool


@dataclass(frozen=True, slots=True)
class Passage:
    """The unit of search: a span of a turn, memory or distillation."""

    id: int
    ref: Ref
    category: Category
    project_id: int
    project: str
    session: str | None
    at: float
    start: int
    text: str
    source_id: str | None
    speaker: str | None
    detail: str | None  # A turn's tool, or a memory's reflection kind.
    doubted: bool = False


class Item(NamedTuple):
    """One piece of a worker's backlog."""

    kind: Literal["memory", "passage", "segment", "session", "prompts", "conflict"]
    id: int  # A segment goes by the id of its first turn, and a conflict by its later memory's.

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"
