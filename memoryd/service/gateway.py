"""What the gateway needs: tracing a request to stored turns, and editing a conversation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from memoryd.briefing.context import build_briefing
from memoryd.briefing.page import cited
from memoryd.briefing.scope import Scope
from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import DAY, Ref, Session
from memoryd.schemas.requests import Context, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.hooks.hints import for_prompt
from memoryd.service.hooks.readers import Reader
from memoryd.service.lookup import find_project, for_grant, known_sessions, redact_key, visible_from
from memoryd.service.recall import context
from memoryd.service.runtime import Runtime
from memoryd.store.tables.gateway import Marked, StoredEdit

EDITS_KEPT_FOR = 90 * DAY
OPENING_TOKENS = 2500


class Conversation(NamedTuple):
    project: ProjectRef
    agent: str
    session: str

    @property
    def key(self) -> str:
        return redact_key(f"{self.agent} {self.session}")


async def edits_on(
    runtime: Runtime, grant: Grant, conversation: Conversation, anchors: Sequence[int]
) -> tuple[dict[int, str], str | None]:
    return await runtime.store.read.edits.on(
        conversation.key, [for_grant(grant, a) for a in anchors]
    )


async def deletions(runtime: Runtime, grant: Grant) -> int:
    return await runtime.store.read.forgetting.deletions()


async def store_edit(
    runtime: Runtime, grant: Grant, conversation: Conversation, edit: StoredEdit, as_of: int
) -> None:
    """`as_of` is what `deletions` gave before the edit's text was read."""
    now, edit = runtime.clock(), replace(edit, anchor=for_grant(grant, edit.anchor))
    async with runtime.store.write() as tables:
        if await tables.forgetting.deletions() != as_of:
            raise StoreError("the edit may quote something that has just been forgotten")
        await tables.edits.save(conversation.key, edit, now)
        if edit.kind == "cut" or edit.length == 1:
            await tables.edits.expire(now - EDITS_KEPT_FOR)


async def memory_for(
    runtime: Runtime,
    grant: Grant,
    conversation: Conversation,
    prompt: str,
    given: str,
    *,
    opens: bool,
) -> str:
    """What bears on a prompt and is not in `given`, after the briefing if it is the first."""
    opening, project = "", conversation.project
    if opens:
        budget = min(OPENING_TOKENS, runtime.settings.gateway.window_tokens // 20)
        opening = (await context(runtime, grant, Context(project=project, budget=budget))).text
    session = await _session_of(runtime, grant, conversation)
    reader = Reader(project, session, frozenset(cited(f"{given}\n{opening}")))
    relevant = await for_prompt(runtime, grant, reader, prompt)
    return "\n".join(filter(None, [opening, relevant.text]))


async def history_for(
    runtime: Runtime,
    grant: Grant,
    conversation: Conversation,
    budget: int,
    distillations: int | None,
) -> str:
    projects = await visible_from(runtime, grant, conversation.project) or ()
    session = await _session_of(runtime, grant, conversation)
    scope = Scope(
        projects,
        session,
        budget,
        runtime.clock(),
        distillations=distillations,
        within=grant.projects,
    )
    return (await build_briefing(runtime.store.read, scope, runtime.settings)).text


async def notes_for(
    runtime: Runtime, grant: Grant, conversation: Conversation, call_ids: list[str]
) -> dict[str, str]:
    """What can stand for each tool output. One that is not stored has no note."""
    if (session := await _session_of(runtime, grant, conversation)) is None:
        return {}
    return {
        call_id: f"[Output left out to save room. memoryd holds it as {Ref('turn', turn_id)}.]"
        for call_id, turn_id in (await runtime.store.read.turns.results(session, call_ids)).items()
    }


async def put_under_pressure(runtime: Runtime, grant: Grant, conversation: Conversation) -> None:
    with suppress(StoreError):  # It is only a hint.
        if session := await _session_of(runtime, grant, conversation):
            async with runtime.store.write() as tables:
                await tables.sessions.set_pressure(session.id, True)
            runtime.supervisor.wake("consolidation")


async def _session_of(runtime: Runtime, grant: Grant, conversation: Conversation) -> Session | None:
    project = await find_project(runtime, grant, conversation.project)
    known = await known_sessions(
        grant, runtime.store.read, project, conversation.agent, redact_key(conversation.session)
    )
    return known[0] if known else None


async def check_session(
    runtime: Runtime, grant: Grant, project: ProjectRef, agent: str, name: str
) -> None:
    """Raise if the project or the session lies outside the grant."""
    await _session_ids(runtime, grant, project, agent, name)


async def delivered(
    runtime: Runtime, grant: Grant, project: ProjectRef, agent: str, name: str, route: str
) -> list[str]:
    """The source ids of all that a route has brought to a session."""
    sessions = await _session_ids(runtime, grant, project, agent, name)
    return await runtime.store.read.marks.delivered(sessions, route)


async def mark(
    runtime: Runtime,
    grant: Grant,
    project: ProjectRef,
    agent: str,
    name: str,
    marks: Sequence[int],
    node: int,
) -> None:
    if sessions := await _session_ids(runtime, grant, project, agent, name):
        async with runtime.store.write() as tables:
            await tables.marks.add(sessions[0], [for_grant(grant, m) for m in marks], node)


async def marked(runtime: Runtime, grant: Grant, marks: Sequence[int]) -> Marked | None:
    return await runtime.store.read.marks.find([for_grant(grant, m) for m in marks])


async def _session_ids(
    runtime: Runtime, grant: Grant, project: ProjectRef, agent: str, name: str
) -> list[int]:
    found = await find_project(runtime, grant, project)
    known = await known_sessions(grant, runtime.store.read, found, agent, redact_key(name))
    return [session.id for session in known]


FUNCTIONS = (
    check_session,
    delivered,
    mark,
    marked,
    edits_on,
    deletions,
    store_edit,
    memory_for,
    history_for,
    notes_for,
    put_under_pressure,
)
