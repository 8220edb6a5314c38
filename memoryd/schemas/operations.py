"""Everything the service can do. Each operation is a route, and a line in `service/table.py`."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from memoryd.schemas import replies, requests

RequestT = TypeVar("RequestT", bound=requests.Request)
ReplyT = TypeVar("ReplyT", bound=replies.Reply)

# Who may call an operation: the home's own token, also named tokens that can write, or any token.
# One that is open to named tokens must keep to the grant that it is given.
Access = Literal["owner", "write", "read"]


@dataclass(frozen=True)
class Operation(Generic[RequestT, ReplyT]):
    name: str
    path: str
    request: type[RequestT]
    reply: type[ReplyT]
    writes: bool = True
    access: Access = "owner"

    @property
    def method(self) -> Literal["GET", "POST"]:
        return "GET" if self.request is requests.Nothing else "POST"


def _query(
    name: str, path: str, request: type[RequestT], reply: type[ReplyT]
) -> Operation[RequestT, ReplyT]:
    """An operation that changes nothing, and is open to any token."""
    return Operation(name, path, request, reply, writes=False, access="read")


def _change(
    name: str, path: str, request: type[RequestT], reply: type[ReplyT]
) -> Operation[RequestT, ReplyT]:
    """An operation that is open to any token that can write."""
    return Operation(name, path, request, reply, access="write")


ADD_TURNS = _change("add_turns", "/api/turns", requests.AddTurns, replies.TurnsAdded)
REMEMBER = _change("remember", "/api/memories", requests.Remember, replies.Remembered)
ADD_MEMORIES = _change(
    "add_memories", "/api/memories/batch", requests.AddMemories, replies.MemoriesAdded
)
PIN = _change("pin", "/api/memories/pin", requests.Pin, replies.MemoryView)
HIDE = _change("hide", "/api/memories/hide", requests.Hide, replies.MemoryView)
CHECK_MEMORY = _query("check_memory", "/api/memories/check", requests.CheckMemory, replies.Checked)
EDIT = _change("edit", "/api/memories/edit", requests.Edit, replies.Remembered)
UNMERGE = _change("unmerge", "/api/memories/unmerge", requests.Unmerge, replies.MemoryView)
RESOLVE = _change("resolve", "/api/memories/resolve", requests.Resolve, replies.MemoryView)
MEMORIES = _query("memories", "/api/memories/list", requests.ListMemories, replies.Memories)
TIMELINE = _query("timeline", "/api/timeline", requests.ShowTimeline, replies.Timeline)
SESSION = _query("session", "/api/session", requests.ShowSession, replies.SessionReport)
DECIDE = _change("decide", "/api/rules/decide", requests.Decide, replies.MemoryView)
CONFIRM = _change("confirm", "/api/rules/confirm", requests.Confirm, replies.MemoryView)
MERGE_RULES = _query("merge_rules", "/api/rules/block", requests.MergeRules, replies.RulesBlock)
FOLLOW_RULES = _change(
    "follow_rules", "/api/rules/follow", requests.FollowRules, replies.RulesFollowed
)
FILE_HOLDS = _change("file_holds", "/api/memories/file", requests.FileHolds, replies.Retired)
NOTES = _query("notes", "/api/notes/list", requests.ListNotes, replies.Notes)
PROPOSE = _change("propose", "/api/notes/propose", requests.Propose, replies.Proposed)
CHANGE_NOTE = _change("change_note", "/api/notes/change", requests.ChangeNote, replies.NoteView)
UNDO_NOTE = _change("undo_note", "/api/notes/undo", requests.UndoNote, replies.NoteView)
CHANGES = _query("changes", "/api/changes", requests.ListChanges, replies.Changes)
UNDO_CHANGE = _change("undo_change", "/api/changes/undo", requests.UndoChange, replies.ChangeEntry)
ESTIMATE = Operation(
    "estimate", "/api/notes/estimate", requests.Nothing, replies.ChatEstimate, writes=False
)
HISTORY = _query("history", "/api/history", requests.ShowHistory, replies.History)
GROWTH = _query("growth", "/api/growth", requests.Nothing, replies.Growth)
FEEDBACK = _change("feedback", "/api/feedback", requests.Feedback, replies.Shown)
RECALL = _query("recall", "/api/recall", requests.Recall, replies.Recalled)
CONTEXT = _query("context", "/api/context", requests.Context, replies.ContextText)
PREVIEW = _query("preview", "/api/context/preview", requests.Preview, replies.Previewed)
# Opening an item counts as using it, which is a write.
SHOW = Operation("show", "/api/show", requests.Show, replies.Shown, access="read")
HOOK = Operation("hook", "/api/hook", requests.Hook, replies.HookOutput, access="read")
FORGET = _change("forget", "/api/forget", requests.Forget, replies.Forgotten)
STATUS = _query("status", "/api/status", requests.Nothing, replies.Status)
PROJECTS = _query("projects", "/api/projects", requests.Nothing, replies.Projects)
RENAME_PROJECT = Operation(
    "rename_project", "/api/projects/rename", requests.RenameProject, replies.ProjectView
)
MERGE_PROJECTS = Operation(
    "merge_projects", "/api/projects/merge", requests.MergeProjects, replies.ProjectView
)
SESSIONS = _query("sessions", "/api/sessions", requests.ListSessions, replies.Sessions)
CREATE_TOKEN = Operation(
    "create_token", "/api/tokens/create", requests.CreateToken, replies.TokenCreated
)
TOKENS = Operation("tokens", "/api/tokens", requests.Nothing, replies.Tokens, writes=False)
REVOKE_TOKEN = Operation(
    "revoke_token", "/api/tokens/revoke", requests.RevokeToken, replies.TokenView
)
PAUSE = Operation("pause", "/api/workers/pause", requests.ChooseWorker, replies.WorkerStatus)
RESUME = Operation("resume", "/api/workers/resume", requests.ChooseWorker, replies.WorkerStatus)
RETRY = Operation("retry", "/api/workers/retry", requests.Retry, replies.Retried)
WAIT = Operation("wait", "/api/wait", requests.Wait, replies.Waited)
EXPORT = Operation("export", "/api/export", requests.Export, replies.ExportPage, writes=False)
LOAD = Operation("load", "/api/load", requests.Load, replies.Loaded)
MERGE = Operation("merge", "/api/merge", requests.Merge, replies.Merged)
SYNC = Operation("sync", "/api/sync", requests.Sync, replies.Synced)
BACKUP = Operation("backup", "/api/backup", requests.Upkeep, replies.BackedUp)
REDACT = Operation("redact", "/api/redact", requests.Redact, replies.Redacted)
REINDEX = Operation("reindex", "/api/reindex", requests.Upkeep, replies.Reindexed)

ALL = tuple(value for value in list(globals().values()) if isinstance(value, Operation))
