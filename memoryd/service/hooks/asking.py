"""Asking the working agent to write notes: once as it starts, and again after much work."""

from typing import NamedTuple

from memoryd.agents import tool_named
from memoryd.schemas.records import Session
from memoryd.service.grants import Grant
from memoryd.service.hooks.storing import unwritten, write_aside
from memoryd.service.runtime import Runtime
from memoryd.text.quoting import wrap

# The agent is reminded when it has made this many edits, or this many calls, without a note.
EDITS_UNNOTED = 12
CALLS_UNNOTED = 80
_FROM = "A request from the user's memory tool."

REQUEST = wrap(
    "The next session will know only what you note. When you finish a piece of work, or find that"
    " a note is out of date, call memoryd's `note` tool once, just before your final reply. Give"
    " what was done, decided, left open or learnt the hard way, and any lasting rule that the user"
    " stated. Close or replace the notes (ids such as m12) that no longer hold. Skip it after a"
    " mere question.",
    _FROM,
)
_REMINDER = wrap(
    "Much of this session's work is in no note. When this task is finished, call memoryd's `note`"
    " tool with what the next session should know.",
    _FROM,
)


class _Reminded(NamedTuple):
    session_id: int


def may_ask(runtime: Runtime, grant: Grant) -> bool:
    return runtime.settings.notes.ask_agent and not grant.read_only


async def reminder(runtime: Runtime, grant: Grant, session: Session | None) -> str:
    """A chat model covers whatever the agent leaves, so with one there is no reminder."""
    if session is None or runtime.observer.enabled or not may_ask(runtime, grant):
        return ""
    if _Reminded(session.id) in unwritten(runtime, _Reminded):
        return ""
    tools = await runtime.store.read.notes.unnoted_tools(session.id, CALLS_UNNOTED)
    kinds = [tool.kind for tool in map(tool_named, tools) if tool]
    edits = sum(kind in ("edit", "write", "patch") for kind in kinds)
    if edits < EDITS_UNNOTED and not (edits and len(tools) == CALLS_UNNOTED):
        return ""

    async def record() -> None:
        async with runtime.store.write() as tables:
            await tables.notes.note_reminder(session.id)

    await write_aside(runtime, record(), _Reminded(session.id))
    return _REMINDER
