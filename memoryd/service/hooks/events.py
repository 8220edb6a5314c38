"""Answering agents' hooks. `storing` keeps what their events bring."""

import json

from memoryd.schemas.errors import ForbiddenError
from memoryd.schemas.records import DAY, Given
from memoryd.schemas.replies import HookOutput
from memoryd.schemas.requests import Hook, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.hooks.injection import cited, for_failure, for_prompt, for_start
from memoryd.service.hooks.storing import capture, project_of, store_event, write_aside
from memoryd.service.lookup import excluded, find_project, for_grant, redact_key
from memoryd.service.runtime import Runtime

SHOWN_FOR = 30 * DAY
TOOL_EVENTS = ("PostToolUse", "PostToolUseFailure")


async def answer_hook(runtime: Runtime, grant: Grant, request: Hook) -> HookOutput:
    """Capture what an agent's event brings, and say what its hook should print."""
    try:
        return await _handle(runtime, grant, request)
    except ForbiddenError:  # A refusal would be spooled, and sent again for ever.
        return HookOutput()


async def _handle(runtime: Runtime, grant: Grant, request: Hook) -> HookOutput:
    event, project = request.event, project_of(grant, request)
    if project is None or excluded(runtime, project, event.cwd):
        return HookOutput()
    if grant.limited:
        await find_project(runtime, grant, project)
    if request.spooled_at:
        await capture(runtime, grant, request, project)
        await _note_shown(runtime, grant, request, "")
        return HookOutput()
    if event.hook_event_name not in TOOL_EVENTS:
        await store_event(runtime, grant, request, project)
    text = await _answer(runtime, grant, request, project)
    await write_aside(runtime, _note_shown(runtime, grant, request, text))
    added = {"hookEventName": event.hook_event_name, "additionalContext": text}
    return HookOutput(output=json.dumps({"hookSpecificOutput": added}) if text else "")


async def _answer(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> str:
    event = hook.event
    if event.hook_event_name == "SessionStart":
        return await for_start(runtime, grant, hook, project)
    if event.hook_event_name == "UserPromptSubmit":
        given = await runtime.store.read.given.visible(_reader(grant, hook))
        shown = {line.memory_id for line in given if line.memory_id}
        return await for_prompt(runtime, grant, event.prompt or "", project, shown)
    return (
        await for_failure(runtime, grant, event, project)
        if event.hook_event_name in TOOL_EVENTS
        else ""
    )


async def _note_shown(runtime: Runtime, grant: Grant, hook: Hook, text: str) -> None:
    starts = hook.event.hook_event_name == "SessionStart"
    if grant.read_only or not (text or starts or hook.spooled_at):
        return
    reader, now = _reader(grant, hook), runtime.clock()
    async with runtime.store.write() as tables:
        if starts:
            await tables.given.expire(now - SHOWN_FOR)
        if starts and hook.event.source in ("compact", "clear"):
            await tables.given.hide(reader)
        if hook.spooled_at:  # If it was answered at all, the answer came too late.
            await tables.given.take_back(reader, hook.id)
        await tables.given.add(
            hook.id, [Given(reader, "start", now, m, None, "") for m in cited(text)]
        )


def _reader(grant: Grant, hook: Hook) -> str:
    """A subagent has a context of its own, and no grant can touch another's."""
    reader = redact_key(f"{hook.agent} {hook.event.session_id} {hook.event.agent_id or ''}")
    return f"{for_grant(grant, 0)} {reader}" if grant.limited else reader
