"""What the gateway needs of memory to manage a conversation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from memoryd.recall.briefing.context import ContextScope, build_context
from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import DAY, Ref, Session
from memoryd.schemas.requests import Context, ProjectRef
from memoryd.service.core import for_grant, redact_key
from memoryd.service.grants import current_grant
from memoryd.service.injecting import Injecting, cited
from memoryd.store.tables.gateway import StoredEdit

EDITS_KEPT_FOR = 90 * DAY
OPENING_TOKENS = 2500


class Conversation(NamedTuple):
    project: ProjectRef
    agent: str
    session: str

    @property
    def key(self) -> str:
        return redact_key(f"{self.agent} {self.session}")


class Managing(Injecting):
    async def edits_on(
        self, conversation: Conversation, anchors: Sequence[int]
    ) -> tuple[dict[int, str], str | None]:
        return await self._store.read.edits.on(conversation.key, list(map(for_grant, anchors)))

    async def store_edit(self, conversation: Conversation, edit: StoredEdit) -> None:
        now, edit = self._with.clock(), replace(edit, anchor=for_grant(edit.anchor))
        async with self._store.write() as tables:
            await tables.edits.save(conversation.key, edit, now)
            if edit.kind == "cut" or edit.length == 1:
                await tables.edits.expire(now - EDITS_KEPT_FOR)

    async def memory_for(
        self, project: ProjectRef, prompt: str, shown: set[int], *, opens: bool
    ) -> str:
        """The memories that bear on a prompt, after the project's context if it is the first."""
        opening = ""
        if opens:
            budget = min(OPENING_TOKENS, self.settings.gateway.window_tokens // 20)
            opening = (await self.context(Context(project=project, budget=budget))).text
        relevant = await self._relevant(prompt, project, shown | cited(opening))
        return "\n".join(filter(None, [opening, relevant]))

    async def history_for(
        self, conversation: Conversation, budget: int, distillations: int | None
    ) -> str:
        projects = await self._visible_from(conversation.project) or ()
        session = await self._session_of(conversation)
        scope = ContextScope(
            projects,
            session,
            budget,
            self._with.clock(),
            distillations=distillations,
            within=current_grant().projects,
        )
        return await build_context(self._store.read, scope, self.settings)

    async def notes_for(self, conversation: Conversation, call_ids: list[str]) -> dict[str, str]:
        """What can stand for each tool output. One that is not stored has no note."""
        if (session := await self._session_of(conversation)) is None:
            return {}
        return {
            call_id: f"[Output left out to save room. memoryd holds it as {Ref('turn', turn_id)}.]"
            for call_id, turn_id in (
                await self._store.read.turns.results(session, call_ids)
            ).items()
        }

    async def put_under_pressure(self, conversation: Conversation) -> None:
        with suppress(StoreError):  # It is only a hint.
            if session := await self._session_of(conversation):
                async with self._store.write() as tables:
                    await tables.sessions.set_pressure(session.id, True)
                self._supervisor.wake("consolidation")

    async def _session_of(self, conversation: Conversation) -> Session | None:
        project = await self._find_project(conversation.project)
        known = await self._known_sessions(
            self._store.read, project, conversation.agent, redact_key(conversation.session)
        )
        return known[0] if known else None
