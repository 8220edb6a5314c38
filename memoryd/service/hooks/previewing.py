"""What an agent's hook would give a new session, worked out with no session to give it to."""

import asyncio

from memoryd.agents import CLAUDE_CODE, CONNECTABLE
from memoryd.capture.projects import identify
from memoryd.schemas.records import Project, Session
from memoryd.schemas.replies import Previewed
from memoryd.schemas.requests import Hook, HookEvent, Preview, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.hooks.readers import Reader
from memoryd.service.hooks.starting import for_start
from memoryd.service.lookup import excluded, find_project
from memoryd.service.runtime import Runtime
from memoryd.service.views import briefing_view
from memoryd.text.times import read_zone

SESSIONS_SEARCHED = 50
# No prompt is waiting, so git may take longer than a hook lets it.
SECONDS = 10


async def preview(runtime: Runtime, grant: Grant, request: Preview) -> Previewed:
    """The session is taken to start in the folder where the project was last worked on."""
    tables, project = runtime.store.read, await find_project(runtime, grant, request.project)
    ids = [project.id] if project else []
    sessions = await tables.sessions.newest(ids, SESSIONS_SEARCHED, top_level=True) if ids else []
    used = (session.agent for session in sessions if session.agent in CONNECTABLE)
    agent = request.agent or next(used, CLAUDE_CODE.name)
    # A named token's folders and transcripts are on another machine.
    local = [] if grant.limited else [session for session in sessions if not session.filed_by]
    folder, ref = await _last_place(runtime, grant, project, local) or (None, request.project)
    if excluded(runtime, ref, folder):
        return Previewed(text="", agent=agent, folder=folder)
    last = next((session for session in local if session.agent == agent), None)
    event = HookEvent(
        hook_event_name="SessionStart",
        session_id="new",
        cwd=folder or "/",  # The user's own instruction file is loaded in any folder.
        transcript_path=await tables.turns.last_file(last.id) if last else None,
    )
    hook = Hook(agent=agent, id="new", event=event, seconds=SECONDS)
    reader = Reader(ref, None, hook=hook)
    told = await for_start(runtime, grant, reader, hook, read_zone(request.timezone))
    return Previewed(**dict(briefing_view(told)), agent=agent, folder=folder)


async def _last_place(
    runtime: Runtime, grant: Grant, project: Project | None, sessions: list[Session]
) -> tuple[str, ProjectRef] | None:
    """The newest of their folders that is still the project's, and how a hook would name it."""
    for folder in dict.fromkeys(session.folder for session in sessions if session.folder):
        found = await asyncio.to_thread(identify, folder)
        if await find_project(runtime, grant, found) == project:
            return folder, found
    return None
