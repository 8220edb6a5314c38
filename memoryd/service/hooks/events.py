"""Answering agents' hooks: capturing what an event brings, and taking in the spool."""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path

import structlog

from memoryd import spool
from memoryd.capture.projects import identify, identify_elsewhere
from memoryd.schemas.errors import ForbiddenError, StoreError
from memoryd.schemas.records import DAY, Role
from memoryd.schemas.replies import HookOutput
from memoryd.schemas.requests import AddTurns, Hook, NewTurn, ProjectRef
from memoryd.service.grants import OWNER, Grant
from memoryd.service.hooks.injection import cited, for_failure, for_prompt, for_start
from memoryd.service.lookup import excluded, find_project, for_grant, redact_key
from memoryd.service.runtime import Runtime
from memoryd.service.turns import add_turns

# A long transcript is read on after the reply, since the hook gives up within a second.
CAPTURE_WAIT_SECONDS = 0.2
CAPTURE = "hook capture"
SHOWN_FOR = 30 * DAY
TOOL_EVENTS = ("PostToolUse", "PostToolUseFailure")
# A transcript keeps only what follows a slash command.
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?:\s+|\Z)")

log = structlog.get_logger()


async def answer_hook(runtime: Runtime, grant: Grant, request: Hook) -> HookOutput:
    """Capture what an agent's event brings, and say what its hook should print."""
    try:
        return await _handle(runtime, grant, request)
    except ForbiddenError:  # A refusal would be spooled, and sent again for ever.
        return HookOutput()


async def _handle(runtime: Runtime, grant: Grant, request: Hook) -> HookOutput:
    event, project = request.event, _project_of(grant, request)
    if project is None or excluded(runtime, project, event.cwd):
        return HookOutput()
    if grant.limited:
        await find_project(runtime, grant, project)
    if request.spooled_at:
        await _capture(runtime, grant, request, project)
        await _note_shown(runtime, grant, request, "")
        return HookOutput()
    if event.hook_event_name not in TOOL_EVENTS:
        capture = runtime.tasks.spawn(CAPTURE, _capture(runtime, grant, request, project))
        if (await asyncio.wait([capture], timeout=CAPTURE_WAIT_SECONDS))[0]:
            capture.result()  # If it failed, so does this call, and the hook spools the event.
    text = await _answer(runtime, grant, request, project)
    with suppress(StoreError):  # On a full disk, a repeated memory is better than none.
        await _note_shown(runtime, grant, request, text)
    added = {"hookEventName": event.hook_event_name, "additionalContext": text}
    return HookOutput(output=json.dumps({"hookSpecificOutput": added}) if text else "")


async def _answer(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> str:
    event = hook.event
    if event.hook_event_name == "SessionStart":
        return await for_start(runtime, grant, hook, project)
    if event.hook_event_name == "UserPromptSubmit":
        shown = await runtime.store.read.shown.to(_reader(grant, hook))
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
            await tables.shown.expire(now - SHOWN_FOR)
        if starts and hook.event.source in ("compact", "clear"):
            await tables.shown.reset(reader)
        if hook.spooled_at:  # If it was answered at all, the answer came too late.
            await tables.shown.take_back(reader, hook.id)
        await tables.shown.add(reader, hook.id, cited(text), now)


async def _capture(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> None:
    """The transcript goes first, as it has the turns that came before the event's own."""
    if hook.event.transcript_path and not (hook.root or grant.limited):
        await runtime.watcher.follow(Path(hook.event.transcript_path))
    if not grant.read_only and (turn := _turn_of(hook, project)):
        await add_turns(runtime, grant, AddTurns(turns=[turn]))


async def poll_spool(runtime: Runtime) -> None:
    while True:
        await _take_in_spool(runtime)
        await asyncio.sleep(runtime.settings.workers.poll_seconds)


async def finish_captures(runtime: Runtime) -> None:
    """Return once all that hooks have sent or spooled is stored."""
    await _take_in_spool(runtime)
    if captures := runtime.tasks.running(CAPTURE):
        await asyncio.wait(captures)


async def _take_in_spool(runtime: Runtime) -> None:
    """The spool is in the home, so only its owner can have written there."""
    async with runtime.spool_lock:
        for path in await asyncio.to_thread(spool.waiting, str(runtime.home.spool)):
            try:
                content = await asyncio.to_thread(Path(path).read_bytes)
                await answer_hook(runtime, OWNER, Hook.model_validate(json.loads(content)))
            except StoreError:  # No fault of the event, which waits for the next poll.
                raise
            except Exception as error:
                log.warning("spooled event dropped", error=type(error).__name__)
            spool.remove(path)


def _project_of(grant: Grant, hook: Hook) -> ProjectRef | None:
    if root := hook.root or (grant.limited and hook.event.cwd):
        return identify_elsewhere(root, hook.origin)
    return identify(hook.event.cwd) if hook.event.cwd else None


def _reader(grant: Grant, hook: Hook) -> str:
    """A subagent has a context of its own, and no grant can touch another's."""
    reader = redact_key(f"{hook.agent} {hook.event.session_id} {hook.event.agent_id or ''}")
    return f"{for_grant(grant, 0)} {reader}" if grant.limited else reader


def _turn_of(hook: Hook, project: ProjectRef) -> NewTurn | None:
    event = hook.event
    said: dict[str, tuple[Role, str | None]] = {
        "UserPromptSubmit": ("user", _SLASH_COMMAND.sub("", event.prompt or "")),
        "Stop": ("assistant", event.last_assistant_message),
    }
    role, text = said.get(event.hook_event_name, ("user", None))
    if not text or event.agent_id:  # What a subagent is told is not the user's own words.
        return None
    return NewTurn(
        project=project,
        session=event.session_id,
        agent=hook.agent,
        source_id=f"hook-{hook.id}"[:200],
        role=role,
        text=text,
        at=hook.spooled_at,
        route="hook",
    )
