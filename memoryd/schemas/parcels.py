"""What one store tells another: parcels of records, which name nothing by a row's id.

A record states what its sender knows of an item. Merging is by union, or by taking the greater of
two values, so parcels may arrive in any order and any number of times.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from memoryd.schemas import records
from memoryd.schemas.requests import Name, Text
from memoryd.schemas.transfer import Ban, Count, Hash, Id, Time, Tombstone

# At one revision, the later of these prevails. To go back in this list takes a new revision.
StandingKind = Literal["suggested", "live", "duplicate", "shelved", "hidden", "closed", "replaced"]


class Record(BaseModel):
    # A newer release's field would be missed for good, and lost when its file is written again.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class ProjectRecord(Record):
    identities: tuple[Id, ...] = Field(min_length=1)
    """Other records name the project by the first."""
    absorbed: tuple[Id, ...] = ()
    """The identities of projects that a person merged into this one."""
    name: Name
    keys: tuple[Text, ...] = ()


class SessionRef(Record):
    project: Id
    agent: Text
    name: Text
    filed_by: Hash = 0


class Delivery(Record):
    source_id: Text
    route: Text
    fingerprint: Hash
    at: Time


class TurnRef(Record):
    session: SessionRef
    delivery: Delivery


class TurnRecord(Record):
    delivery: Delivery
    repeat: Count = 0
    """How many turns of its session had the same fingerprint before it."""
    role: records.Role
    form: records.Form
    author: records.Author
    text: Text
    speaker: Text | None = None
    tool: Text | None = None
    call_id: Text | None = None
    file: Text | None = None
    failed: bool = False
    withdrawn: bool = False
    declined: bool = False


class ChangeRecord(Record):
    at: Time
    writer: records.Writer
    action: records.ChangeAction
    old: Id | None = None
    undone_at: Time | None = None
    was_pinned: bool = False
    was_doubted: bool = False
    machine: Text


class Verdict(Record):
    """Whether a turn is marked wrong."""

    delivery: Delivery
    doubt: tuple[Count, bool]
    """How often that was taken back, and whether it holds."""
    changes: tuple[ChangeRecord, ...] = ()


class Stretch(Record):
    """Some of a session's turns, in order. The last stretch to be sent has the marks."""

    session: SessionRef
    parent: Text | None = None
    branch: Text | None = None
    folder: Text | None = None
    confined: bool = False
    after: Delivery | None = None
    """The turn before these, which must be stored first."""
    turns: tuple[TurnRecord, ...] = ()
    twins: tuple[Delivery, ...] = ()
    """Deliveries of the session's turns by a second route."""
    verdicts: tuple[Verdict, ...] = ()
    noted_to: Delivery | None = None
    asked_to: Delivery | None = None
    claimed: bool = False
    """Another machine has a chat model, which is to read these turns, or with none, the session."""
    ended: bool = False


class Standing(Record):
    revision: Count = 0
    kind: StandingKind
    target: Id | None = None
    """The memory that it was merged into or replaced by."""
    closed_at: Time | None = None
    similarity: float | None = None


class MemoryRecord(Record):
    identities: tuple[Id, ...] = Field(min_length=1)
    twin: Count = 0
    """Tells apart memories of one project that have the same text, kind and time."""
    project: Id
    session: SessionRef | None = None
    text: Text
    type: records.MemoryType
    source: records.Source
    importance: float
    at: Time
    reflection_kind: records.ReflectionKind | None = None
    note_kind: records.NoteKind | None = None
    written_by: records.Writer | None = None
    fallback: bool = False
    branch: Text | None = None
    paths: Text = ""
    standing: Standing
    pin: tuple[Count, bool] = (0, False)
    """How often it was unpinned, and whether it is pinned."""
    doubt: tuple[Count, bool] = (0, False)
    first_wording: Id | None = None
    apart: tuple[Id, ...] = ()
    evidence: tuple[TurnRef, ...] = ()
    source_ids: tuple[Text, ...] = ()
    harvest_keys: tuple[tuple[TurnRef, Text], ...] = ()
    """Each as its turn, and what follows the turn's id."""
    uses: tuple[tuple[Time, Literal["opened", "confirmed"]], ...] = ()
    changes: tuple[ChangeRecord, ...] = ()

    def as_memory(self, project_id: int, session_id: int | None = None) -> records.Memory:
        """Hidden, since its standing is applied once what that refers to has arrived."""
        return records.Memory(
            *(0, project_id, self.text, self.type, self.source, "hidden", self.importance, self.at),
            reflection_kind=self.reflection_kind,
            session_id=session_id,
            fallback=self.fallback,
            written_by=self.written_by,
            note_kind=self.note_kind,
            branch=self.branch,
            paths=self.paths,
        )


class Parcel(Record):
    """As much as one transaction merges. It holds every project that its records name."""

    projects: tuple[ProjectRecord, ...] = ()
    stretches: tuple[Stretch, ...] = ()
    memories: tuple[MemoryRecord, ...] = ()
    tombstones: tuple[Tombstone, ...] = ()
    bans: tuple[Ban, ...] = ()

    def model_post_init(self, _: object, /) -> None:
        named = {stretch.session.project for stretch in self.stretches}
        for memory in self.memories:
            named |= projects_of(memory)
        if named - {project.identities[0] for project in self.projects}:
            raise ValueError("a record names a project that the parcel lacks")


class Bundle(Record):
    """One file of a sync folder."""

    machine: Annotated[Text, Field(max_length=200)]
    replaces: tuple[Text, ...] = ()
    """Files that may now go, because this one has all that is left of them."""
    parcels: tuple[Parcel, ...] = ()


def turns_of(memory: MemoryRecord) -> list[TurnRef]:
    return [*memory.evidence, *(turn for turn, _ in memory.harvest_keys)]


def projects_of(memory: MemoryRecord) -> set[int]:
    sessions = [memory.session, *(turn.session for turn in turns_of(memory))]
    return {memory.project, *(session.project for session in sessions if session)}
