"""Answering agents' hooks. `storing` keeps what their events bring."""

import asyncio
import json
from typing import NamedTuple

from memoryd.briefing.page import Briefing
from memoryd.schemas.errors import ForbiddenError
from memoryd.schemas.records import DAY, Given, Kind, Occasion, Ref
from memoryd.schemas.replies import HookOutput
from memoryd.schemas.requests import Hook, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.hooks.asking import reminder
from memoryd.service.hooks.cures import causes_in, for_failure
from memoryd.service.hooks.hints import for_file, for_prompt
from memoryd.service.hooks.offering import Noticed, announce_demotions, notice
from memoryd.service.hooks.readers import Reader
from memoryd.service.hooks.starting import for_start, prepare_for_compaction
from memoryd.service.hooks.storing import capture, project_of, store_event, unwritten, write_aside
from memoryd.service.lookup import excluded, find_project, for_grant, redact_key
from memoryd.service.loss import find_loss
from memoryd.service.runtime import Runtime
from memoryd.service.team_rules import follow_folder

GIVEN_KEPT_FOR = 90 * DAY
OCCASIONS: dict[str, Occasion] = {
    "SessionStart": "start",
    "SubagentStart": "subagent",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "file",
    "PostToolUse": "failure",
    "PostToolUseFailure": "failure",
}


class _Telling(NamedTuple):
    """What one answer adds to a reader's context."""

    reader: str
    why: Occasion
    emptied: bool
    """Whether the reader has lost all that it was given before."""
    lines: list[Given]


async def answer_hook(runtime: Runtime, grant: Grant, request: Hook) -> HookOutput:
    """Capture what an agent's event brings, and say what its hook should print."""
    try:
        return await _handle(runtime, grant, request)
    except ForbiddenError:  # A refusal would be spooled, and sent again for ever.
        return HookOutput()


def reader_name(agent: str, session: str, subagent: str = "") -> str:
    """What the lines given to a session are filed under. A subagent has a context of its own."""
    return f"{redact_key(f'{agent} {session}')} {redact_key(subagent)}"


async def _handle(runtime: Runtime, grant: Grant, hook: Hook) -> HookOutput:
    event, project = hook.event, await asyncio.to_thread(project_of, grant, hook)
    if project is None or excluded(runtime, project, event.cwd):
        return HookOutput()
    if grant.limited:
        await find_project(runtime, grant, project)
    why = OCCASIONS.get(event.hook_event_name)
    if hook.spooled_at:
        await capture(runtime, grant, hook, project)
        await _note_given(runtime, grant, hook, why, Briefing())
        return HookOutput()
    if why not in ("file", "failure"):
        await store_event(runtime, grant, hook, project)
    if event.hook_event_name == "SessionEnd":
        runtime.sync_due.set()  # The laptop may be closed before the next round.
    if event.hook_event_name == "PreCompact" and not event.agent_id:
        reader = await _reader(runtime, grant, hook, project)
        await prepare_for_compaction(runtime, grant, reader, hook)
    if why is None:
        return HookOutput()
    if why == "start" and event.cwd and not (hook.root or grant.limited):
        await write_aside(runtime, follow_folder(runtime, grant, project, event.cwd))
    told, noticed = await _answer(runtime, grant, hook, project, why)
    await _note_given(runtime, grant, hook, why, told)
    notices = [await _loss(runtime, grant, why), noticed.for_person]
    notice_for_person = " ".join(filter(None, notices))
    output: dict[str, object] = {"systemMessage": notice_for_person} if notice_for_person else {}
    if added := "\n".join(filter(None, [told.text, noticed.for_agent])):
        specific = {"hookEventName": event.hook_event_name, "additionalContext": added}
        output["hookSpecificOutput"] = specific
    return HookOutput(output=json.dumps(output, ensure_ascii=False) if output else "")


async def _loss(runtime: Runtime, grant: Grant, why: Occasion) -> str | None:
    """A person who only ever talks to their agent must hear of a lost store too."""
    if why != "start" or grant.limited:
        return None
    loss = await asyncio.to_thread(find_loss, runtime.home, runtime.settings)
    return loss and f"memoryd: {loss}"


async def _answer(
    runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef, why: Occasion
) -> tuple[Briefing, Noticed]:
    if why == "failure":
        return await _cure(runtime, grant, hook, project), Noticed()
    reader = await _reader(runtime, grant, hook, project)
    if why == "file":
        return await for_file(runtime, grant, reader, hook.event), Noticed()
    if why == "prompt":
        hint = await for_prompt(runtime, grant, reader, hook.event.prompt or "")
        noticed = await notice(runtime, grant, reader, hook)
        reminded = noticed.for_agent or await reminder(runtime, grant, reader.session)
        return hint, noticed._replace(for_agent=reminded)
    noticed = await announce_demotions(runtime, grant, reader) if why == "start" else Noticed()
    return await for_start(runtime, grant, reader, hook), noticed


async def _cure(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> Briefing:
    if not (causes := await asyncio.to_thread(causes_in, hook.event)):
        return Briefing()
    # The session may itself have found the cure, since its transcript was last read.
    await write_aside(runtime, capture(runtime, grant, hook, project))
    return await for_failure(runtime, grant, await _reader(runtime, grant, hook, project), causes)


async def _reader(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> Reader:
    tables = runtime.store.read
    sessions = await tables.sessions.known_as(0, hook.agent, redact_key(hook.event.session_id))
    own = next((session for session in sessions if grant.covers(session.project_id)), None)
    given = await _given(runtime, _name(grant, hook))
    return Reader(project, own, frozenset(line.ref for line in given), tuple(given), hook)


async def _given(runtime: Runtime, reader: str) -> list[Given]:
    """The lines that a reader can still see, whether or not they have been recorded yet."""
    waiting = [telling for telling in unwritten(runtime, _Telling) if telling.reader == reader]
    given = await runtime.store.read.given.visible(reader)
    for telling in waiting:
        given = [*([] if telling.emptied else given), *telling.lines]
    return list(dict.fromkeys(given))


async def _note_given(
    runtime: Runtime, grant: Grant, hook: Hook, why: Occasion | None, told: Briefing
) -> None:
    emptied = why == "start" and hook.event.source in ("compact", "clear")
    if grant.read_only or why is None or not (told.text or emptied or hook.spooled_at):
        return
    reader, now = _name(grant, hook), runtime.clock()
    why = "compaction" if why == "start" and hook.event.source == "compact" else why
    lines = [
        Given(reader, why, now, _id_if(ref, "memory"), _id_if(ref, "turn"), line.text)
        for line in told.lines
        if (ref := line.ref)
    ]
    telling = _Telling(reader, why, emptied, lines)
    if hook.spooled_at:  # No agent waits, and the event stays in the spool if this fails.
        await _record(runtime, hook, telling)
    else:
        await write_aside(runtime, _record(runtime, hook, telling), telling)


async def _record(runtime: Runtime, hook: Hook, telling: _Telling) -> None:
    async with runtime.store.write() as tables:
        if telling.why == "start":
            await tables.given.expire(runtime.clock() - GIVEN_KEPT_FOR)
        if telling.emptied:
            await tables.given.hide(telling.reader)
        if hook.spooled_at:  # If it was answered at all, the answer came too late.
            await tables.given.take_back(telling.reader, hook.id)
        await tables.given.add(hook.id, telling.lines)


def _id_if(ref: Ref, kind: Kind) -> int | None:
    return ref.id if ref.kind == kind else None


def _name(grant: Grant, hook: Hook) -> str:
    """No grant can touch what another's sessions were given."""
    name = reader_name(hook.agent, hook.event.session_id, hook.event.agent_id or "")
    return f"{for_grant(grant, 0)} {name}" if grant.limited else name
