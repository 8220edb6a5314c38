"""What the service answers. These are the HTTP API's replies, and what `--json` prints."""

# ruff: noqa: RUF012 (pydantic copies a default for each instance)
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field

from memoryd.schemas import records
from memoryd.schemas.model import Model
from memoryd.schemas.records import Occasion
from memoryd.schemas.requests import Export


class Reply(Model):
    pass


class TurnsAdded(Reply):
    stored: int
    skipped: int
    """Already known."""
    empty: int = 0
    """Nothing was left once harness text was stripped."""
    excluded: int = 0
    """Of a project in the setting `capture.exclude`."""


class MemoriesAdded(Reply):
    stored: int
    skipped: int
    """Already known by their `source_id`."""


class Remembered(Reply):
    id: str
    outcome: Literal["stored", "duplicate", "queued"]
    duplicate_of: str | None = None
    similarity: float | None = None
    conflicts_with: list[str] = []


class Checked(Remembered):
    state: records.State
    """Its own, or its original's if it is a duplicate."""
    rule: bool
    """It is an inherit rule."""
    checked: bool
    """Whether it is a note that only a person, or a writer through the checker, may end."""
    replaced_rule: bool
    """It took the place of an inherit rule, which would return if it were marked wrong."""


class Hit(Reply):
    id: str
    kind: records.Kind
    text: str
    score: float
    signals: dict[str, float]
    """Each signal's part of the score."""
    project: str
    session: str | None = None
    source_id: str | None = None
    at: datetime
    label: str
    """What it is, in a word or two: `user`, `Bash result`, `decision`, `reflection:Inherit`."""
    newer: list[str] = []
    """Newer memories that may conflict with it or correct it, or a later turn that denies it."""
    doubted: bool = False
    """Someone said that this memory or turn is wrong."""
    ended: Literal["closed", "replaced", "abandoned"] | None = None
    """A note was closed or replaced. A turn was an attempt that its problem outlasted."""
    ended_by: str | None = None
    """The note that stands in its place, or the turn that ended the problem."""
    writer: records.Writer | None = None
    """Who wrote this memory."""
    sources: list[str] = []
    """The first few turns that this memory rests on."""


class Recalled(Reply):
    hits: list[Hit]
    notice: str | None = None
    """Why the search was less than complete, if it was."""
    remark: str | None = None
    """What to know before reading the hits, such as that none answers the question."""


class BriefingLine(Reply):
    text: str
    source: str | None
    """The id of the memory or turn that it rests on."""
    at: datetime | None
    session: str | None
    """Set for the heading of a session's lines."""


class ContextText(Reply):
    text: str
    blocks: dict[str, list[BriefingLine]] = {}
    """The lines of the text, by the tag of their block."""


class Previewed(ContextText):
    agent: str
    folder: str | None
    """Where the session is taken to start, if the project has a folder on the daemon's machine."""


class TurnView(Reply):
    kind: Literal["turn"] = "turn"
    id: str
    project: str
    session: str
    agent: str | None
    source_id: str
    role: records.Role
    form: records.Form
    speaker: str | None
    tool: str | None
    call_id: str | None
    failed: bool
    author: records.Author
    withdrawn: bool
    declined: bool
    doubted: bool = False
    """It was marked wrong, so no briefing or hint quotes it."""
    label: str
    at: datetime
    text: str


class MemoryView(Reply):
    kind: Literal["memory"] = "memory"
    id: str
    project: str
    session: str | None
    type: records.MemoryType
    reflection_kind: records.ReflectionKind | None
    source: records.Source
    state: records.State
    importance: float
    pinned: bool
    doubted: bool
    suggestion: bool
    """It is not a rule, but was suggested as one: it waits, has lapsed, or was dismissed."""
    demoted: bool
    """It is a suggestion that an earlier release had adopted as a rule."""
    note: records.NoteKind | None
    """What kind of note it is, if it is one."""
    writer: records.Writer
    branch: str | None
    paths: list[str]
    """The files that it is about."""
    fallback: bool
    duplicate_of: str | None
    similarity: float | None
    superseded_by: str | None
    conflicts_with: list[str]
    uses: int
    label: str
    at: datetime
    text: str


class LineView(Reply):
    kind: records.LineKind
    text: str
    at: datetime
    score: float
    turns: list[str]


class DistillationView(Reply):
    kind: Literal["distillation"] = "distillation"
    id: str
    project: str
    session: str
    generation: int
    archived: bool
    importance: float
    first_turn: str
    last_turn: str
    lines: list[LineView]
    ledger: dict[str, float]
    label: str
    at: datetime
    text: str


class Shown(Reply):
    item: TurnView | MemoryView | DistillationView
    before: list[TurnView] = []
    after: list[TurnView] = []
    sources: list[TurnView | MemoryView] = []
    """For a memory: the turns that it came from, and the duplicates merged into it."""


class Holder(Reply):
    id: str
    project: str
    excerpt: str


class Forgotten(Reply):
    dry_run: bool = False
    sessions: int = 0
    turns: int = 0
    memories: int = 0
    distillations: int = 0
    promoted: int = 0
    """Duplicates from other sources that take the place of a forgotten memory."""
    ids: list[str]
    """The first 20 of all that went."""
    sources: list[str] = []
    """Up to 20 turns that a forgotten memory was drawn from. They stay."""
    excerpt: str | None = None
    """In a dry run for an id, the start of its text."""
    backups: list[str] = []
    """Those that still hold some of it, or cannot be read. In a dry run, those to rewrite."""
    warning: str | None = None
    """Why the store's files could not be cleared of it at once, or what else still holds it."""
    masked: int = 0
    """For a text, the turns that stay with `[FORGOTTEN]` in its place."""
    holders: list[Holder] = []
    """In a dry run for a text, every item that holds it."""
    titles: list[str] = []
    """For a text, the titles of sessions that hold it, masked."""
    also_in: list[str] = []
    """For an id, up to 20 other turns and memories that hold the same text. They stay."""
    restored: list[str] = []
    """Up to 20 memories that a forgotten one had replaced, and that are current again."""
    scrubbed: list[str] = []
    """The backups that were rewritten without it."""
    travels: bool = False
    """Whether this store syncs, so that other machines will forget it too."""


class ProjectView(Reply):
    name: str
    keys: list[str]
    sessions: int
    turns: int
    memories: int
    last_at: datetime | None


class Projects(Reply):
    projects: list[ProjectView]


class TokenView(Reply):
    name: str
    projects: list[str]
    read_only: bool
    created_at: datetime


class TokenCreated(TokenView):
    token: str
    """The secret. Only its digest is kept."""


class Tokens(Reply):
    tokens: list[TokenView]


class SessionView(Reply):
    id: str
    short_id: str
    """The start of a long id, which is accepted in its place."""
    project: str
    agent: str | None
    parent: str | None
    started_at: datetime
    last_at: datetime
    turns: int
    title: str
    """That of its handoff, or else the start of its first message."""
    outcome: str | None = None
    """The chief thing that it got done, from its handoff."""
    branch: str | None
    folder: str | None
    covered: bool = False
    """Whether a writer wrote notes for it."""


# Faded open work is still open, but too old to be volunteered.
Standing = Literal["current", "faded", "closed", "replaced", "hidden"]


class ChangeView(Reply):
    number: int
    at: datetime
    writer: records.Writer
    action: records.ChangeAction
    id: str
    """The memory or turn that was changed."""
    replaced: str | None
    """The other memory: the one that it replaced, was kept beside, or was parted from."""
    undone: bool
    machine: str | None = None
    """The other machine on which it was made."""


class ChangeEntry(ChangeView):
    item: MemoryView | TurnView
    """As it is now. Of a turn's text, only the start."""
    other: MemoryView | None
    can_undo: bool
    """False once it is undone, and while a later change stands in the way."""


class Changes(Reply):
    changes: list[ChangeEntry]
    next: int | None


class NoteView(MemoryView):
    standing: Standing
    evidence: list[str]
    """The turns that it rests on."""
    changes: list[ChangeView]
    """Oldest first."""


class Notes(Reply):
    notes: list[NoteView]
    next: str | None


class NoteOutcome(Reply):
    result: records.NoteResult
    id: str | None
    reason: str | None


class Proposed(Reply):
    outcomes: list[NoteOutcome]
    """One for each proposal, in order."""


class WeekStatus(Reply):
    """The last seven days."""

    chat_tokens: int
    """Spent on the chat model."""
    agent_tokens: int
    """In the notes that agents wrote."""
    given_tokens: int
    """In the lines that hooks gave to agents."""
    sessions: int
    covered: int
    """The sessions for which a writer wrote notes."""


class ChatEstimate(Reply):
    """The tokens that a chat model would take to write notes."""

    sessions: int
    """How many were measured."""
    session_tokens: int
    week_tokens: int
    first_tokens: int
    """For the history that is already stored."""


class HandoffLine(Reply):
    kind: records.ToldKind
    text: str
    at: datetime
    turns: list[str]


class HandoffView(Reply):
    title: str
    branch: str | None
    final: bool
    """False while the session is running."""
    lines: list[HandoffLine]


class GivenLine(Reply):
    id: str
    """The memory or turn that it quotes."""
    text: str
    why: Occasion
    at: datetime
    doubted: bool = False
    """It quotes a turn that is now marked wrong."""


class SessionReport(Reply):
    session: SessionView
    handoff: HandoffView | None
    given: list[GivenLine]


class Sessions(Reply):
    sessions: list[SessionView]


class FileChange(Reply):
    """The edits to a file that one request led to."""

    at: datetime
    path: str
    session: SessionView
    edits: list[str]
    """The ids of their turns."""
    why: str | None
    """The request."""
    outcome: str | None
    """What the agent then said that it had done."""
    commit: str | None
    """The short hash and the subject of the session's next commit that took the file."""


class History(Reply):
    changes: list[FileChange]
    more: bool
    """Whether there are older ones beyond the limit."""


class Memories(Reply):
    memories: list[MemoryView]
    related: list[MemoryView]
    """The originals and rivals that they point to."""
    next: str | None


class Timeline(Reply):
    session: SessionView
    turns: list[TurnView]
    distillations: list[DistillationView]
    previous: str | None = None
    next: str | None


class DayCount(Reply):
    day: date
    first_at: datetime
    last_at: datetime
    turns: int
    memories: int


class BacklogSample(Reply):
    at: datetime
    backlog: int


class Growth(Reply):
    days: list[DayCount]
    """What happened on each day, in UTC, oldest first. Empty days are left out."""
    backlog: list[BacklogSample]


class SetAside(Reply):
    worker: records.WorkerName
    item: str
    attempts: int
    error: str


WorkerState = Literal["running", "paused", "restarting", "blocked", "stopped"]


class NodeStatus(Reply):
    host: str
    pid: int
    api: bool
    workers: bool


class WorkerStatus(Reply):
    state: WorkerState
    """`blocked` waits for the model; `stopped` means that no daemon runs it."""
    backlog: int
    set_aside: int
    last_run: datetime | None
    last_error: str | None
    seconds_left: float | None = None
    """An estimate, once the backlog has been seen to shrink."""


class Counts(Reply):
    turns: int
    memories: int
    distillations: int
    sessions: int
    projects: int


class ModelStatus(Reply):
    name: str
    state: Literal["not loaded", "loading", "ready", "unavailable"]
    error: str | None = None


class ChatStatus(Reply):
    model: str | None
    tokens_today: int
    daily_tokens: int
    calls: int
    """Under way now."""
    resting: bool
    """It failed lately, and is not being asked for now."""
    error: str | None
    """Why its last answer was not used."""


class MqttStatus(Reply):
    broker: str
    """Without its user or password."""
    inbound: bool
    connected: bool = False
    error: str | None = None
    """Why it is not connected."""
    accepted: int = 0
    """Inbound messages since the daemon started, redeliveries included."""
    refused: int = 0
    refusal: str | None = None
    """Why the last one was refused."""


class TaskFailure(Reply):
    name: str
    error: str
    """The latest one."""
    count: int
    when: datetime


class MachineStatus(Reply):
    """Another machine that shares this memory through a folder."""

    name: str
    last_heard: datetime
    """When this machine last found something new from it, by this machine's clock."""
    problem: str | None = None
    """Why some of what it wrote is left for later."""


class Status(Reply):
    version: str
    store: str
    loss: str | None = None
    """If the store was deleted or emptied and backups of it remain, how to get it back."""
    demoted_rules: int = 0
    """How many rules of an earlier release became suggestions, and wait for review."""
    counts: Counts
    workers: dict[records.WorkerName, WorkerStatus]
    nodes: list[NodeStatus] = []
    """The live daemons on a PostgreSQL store."""
    machines: list[MachineStatus] = []
    """The other machines that this one syncs with."""
    model: ModelStatus
    llm: ChatStatus | None = None
    """The chat model, if one is set."""
    week: WeekStatus | None = None
    mqtt: MqttStatus | None = None
    """The bridge, if a daemon runs one."""
    set_aside: list[SetAside]
    """The first hundred."""
    side_requests: dict[str, int] = {}
    """Those that the gateway has passed on since the daemon started, by their reasons."""
    failed_tasks: list[TaskFailure] = []
    """The background tasks that have failed since the daemon started."""


class Waited(Reply):
    done: bool
    status: Status


class RulesBlock(Reply):
    lines: list[str]
    added: int
    removed: int


class Retired(Reply):
    retired: int


class Retried(Reply):
    items: int


class Loaded(Reply):
    lines: int
    """How many lines of the export the store now has."""
    in_use: bool = False
    """The store holds other data, so the export is to be merged instead."""


class Merged(Reply):
    turns: int
    memories: int
    forgotten: int
    """Turns and memories here that the export's store had forgotten, in whole or in part."""
    going: list[str] = []
    """In a dry run, the first 20 of those."""
    waiting: bool
    """Whether some of the parcel needs another, and so is to be sent again after that."""


class Synced(Reply):
    folder: str
    encrypted: bool
    turns_received: int
    memories_received: int
    turns_sent: int
    memories_sent: int
    """New ones, and those about which something has changed."""
    forgotten: int
    """Turns and memories here that another machine had forgotten, in whole or in part."""
    rewritten: int
    """Files out of which something forgotten was taken."""
    left: list[str]
    """Each file that is left for later, and why."""
    machines: list[MachineStatus]


class RulesFollowed(Reply):
    added: int = 0
    retired: int = 0


class ExportPage(Reply):
    rows: list[dict[str, Any]]
    next: Export | None
    """The request for the following page."""


class BackedUp(Reply):
    file: str
    bytes: int


class Redacted(Reply):
    """How many items held a secret."""

    dry_run: bool
    turns: int
    memories: int
    distillations: int
    edits: int
    ids: list[str]
    """The first 20 of the memories and turns."""
    backups: list[str] = []
    """Those that still hold secrets, or cannot be read."""
    scrubbed: list[str] = []
    warning: str | None = None


class Reindexed(Reply):
    before: Counts
    after: Counts
    items: int
    corrected: int
    """Items whose passages were made anew. Their vectors follow in the background."""
    mended: bool
    """Whether one of the database's indexes was damaged."""


class HookOutput(Reply):
    output: str = Field(default="", description="What the hook prints: JSON, or nothing.")
