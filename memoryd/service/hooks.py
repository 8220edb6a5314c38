"""Agents' hooks: capturing what an event brings, answering it, and taking in the spool."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import structlog

from memoryd import spool
from memoryd.capture.projects import identify, identify_elsewhere
from memoryd.daemon.schedule import schedule
from memoryd.schemas.errors import ForbiddenError, StoreError
from memoryd.schemas.hooks import Hook, HookOutput
from memoryd.schemas.records import DAY, Role
from memoryd.schemas.replies import Waited
from memoryd.schemas.requests import AddTurns, NewTurn, ProjectRef, Wait
from memoryd.service.core import for_grant, redact_key
from memoryd.service.grants import current_grant
from memoryd.service.injecting import Injecting, cited
from memoryd.service.intake import Intake
from memoryd.service.operating import Operating

# A long transcript is read on after the reply, since the hook gives up within a second.
CAPTURE_PATIENCE_SECONDS = 0.2
SHOWN_FOR = 30 * DAY
TOOL_EVENTS = ("PostToolUse", "PostToolUseFailure")
# A transcript keeps only what follows a slash command.
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?:\s+|\Z)")

log = structlog.get_logger()


class Hooks(Injecting, Intake, Operating):
    _spool: Path
    _spool_lock: asyncio.Lock
    _captures: set[asyncio.Task[None]]

    @asynccontextmanager
    async def serving_hooks(self, spool_folder: Path) -> AsyncIterator[None]:
        """A daemon polls the spool, beginning at once."""
        self._spool, self._spool_lock, self._captures = spool_folder, asyncio.Lock(), set()
        if self._mode == "daemon":
            poll = self._poll_spool, self._with.settings.workers.poll_seconds
            schedule(self._supervisor.tasks, {"spool": poll})
            await self._poll_spool()
        try:
            yield
        finally:
            for task in self._captures:
                task.cancel()
            await asyncio.gather(*self._captures, return_exceptions=True)

    async def hook(self, request: Hook) -> HookOutput:
        """Capture what an agent's event brings, and say what its hook should print."""
        try:
            return await self._hook(request)
        except ForbiddenError:  # A refusal would be spooled, and sent again for ever.
            return HookOutput()

    async def _hook(self, request: Hook) -> HookOutput:
        event, project = request.event, _project_of(request)
        if project is None or self._excluded(project, event.cwd):
            return HookOutput()
        if current_grant().limited:
            await self._find_project(project)
        if request.spooled_at:
            await self._capture(request, project)
            await self._note_shown(request, "")
            return HookOutput()
        if event.hook_event_name not in TOOL_EVENTS:
            capture = self._keep(asyncio.create_task(self._capture(request, project)))
            if (await asyncio.wait([capture], timeout=CAPTURE_PATIENCE_SECONDS))[0]:
                capture.result()  # If it failed, so does this call, and the hook spools the event.
        text = await self._answer(request, project)
        with suppress(StoreError):  # On a full disk, a repeated memory is better than none.
            await self._note_shown(request, text)
        added = {"hookEventName": event.hook_event_name, "additionalContext": text}
        return HookOutput(output=json.dumps({"hookSpecificOutput": added}) if text else "")

    async def wait(self, request: Wait) -> Waited:
        """Take in what hooks have sent or spooled, and answer when no worker has a backlog."""
        await self._take_in_spool()
        if self._captures:
            await asyncio.wait(self._captures)
        return await super().wait(request)

    async def _answer(self, hook: Hook, project: ProjectRef) -> str:
        event = hook.event
        if event.hook_event_name == "SessionStart":
            return await self._opening(hook, project)
        if event.hook_event_name == "UserPromptSubmit":
            shown = await self._store.read.shown.to(_reader(hook))
            return await self._relevant(event.prompt or "", project, shown)
        return await self._fixes(event, project) if event.hook_event_name in TOOL_EVENTS else ""

    async def _note_shown(self, hook: Hook, text: str) -> None:
        starts = hook.event.hook_event_name == "SessionStart"
        if current_grant().read_only or not (text or starts or hook.spooled_at):
            return
        reader, now = _reader(hook), self._with.clock()
        async with self._store.write() as tables:
            if starts:
                await tables.shown.expire(now - SHOWN_FOR)
            if starts and hook.event.source in ("compact", "clear"):
                await tables.shown.reset(reader)
            if hook.spooled_at:  # If it was answered at all, the answer came too late.
                await tables.shown.take_back(reader, hook.id)
            await tables.shown.add(reader, hook.id, cited(text), now)

    async def _capture(self, hook: Hook, project: ProjectRef) -> None:
        """The transcript goes first, as it has the turns that came before the event's own."""
        if hook.event.transcript_path and not hook.root:
            await self._follow(hook.event.transcript_path)
        if not current_grant().read_only and (turn := _turn_of(hook, project)):
            await self.add_turns(AddTurns(turns=[turn]))

    def _keep(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._captures.add(task)
        task.add_done_callback(self._captures.discard)
        task.add_done_callback(_log_failure)
        return task

    async def _poll_spool(self) -> None:
        if not self._spool_lock.locked():
            self._keep(asyncio.create_task(self._take_in_spool()))

    async def _take_in_spool(self) -> None:
        async with self._spool_lock:
            for path in await asyncio.to_thread(spool.waiting, str(self._spool)):
                try:
                    content = await asyncio.to_thread(Path(path).read_bytes)
                    await self.hook(Hook.model_validate(json.loads(content)))
                except StoreError:  # No fault of the event, which waits for the next poll.
                    raise
                except Exception as error:
                    log.warning("spooled event dropped", error=type(error).__name__)
                spool.remove(path)


def _project_of(hook: Hook) -> ProjectRef | None:
    if root := hook.root or (current_grant().limited and hook.event.cwd):
        return identify_elsewhere(root, hook.origin)
    return identify(hook.event.cwd) if hook.event.cwd else None


def _reader(hook: Hook) -> str:
    """A subagent has a context of its own, and no grant can touch another's."""
    reader = redact_key(f"{hook.agent} {hook.event.session_id} {hook.event.agent_id or ''}")
    return f"{for_grant(0)} {reader}" if current_grant().limited else reader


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


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("capture failed", error=type(error).__name__)
