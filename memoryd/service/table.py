"""The table of the service's functions, and the one way to call them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Concatenate, ParamSpec

from memoryd.schemas import operations
from memoryd.schemas.operations import Access, Operation, ReplyT, RequestT
from memoryd.service import (
    admin,
    backups,
    changes,
    corrections,
    files,
    forget,
    gateway,
    handoffs,
    history,
    memories,
    notes,
    notes_cost,
    projects,
    recall,
    reindex,
    rules,
    secrets,
    sessions,
    sync,
    team_rules,
    tokens,
    turns,
)
from memoryd.service.grants import Grant
from memoryd.service.hooks import events, previewing
from memoryd.service.runtime import Result, Runtime
from memoryd.service.transfer import export, load

P = ParamSpec("P")

FUNCTIONS: dict[Operation[Any, Any], Callable[[Runtime, Grant, Any], Awaitable[Any]]] = {
    operations.ADD_TURNS: turns.add_turns,
    operations.REMEMBER: memories.remember,
    operations.ADD_MEMORIES: memories.add_memories,
    operations.CHECK_MEMORY: memories.check_memory,
    operations.PIN: corrections.pin,
    operations.HIDE: corrections.hide,
    operations.EDIT: corrections.edit,
    operations.UNMERGE: corrections.unmerge,
    operations.RESOLVE: corrections.resolve,
    operations.FEEDBACK: corrections.feedback,
    operations.MEMORIES: recall.list_memories,
    operations.TIMELINE: recall.timeline,
    operations.SESSION: handoffs.show_session,
    operations.DECIDE: rules.decide,
    operations.CONFIRM: rules.confirm,
    operations.MERGE_RULES: files.merge_rules,
    operations.FOLLOW_RULES: team_rules.follow_rules,
    operations.FILE_HOLDS: files.file_holds,
    operations.NOTES: notes.list_notes,
    operations.PROPOSE: notes.propose,
    operations.CHANGE_NOTE: notes.change_note,
    operations.UNDO_NOTE: notes.undo,
    operations.CHANGES: changes.list_changes,
    operations.UNDO_CHANGE: changes.undo_change,
    operations.ESTIMATE: notes_cost.estimate,
    operations.PREVIEW: previewing.preview,
    operations.GROWTH: recall.growth,
    operations.RECALL: recall.recall,
    operations.CONTEXT: recall.context,
    operations.SHOW: recall.show,
    operations.HOOK: events.answer_hook,
    operations.FORGET: forget.forget,
    operations.PROJECTS: projects.list_projects,
    operations.HISTORY: history.file_history,
    operations.SESSIONS: sessions.list_sessions,
    operations.RENAME_PROJECT: projects.rename_project,
    operations.MERGE_PROJECTS: projects.merge_projects,
    operations.CREATE_TOKEN: tokens.create_token,
    operations.TOKENS: tokens.list_tokens,
    operations.REVOKE_TOKEN: tokens.revoke_token,
    operations.STATUS: admin.status,
    operations.PAUSE: admin.pause,
    operations.RESUME: admin.resume,
    operations.RETRY: admin.retry,
    operations.WAIT: admin.wait,
    operations.EXPORT: export.export,
    operations.LOAD: load.load,
    operations.MERGE: sync.merge,
    operations.SYNC: sync.sync,
    operations.BACKUP: backups.backup,
    operations.REDACT: secrets.redact,
    operations.REINDEX: reindex.reindex,
}

# The gateway's functions have no route, but pass the same check.
_ACCESS: dict[object, tuple[Access, str]] = {
    **{function: (op.access, f"`{op.name}`") for op, function in FUNCTIONS.items()},
    **dict.fromkeys(gateway.FUNCTIONS, ("write", "the gateway")),
}


@dataclass(frozen=True)
class Caller:
    """The service as one grant sees it, in this process."""

    runtime: Runtime
    grant: Grant
    to_daemon: ClassVar[bool] = False

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT:
        reply: ReplyT = await self.run(FUNCTIONS[operation], request)
        return reply

    async def run(
        self,
        function: Callable[Concatenate[Runtime, Grant, P], Awaitable[Result]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result:
        """Call a function of the table, if the grant allows it."""
        self.grant.require(*_ACCESS[function])
        return await function(self.runtime, self.grant, *args, **kwargs)
