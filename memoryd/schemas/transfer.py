"""The lines of an export. Each has a `kind`, and under `stored` the values that restore it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError

from memoryd.schemas import records
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.requests import ExportKind, LastIds, Name, Text

VERSION = 1

# Older exports have lines of this kind. It only indexed their turns, so loading passes over it.
RetiredKind = Literal["directive"]

Id = Annotated[int, Field(ge=1, lt=2**62)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Hash = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Time = Annotated[float, Field(gt=-62_135_596_800, lt=253_402_300_800)]  # The years 1 to 9999.


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Header(Stored):
    last_ids: LastIds


class Project(Stored):
    id: Id
    name: Name


class ProjectKey(Stored):
    project_id: Id
    key: Text


class Session(Stored):
    id: Id
    project_id: Id
    agent: Text
    name: Text
    parent: Text | None
    started_at: Time
    last_at: Time
    quiet_since: Time
    turns: Count
    waiting_tokens: Count
    distilled_to: Count
    sealed_to: Count
    revision: Count
    under_pressure: bool
    branch: Text | None = None
    folder: Text | None = None
    filed_by: Hash = 0
    noted_to: Count = 0
    asked_to: Count = 0
    left_to: Count = 0
    ran_elsewhere: bool = False
    former_keys: bool = True
    """An export that does not say comes from format 1 or 2."""


class Turn(Stored):
    id: Id
    session_id: Id
    source_id: Text
    role: records.Role
    form: records.Form
    at: Time
    speaker: Text | None
    tool: Text | None
    call_id: Text | None
    failed: bool
    tokens: Count
    file: Text | None
    text: Text
    author: records.Author | None = None
    """An export from before authors were recorded has none."""
    withdrawn: bool = False
    declined: bool = False


class TurnKey(Stored):
    session_id: Id
    source_id: Text
    route: Text
    fingerprint: Hash


class Memory(Stored):
    id: Id
    project_id: Id
    session_id: Id | None
    type: records.MemoryType
    reflection_kind: records.ReflectionKind | None
    source: records.Source
    state: records.State
    importance: float
    at: Time
    pinned: bool
    doubted: bool
    fallback: bool
    similarity: float | None
    closed_at: Time | None
    normal_hash: Hash
    signature_hash: Hash
    text: Text
    judged: bool = False
    written_by: records.Writer | None = None
    note_kind: records.NoteKind | None = None
    branch: Text | None = None
    paths: Text = ""
    revision: Annotated[int, Field(ge=-1, lt=2**62)] = 0
    unpins: Count = 0
    undoubts: Count = 0
    demoted_at: Time | None = None
    announced: bool = False


class MemoryLink(Stored):
    """These follow all the memories, since one may point to a later one."""

    id: Id
    duplicate_of: Id | None
    replaces: Id | None
    superseded_by: Id | None


class MemoryKey(Stored):
    project_id: Id
    source_id: Text
    memory_id: Id


class MemorySource(Stored):
    memory_id: Id
    turn_id: Id


class Rewording(Stored):
    memory_id: Id
    first_id: Id


class Change(Stored):
    at: Time
    writer: records.Writer
    action: records.ChangeAction
    memory_id: Id | None
    old_id: Id | None
    undone_at: Time | None
    turn_id: Id | None = None
    was_pinned: bool = False
    was_doubted: bool = False
    machine: Text | None = None


class Ban(Stored):
    length: Annotated[int, Field(ge=1, le=2**16)]
    sieve: Count
    digest: Text


class Tombstone(Stored):
    digest: Id
    at: Time


class Conflict(Stored):
    memory_id: Id
    other_id: Id
    judged: bool = False


class KeptApart(Stored):
    memory_id: Id
    other_id: Id


class Distillation(Stored):
    id: Id
    session_id: Id
    generation: Count
    archived: bool
    first_turn: Count
    last_turn: Count
    started_at: Time
    ended_at: Time
    source_tokens: Count
    importance: float
    lines: Json[list[tuple[records.LineKind, Text, Time, float, tuple[Id, ...]]]]
    ledger: Json[dict[Text, float]]


class Access(Stored):
    id: Id
    kind: records.Kind
    item_id: Id
    reason: Text
    at: Time


class End(Stored):
    lines: Count
    """How many came before this one."""


SHAPES: dict[ExportKind, type[Stored]] = {
    "header": Header,
    "project": Project,
    "project_key": ProjectKey,
    "session": Session,
    "turn": Turn,
    "turn_key": TurnKey,
    "memory": Memory,
    "memory_link": MemoryLink,
    "memory_key": MemoryKey,
    "memory_source": MemorySource,
    "rewording": Rewording,
    "change": Change,
    "ban": Ban,
    "tombstone": Tombstone,
    "conflict": Conflict,
    "kept_apart": KeptApart,
    "distillation": Distillation,
    "access": Access,
    "end": End,
}


def parse_line(
    line: Mapping[str, Any], number: int
) -> tuple[ExportKind | RetiredKind, dict[str, Any]]:
    """A line's kind and its checked values. Lines are numbered from 1."""
    if line.get("kind") == "directive" and number > 1:
        return "directive", {}
    kind, stored = next((k for k in SHAPES if k == line.get("kind")), None), line.get("stored")
    if kind == "header" and line.get("memoryd_export") != VERSION:
        raise InvalidInputError(f"this memoryd reads only exports of version {VERSION}: upgrade it")
    if kind is None or not isinstance(stored, dict) or (kind == "header") != (number == 1):
        raise InvalidInputError(f"line {number} does not belong there in an export")
    try:
        checked = SHAPES[kind].model_validate({**stored, "text": line.get("text")})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInputError(f"line {number}: {fault['loc'][0]}: {fault['msg']}") from None
    return kind, checked.model_dump()
