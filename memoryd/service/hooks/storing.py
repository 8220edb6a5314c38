"""Storing what a hook's event brings, so that no event is answered and then lost.

The hook gives up within a second, and the writer may be busy for longer. An event that is not
committed in time is therefore held in the spool, where the next daemon finds it, until it is.
"""

import asyncio
import time
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from memoryd import spool, unrecorded
from memoryd.capture.projects import identify, identify_elsewhere
from memoryd.config.home import sync, write_private
from memoryd.schemas.errors import ForbiddenError, StoreError
from memoryd.schemas.records import Author, Role
from memoryd.schemas.requests import AddTurns, Hook, NewTurn, ProjectRef
from memoryd.service.filing import learn_keys
from memoryd.service.grants import Grant
from memoryd.service.lookup import known_sessions, redact_key
from memoryd.service.runtime import Runtime
from memoryd.service.turns import add_turns
from memoryd.text.authorship import is_from_agent, without_command, without_pastes
from memoryd.text.harness import strip_harness
from memoryd.text.redaction import redact

WRITE_WAIT_SECONDS = 0.1
WRITES = "hook capture"
_LONGEST_FOLDER = 1000
# Who sent a prompt, by the event's `source`. Any other source is the harness's.
_SENDERS: dict[str, Author] = {
    "user": "person",
    "sdk": "script",
    "schedule_wakeup": "schedule",
    "loop_wakeup": "schedule",
}
_PAUSES = ("Stop", "PreCompact", "SessionEnd")
_TYPED_CHARS = 20_000

Said = TypeVar("Said")


class Held(BaseModel):
    """An event that was answered before it was committed, with the rights of its sender."""

    grant: Grant
    hook: Hook


async def store_event(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> None:
    """Return once the event would outlive a crash. If this raises, the hook spools it."""
    if grant.read_only:
        return
    writing = runtime.tasks.spawn(WRITES, capture(runtime, grant, hook, project))
    if await _ends_soon(writing):
        writing.result()
        return
    path = await asyncio.to_thread(_hold, runtime, grant, hook)

    def release(_: object) -> None:
        if not (writing.cancelled() or writing.exception()):
            spool.remove(path)

    writing.add_done_callback(release)


async def write_aside(
    runtime: Runtime, write: Coroutine[object, None, None], said: object = None
) -> None:
    """Make a write that the answer can do without, such as a note of what was shown.

    Until it ends, `unwritten` gives `said`, so that a busy writer has nothing said twice.
    """

    async def attempt() -> None:
        with suppress(StoreError):  # On a full disk, a repeated memory is better than none.
            await write

    writing = runtime.tasks.spawn(WRITES, attempt())
    runtime.unwritten[writing] = said
    writing.add_done_callback(runtime.unwritten.pop)
    await _ends_soon(writing)


def unwritten(runtime: Runtime, kind: type[Said]) -> list[Said]:
    """Ask this before the store, or what is being committed could be in neither."""
    return [said for said in runtime.unwritten.values() if isinstance(said, kind)]


async def finish_writes(runtime: Runtime) -> None:
    """Return once all that hooks have been answered about is in the store."""
    if writes := runtime.tasks.running(WRITES):
        await asyncio.wait(writes)


async def capture(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> None:
    """The transcript goes first, as it has the turns that came before the event's own."""
    if not grant.limited:  # Its hooks are on now, though a script may have begun it.
        at = hook.spooled_at.timestamp() if hook.spooled_at else runtime.clock()
        unrecorded.switch(str(runtime.home.folder), hook.event.session_id, at, off=False)
    if hook.event.transcript_path and not (hook.root or grant.limited):
        runtime.transcripts[path := Path(hook.event.transcript_path)] = project
        await runtime.watcher.follow(path)
    if not grant.read_only and hook.event.hook_event_name == "SessionStart":
        await learn_keys(runtime, grant, project)
    if not grant.read_only and (turn := _turn_of(hook, project)):
        await add_turns(runtime, grant, AddTurns(turns=[turn]))
    if not grant.read_only and hook.event.hook_event_name in _PAUSES and not hook.event.agent_id:
        await _hurry_handoff(runtime, grant, hook)


def typed_prompt(hook: Hook) -> str:
    """What a person typed in an event's prompt, as it will be stored."""
    turn = _turn_of(hook, "any")
    if turn is None or turn.role != "user" or turn.author not in (None, "person"):
        return ""
    return without_pastes(redact(strip_harness(turn.text[:_TYPED_CHARS], "user", hook.agent)))


async def _hurry_handoff(runtime: Runtime, grant: Grant, hook: Hook) -> None:
    """The agent has paused or left, so its handoff need not wait for more turns."""
    name, ended = redact_key(hook.event.session_id), hook.event.hook_event_name == "SessionEnd"
    if sessions := await known_sessions(grant, runtime.store.read, None, hook.agent, name):
        async with runtime.store.write() as tables:
            await tables.handoffs.hurry([session.id for session in sessions], ended=ended)
        runtime.supervisor.wake("handoff")


async def capture_held(runtime: Runtime, held: Held) -> None:
    if project := project_of(held.grant, held.hook):
        with suppress(ForbiddenError):
            await capture(runtime, held.grant, held.hook, project)


def project_of(grant: Grant, hook: Hook) -> ProjectRef | None:
    if root := hook.root or (grant.limited and hook.event.cwd):
        return identify_elsewhere(root, hook.origin, hook.first_commit)
    return identify(hook.event.cwd) if hook.event.cwd else None


async def _ends_soon(task: asyncio.Task[None]) -> bool:
    done, _ = await asyncio.wait([task], timeout=WRITE_WAIT_SECONDS)
    return bool(done)


def _hold(runtime: Runtime, grant: Grant, hook: Hook) -> str:
    """Write the event to disk, redacted, and return the file's path."""
    event = {name: redact_key(v) for name in spool.LABELS if (v := getattr(hook.event, name))}
    for name, role in spool.SPEAKERS.items():
        event[name] = redact(strip_harness(getattr(hook.event, name) or "", role, hook.agent))
    labels = {name: redact_key(v) for name in ("id", "root") if (v := getattr(hook, name))}
    kept = Hook.model_validate(
        {
            **labels,
            "agent": hook.agent,
            "origin": hook.origin and redact(hook.origin),
            "first_commit": hook.first_commit,
            "spooled_at": runtime.clock(),
            "event": event,
        }
    )
    folder = runtime.home.spool
    file = folder / f"{time.time_ns():020}-{uuid.uuid4().hex}{spool.HELD}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        write_private(file, Held(grant=grant, hook=kept).model_dump_json())
        sync(folder)
        sync(folder.parent)
    except OSError as error:
        raise StoreError(f"cannot write to {folder}: {error.strerror}") from error
    return str(file)


def _turn_of(hook: Hook, project: ProjectRef) -> NewTurn | None:
    event = hook.event
    said: dict[str, tuple[Role, str | None]] = {
        "UserPromptSubmit": ("user", event.prompt if without_command(event.prompt or "") else None),
        "Stop": ("assistant", event.last_assistant_message),
    }
    role, text = said.get(event.hook_event_name, ("user", None))
    if not text or event.agent_id:  # What a subagent is told is not the user's own words.
        return None
    sender = _other_sender(text, event.source) if role == "user" else None
    return NewTurn(
        project=project,
        session=event.session_id,
        agent=hook.agent,
        source_id=f"hook-{hook.id}"[:200],
        role="assistant" if sender else role,
        author=sender,
        speaker=sender,
        folder=event.cwd if event.cwd and len(event.cwd) <= _LONGEST_FOLDER else None,
        text=text,
        at=hook.spooled_at,
        route="hook",
    )


def _other_sender(prompt: str, source: str | None) -> Author | None:
    """Who sent a prompt, if the user did not."""
    sender = "agent" if is_from_agent(prompt) else _SENDERS.get(source or "user", "harness")
    return None if sender == "person" else sender
