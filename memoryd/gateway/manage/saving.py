"""Edits on their way to the store. They apply at once, since the writer may be busy for long."""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
import structlog
from cachetools import LRUCache

from memoryd.gateway.manage.edits import Cut, Edits
from memoryd.schemas.errors import StoreError
from memoryd.service import gateway as service
from memoryd.service.gateway import Conversation
from memoryd.service.table import Caller
from memoryd.store.tables.gateway import StoredEdit

SAVING = "gateway edits"
MOST_CONVERSATIONS = 1000
# A free writer commits within this, so that the edit outlives a crash during its request.
COMMIT_SECONDS = 0.1

log = structlog.get_logger()


class _Unsaved(NamedTuple):
    edit: StoredEdit
    deletions: int


@dataclass
class _Backlog:
    caller: Caller
    conversation: Conversation
    unsaved: list[_Unsaved] = field(default_factory=list)
    task: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Task[None]:
        if self.task is None or self.task.done():
            self.task = self.caller.runtime.tasks.spawn(SAVING, self._save())
        return self.task

    async def _save(self) -> None:
        """In order, since an edit may replace an earlier one."""
        run = self.caller.run
        try:
            while self.unsaved:
                edit, deletions = self.unsaved[0]
                if deletions == await run(service.deletions):
                    await run(service.store_edit, self.conversation, edit, deletions)
                del self.unsaved[0]
        except StoreError as error:  # The conversation's next request tries again.
            log.warning("edit not stored yet", reason=str(error))


class EditStore:
    def __init__(self) -> None:
        self._backlogs: LRUCache[object, _Backlog] = LRUCache(MOST_CONVERSATIONS)

    async def load(
        self, caller: Caller, conversation: Conversation, anchors: list[int], deletions: int
    ) -> Edits:
        """The edits of a history. An unsaved one from before a deletion may quote what went."""
        backlog = self._backlog(caller, conversation)
        # Before the store is read, or an edit that is being committed could be in neither.
        unsaved = [each.edit for each in backlog.unsaved if each.deletions == deletions]
        if backlog.unsaved:
            backlog.start()
        injections, stored = await caller.run(service.edits_on, conversation, anchors)
        cut = Cut(**orjson.loads(stored)) if stored else None
        for edit in unsaved:
            if edit.length >= len(anchors) or anchors[edit.length] != edit.anchor:
                continue
            if edit.kind == "injection":
                injections[edit.length] = edit.body
            elif cut is None or edit.length >= cut.end:
                cut = Cut(**orjson.loads(edit.body))
        return Edits(dict(sorted(injections.items())), cut)

    async def save(
        self, caller: Caller, conversation: Conversation, edit: StoredEdit, deletions: int
    ) -> None:
        backlog = self._backlog(caller, conversation)
        behind = bool(backlog.unsaved)
        backlog.unsaved.append(_Unsaved(edit, deletions))
        await asyncio.wait([backlog.start()], timeout=0 if behind else COMMIT_SECONDS)

    async def close(self) -> None:
        saving = [backlog.start() for backlog in self._backlogs.values() if backlog.unsaved]
        await asyncio.gather(*saving, return_exceptions=True)

    def _backlog(self, caller: Caller, conversation: Conversation) -> _Backlog:
        key = (caller.grant.projects, conversation.key)
        return self._backlogs.setdefault(key, _Backlog(caller, conversation))
