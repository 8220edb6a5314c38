"""What notes cost and give: last week's figures, and an estimate for a chat model."""

from statistics import mean

from memoryd.notes.questions import session_overhead
from memoryd.reading.digest import digest
from memoryd.reading.exchanges import read_session
from memoryd.schemas.records import DAY, Session
from memoryd.schemas.replies import ChatEstimate, WeekStatus
from memoryd.schemas.requests import Nothing
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens
from memoryd.workers.judging.worker import RECENT_PROJECTS, RECENT_SESSIONS
from memoryd.workers.window import read_window

SESSIONS_MEASURED = 20
SESSIONS_COUNTED = 2000
WEEKS_COUNTED = 4


async def week(runtime: Runtime) -> WeekStatus:
    counted = await runtime.store.read.notes.week(runtime.clock())
    return WeekStatus(
        chat_tokens=counted.chat_tokens,
        agent_tokens=counted.agent_characters // CHARS_PER_TOKEN,
        given_tokens=counted.given_characters // CHARS_PER_TOKEN,
        sessions=counted.sessions,
        covered=counted.covered,
    )


async def estimate(runtime: Runtime, grant: Grant, request: Nothing) -> ChatEstimate:
    """Measure the digests of the newest sessions, and count the sessions of the last weeks."""
    tables = runtime.store.read
    sessions = await tables.sessions.newest(None, SESSIONS_COUNTED, top_level=True)
    if not sessions:
        return ChatEstimate(sessions=0, session_tokens=0, week_tokens=0, first_tokens=0)
    measured = [await _tokens(runtime, session) for session in sessions[:SESSIONS_MEASURED]]
    each, newest = round(mean(measured)), sessions[0].last_at
    lately = [s for s in sessions if s.last_at > newest - WEEKS_COUNTED * 7 * DAY]
    weeks = max((newest - lately[-1].last_at) / (7 * DAY), 1)
    first = [
        len(await tables.judging.newest_sessions(project_id, RECENT_SESSIONS))
        for project_id in await tables.judging.recent_projects(RECENT_PROJECTS)
    ]
    return ChatEstimate(
        sessions=len(measured),
        session_tokens=each,
        week_tokens=round(each * len(lately) / weeks),
        first_tokens=each * sum(first),
    )


async def _tokens(runtime: Runtime, session: Session) -> int:
    turns = await read_window(runtime, session, 0)
    rows = await runtime.cpu.run(lambda: digest(read_session(turns, session.folder)))
    return sum(count_tokens(str(row)) for row in rows) + session_overhead()
