"""What the doors ask of the service."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from memoryd.agents import CLAUDE_CODE
from memoryd.schemas import records
from memoryd.schemas.agent_name import AgentName
from memoryd.schemas.model import Model
from memoryd.schemas.repository import Repository
from memoryd.schemas.values import Text as Text
from memoryd.schemas.values import storable


def _as_name(value: object) -> object:
    """One validator does both steps, since a turn has a dozen names and each call costs."""
    if not isinstance(value, str):
        return value
    if value.isspace():
        raise ValueError("it must not be blank")
    return value if value.isprintable() else storable(value)


def _in_range(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment


def _in_utc(moment: datetime) -> datetime:
    _in_range(moment)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _to_end_of_day(value: object) -> object:
    is_date = isinstance(value, str) and len(value) == len("2000-01-01") and value[4] == "-"
    return f"{value}T23:59:59.999" if is_date else value


Name = Annotated[str, Field(min_length=1, max_length=4096), BeforeValidator(_as_name)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
_ISO_FIRST = Field(union_mode="left_to_right")
Since = Annotated[Moment | Name, _ISO_FIRST]
Until = Annotated[Annotated[Moment, BeforeValidator(_to_end_of_day)] | Name, _ISO_FIRST]
Budget = Annotated[int, Field(ge=1, le=10_000_000, description="In tokens of four characters.")]


class Request(Model):
    pass


class ProjectIdentity(Request):
    """A project known by where it lives rather than by its name."""

    name: Name
    """What to call it if it is new."""
    keys: tuple[Name, ...] = Field(min_length=1, max_length=16)
    """Strongest first: `remote:HOST/PATH`, `git:COMMON_DIR`, `path:FOLDER`.

    `checkout:MARK` and `history:FIRST_COMMIT` find a repository whose other keys have changed.
    """


ProjectRef = Name | ProjectIdentity


class NewTurn(Request):
    project: ProjectRef
    session: Name
    source_id: Name
    role: records.Role
    text: Text
    at: Moment | None = None
    speaker: Name | None = None
    agent: Name | None = None
    """With an agent, the session is the same one whatever project it is filed under."""
    parent: Name | None = None
    """The session that started this one, if it is a subagent's."""
    form: records.Form | None = None
    """By default `result` for the role `tool`, and otherwise `message`."""
    tool: Name | None = None
    call_id: Name | None = None
    failed: bool = False
    route: Name = "transcript"
    """How it arrived. A turn that another route already delivered is not stored again."""
    file: Name | None = None
    """The transcript that it was read from."""
    author: records.Author | None = None
    """By default `person` for the role `user` outside a subagent's session, and else `agent`."""
    withdrawn: bool = False
    """The user took it back. Sending a stored turn again with this set marks it."""
    declined: bool = False
    """It is the result of a call that the user rejected or interrupted, so it has not failed."""
    branch: Name | None = None
    """The git branch that the session was on."""
    folder: Name | None = None
    """The session's working folder. The first one given is kept."""
    copied_from: Name | None = None
    """The session whose history this turn repeats. It is stored there, once."""
    portable_id: bool = False
    """A fork keeps this turn's id, so the same turn in another session is a copy."""
    former_id: Name | None = None
    """The id under which an earlier importer may have sent it."""


class AddTurns(Request):
    turns: list[NewTurn]
    dry_run: bool = False


class Remember(Request):
    text: Text
    project: ProjectRef
    type: records.MemoryType | None = None
    """By default `reflection` if there is a reflection kind, and otherwise `fact`."""
    source: records.Source = "api"
    reflection_kind: records.ReflectionKind | None = None
    importance: float | None = Field(default=None, ge=0, le=1)
    at: Moment | None = None
    replaces: Name | None = None
    source_id: Name | None = None
    """The sender's id for it. Sending the same one again, in a project, stores nothing."""
    fallback: bool = False
    """For a derive reflection: it was written because a chat model failed, and weighs less."""
    pinned: bool = False


class AddMemories(Request):
    memories: list[Remember]
    dry_run: bool = False


class Recall(Request):
    query: Text
    project: ProjectRef | None = None
    """Leave it out to search every project."""
    limit: int = Field(default=10, ge=1, le=1000)
    budget: Budget | None = None
    kinds: list[records.Kind] | None = None
    types: list[records.MemoryType] | None = None
    """Only memories of these types."""
    session: Name | None = None
    """A session's id, or `latest`. Its subagents' sessions are included."""
    since: Since | None = None
    """ISO 8601, or words such as "May", "last Tuesday" or "7 days ago"."""
    until: Until | None = None
    """The same. A date or a period is included whole."""
    timezone: Name | None = None
    """Of times given in words, as `Europe/Paris` or `+02:00`. By default, the daemon's."""
    file: Name | None = None
    """Only passages that name this file, or a path that ends in it."""
    copies: bool = False
    """Keep the hits that only repeat better ones."""
    strict: bool = False
    """Only hits that are clearly relevant, and none for a routine prompt such as "continue"."""


class Context(Request):
    project: ProjectRef
    session: Name | None = None
    """A session's id, or `latest`."""
    budget: Budget = 2500
    as_of: Annotated[datetime, AfterValidator(_in_range)] | None = None
    """A day, or a time of it. One that names no zone is in `timezone`."""
    timezone: Name | None = None
    """Of the dates in the text, as `Europe/Paris` or `+02:00`. By default, the daemon's."""
    repository: Repository | None = None
    """The state of the caller's checkout. By default, the daemon looks for one on its machine."""


class Preview(Request):
    project: ProjectRef
    agent: AgentName | None = None
    """By default, the one that last worked on the project."""
    timezone: Name | None = None
    """Of the dates in the text. By default the daemon's, as for a hook."""


class Show(Request):
    id: Name
    revive: bool = True
    """Whether opening an archived memory brings it back. A person who only looks says no."""


class ShowSession(Request):
    session: Name
    """A session's id, or `latest`."""
    project: ProjectRef | None = None


class Decide(Request):
    id: Name
    """A suggestion, a rule, or open work."""
    verdict: Literal["accept", "dismiss"]
    """`dismiss` drops a suggestion for good, retires a rule, and closes open work."""


MOST_PROPOSALS = 60


class Proposal(Request):
    """A change that a model would make to the notes."""

    action: records.Action = "add"
    id: Name | None = None
    """The note to replace or to close."""
    kind: records.NoteKind | None = None
    text: Text = ""
    """To replace open work with no text says that it is still open."""
    lasts: bool = False
    """Whether a rule reaches beyond the task in hand. If not, it is only suggested."""
    turns: list[int] = Field(default_factory=list)
    """Those that a chat model cites. memoryd finds the evidence itself, and tries these first."""


class Propose(Request):
    project: ProjectRef
    proposals: list[Proposal] = Field(min_length=1, max_length=MOST_PROPOSALS)


class ChangeNote(Request):
    action: records.Action
    id: Name | None = None
    """The note to replace or to close."""
    project: ProjectRef | None = None
    """For a new note."""
    kind: records.NoteKind | None = None
    text: Text = ""


class UndoNote(Request):
    id: Name


ChangeNumber = Annotated[int, Field(ge=1, lt=2**62)]


class ListChanges(Request):
    project: ProjectRef | None = None
    id: Name | None = None
    """A memory or a turn, whatever its project."""
    before: ChangeNumber | None = None
    """The last reply's `next`."""
    limit: int = Field(default=50, ge=1, le=1000)


class UndoChange(Request):
    number: ChangeNumber


class ListNotes(Request):
    project: ProjectRef
    ended: bool = False
    """Also those that were closed, replaced or hidden."""
    before: Name | None = None
    """The last reply's `next`."""
    limit: int = Field(default=200, ge=1, le=1000)


class Confirm(Request):
    id: Name
    """As a hook offered it."""
    project: ProjectRef


class MergeRules(Request):
    project: ProjectRef
    lines: list[Text] = Field(default_factory=list)
    """Those that the block has now."""


class FollowRules(Request):
    project: ProjectRef
    file: Name
    """Its path within the repository."""
    lines: list[Text]
    """Those of its block of rules."""


class FileHolds(Request):
    project: ProjectRef
    file: Name
    source_ids: list[Name]
    """Of all the memories that the file holds now."""


class Redact(Request):
    timeout: ClassVar[float] = 86_400
    model_config = ConfigDict(extra="forbid")  # A misspelt `dry_run` must not change the store.

    scrub_backups: bool = False
    """It changes nothing: the backups are always rewritten."""
    dry_run: bool = False


class Forget(Request):
    timeout: ClassVar[float] = 86_400
    # A misspelt `session` must not leave the whole project to be forgotten.
    model_config = ConfigDict(extra="forbid")

    id: Name | None = None
    session: Name | None = None
    """With its subagents' sessions."""
    project: ProjectRef | None = None
    """Alone, the whole project. Otherwise, where to look."""
    file: Name | None = None
    """The absolute path of a transcript, or of a folder of them."""
    source_ids: list[Name] | None = Field(default=None, min_length=1)
    """The project's memories that came with these, as a rules file's do."""
    text: Name | None = None
    """A string, wherever it is and in any case. It is kept out from then on."""
    scrub_backups: bool = False
    """Answer only once the backups are rewritten. Alone, finish that for earlier forgets."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _one_target(self) -> "Forget":
        targets = sum(map(bool, (self.id, self.session, self.file, self.source_ids, self.text)))
        if targets > 1 or not (targets or self.project or self.scrub_backups):
            raise ValueError("choose one of an id, a session, a project, a file and a text")
        if self.project and (self.id or self.text):
            raise ValueError("choose one: an id or a text is forgotten whatever its project")
        if self.text and len(self.text.strip()) < 3:
            raise ValueError("the text must have at least 3 characters")
        if self.source_ids and not self.project:
            raise ValueError("source_ids need a project")
        if self.file and not self.file.startswith("/"):
            raise ValueError("the file's path must be absolute")
        return self


class Pin(Request):
    id: Name
    pinned: bool = True


class Hide(Request):
    id: Name
    hidden: bool = True
    by: Literal["person", "agent"] = "person"


class CheckMemory(Request):
    id: Name


class Feedback(Request):
    id: Name
    verdict: Literal["helpful", "wrong"]
    by: Literal["person", "agent"] = "person"


class Edit(Request):
    id: Name
    text: Text
    source: Literal["api", "cli"] = "api"


class Unmerge(Request):
    id: Name


class Resolve(Request):
    id: Name
    """The memory that stands."""
    other: Name
    keep_both: bool = False
    """They do not conflict after all, so neither is superseded."""


MemoryFilter = Literal["all", "rules", "duplicates", "conflicts", "hidden", "suggestions", "ended"]


class ListMemories(Request):
    project: ProjectRef | None = None
    view: MemoryFilter = "all"
    """`all` is every memory that recall can find. `ended` were closed, retired or replaced."""
    ids: list[Name] | None = Field(default=None, max_length=1000)
    """Just these, in whatever state or project they are. Unknown ones are left out."""
    types: list[records.MemoryType] | None = None
    """Only memories of these types."""
    before: Name | None = None
    """The last reply's `next`."""
    limit: int = Field(default=50, ge=1, le=1000)


class ShowTimeline(Request):
    project: ProjectRef
    session: Name
    after: Name | None = None
    """The last reply's `next`."""
    before: Name | None = None
    """The last reply's `previous`, or `end` for the session's last turns."""
    around: Name | None = None
    """A turn to have near the top of the page."""
    limit: int = Field(default=100, ge=1, le=1000)
    whole_log: bool = False
    """Give all of the session's distillations, not only those of this page."""

    @model_validator(mode="after")
    def _one_place(self) -> "ShowTimeline":
        if sum(map(bool, (self.after, self.before, self.around))) > 1:
            raise ValueError("choose one of after, before and around")
        return self


class ShowHistory(Request):
    file: Name
    """A path, or the end of one."""
    former_names: dict[Name, Moment | None] = Field(default={}, max_length=100)
    """Its earlier paths, each with the time until which it had that one."""
    project: ProjectRef | None = None
    limit: int = Field(default=20, ge=1, le=1000)


class ListSessions(Request):
    project: ProjectRef | None = None
    query: Text | None = None
    """Only the sessions that are about this, the best match first."""
    timezone: Name | None = None
    """Of times that the query gives in words."""
    limit: int = Field(default=50, ge=1, le=100_000)


class RenameProject(Request):
    project: Name
    name: Name


class MergeProjects(Request):
    project: ProjectRef
    into: Name


class CreateToken(Request):
    # A misspelt `read_only` must not give a token that can write.
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[\w.@-]{1,64}$")
    projects: list[Name] = Field(min_length=1, max_length=1000)
    """`global` is included only if it is listed."""
    read_only: bool = False


class RevokeToken(Request):
    name: Name


class ChooseWorker(Request):
    worker: records.WorkerName


class Retry(Request):
    worker: records.WorkerName | None = None


class Wait(Request):
    timeout: float = Field(default=30, ge=0, le=3600)
    """Seconds after which to answer even if there is still a backlog."""


ExportKind = Literal[
    "header",
    "project",
    "project_key",
    "session",
    "turn",
    "turn_key",
    "memory",
    "memory_link",
    "memory_key",
    "memory_source",
    "rewording",
    "change",
    "ban",
    "tombstone",
    "conflict",
    "kept_apart",
    "distillation",
    "access",
    "end",
]
_LastId = Annotated[int, Field(ge=0, le=2**62)]


class LastIds(Request):
    """The highest id that each table had given out when an export began. Parents come last."""

    accesses: _LastId
    distillations: _LastId
    memories: _LastId
    turns: _LastId
    sessions: _LastId
    projects: _LastId


class Export(Request):
    kind: ExportKind = "header"
    after: int = Field(default=0, ge=0, lt=2**63)
    then: Annotated[int, Field(ge=-(2**63), lt=2**63, strict=True)] | Text | None = None
    """The rest of the last row's key, where that has two parts."""
    until: LastIds = Field(
        default_factory=lambda: LastIds(**dict.fromkeys(LastIds.model_fields, 2**62))
    )
    lines: int = Field(default=0, ge=0)
    """How many came before this page."""


class Load(Request):
    digest: Name
    """The same for every batch of one export, and for no other export."""
    after: int = Field(default=0, ge=0)
    """How many lines come before these."""
    lines: list[dict[str, Any]] = Field(default=[], max_length=10_000)


class Merge(Request):
    timeout: ClassVar[float] = 86_400  # What it forgets is looked for in the whole store.

    parcel: dict[str, Any]
    dry_run: bool = False


class Sync(Request):
    timeout: ClassVar[float] = 86_400
    model_config = ConfigDict(extra="forbid")  # A misspelt `keep_local` must not send a project.

    folder: Name | None = None
    """On the daemon's machine, where it is made the first time. By default, `sync.folder`."""
    keep_local: tuple[Name, ...] = ()
    """Projects that are not sent, besides those in `sync.keep_local`."""
    tool_output: bool = True
    """False keeps the results of tool calls back, whatever `sync.tool_output` says."""


class Nothing(Request):
    pass


class Upkeep(Request):
    # How long a client waits: the work grows with the store.
    timeout: ClassVar[float] = 86_400


class HookEvent(Request):
    """An event as the agent wrote it. Other fields are ignored."""

    hook_event_name: Name
    session_id: Name
    cwd: Text | None = None
    transcript_path: Text | None = None
    agent_id: Text | None = None
    """Set inside a subagent."""
    source: Text | None = None
    prompt: Text | None = None
    last_assistant_message: Text | None = None
    tool_name: Text | None = None
    tool_input: Any = None
    tool_response: Any = None
    error: Text | None = None
    is_interrupt: bool | None = None


class Hook(Request):
    agent: AgentName = CLAUDE_CODE.name
    id: Name
    """The sender's id for the event. Sending it again stores nothing."""
    event: HookEvent
    root: Name | None = None
    """The project's folder on another machine. With it, no path is read on this one."""
    origin: Text | None = None
    """The URL of that folder's git remote."""
    first_commit: Name | None = None
    """The commit that its history begins with."""
    repository: Repository | None = None
    """Its state, for a briefing."""
    seconds: float | None = Field(default=None, gt=0, le=60)
    """How long the sender waits for the answer."""
    spooled_at: Moment | None = None
    """Set if the event comes late. It is then captured, and not answered."""
