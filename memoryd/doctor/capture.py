"""Whether an agent's newest session on disk has reached the store."""

from datetime import datetime
from pathlib import Path

from memoryd.capture.finding import changed_at, find_files
from memoryd.capture.projects import is_excluded
from memoryd.capture.transcripts import PassedOver, Unreadable, read_transcript
from memoryd.schemas.records import DAY
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Settings
from memoryd.service.lookup import redact_key
from memoryd.store.tables import Tables
from memoryd.text.harness import strip_harness

# A turn this fresh may still be on its way.
GRACE_SECONDS = 60
_MOST_FILES = 20


async def missed_session(tables: Tables, place: Path, settings: Settings, now: float) -> str | None:
    """What is wrong, if the newest session under `place` is unreadable or not stored."""
    newest = _newest_turn(place, settings, now - GRACE_SECONDS)
    if isinstance(newest, PassedOver):
        return f"its newest transcript is {newest.file}: {newest.reason}"
    if isinstance(newest, Unreadable):
        return f"its newest transcript, {newest.file}, is unreadable: {newest.reason}"
    if newest is None or newest.at is None:
        return None
    sessions = await tables.sessions.known_as(0, newest.agent or "", redact_key(newest.session))
    # A turn that was forgotten has not been missed.
    if await tables.deliveries.known_ids(sessions, [newest.source_id]) or any(
        session.last_at >= newest.at.timestamp() - GRACE_SECONDS for session in sessions
    ):
        return None
    latest = await tables.sessions.last_active(newest.agent or "")
    stored = f"the newest stored is from {_when(latest)}" if latest else "none is stored"
    return (
        f"its newest session, last active {_when(newest.at.timestamp())}, is not"
        f" {'all ' if sessions else ''}stored ({stored}): {newest.file}"
    )


def _newest_turn(place: Path, settings: Settings, until: float) -> NewTurn | Unreadable | None:
    """The last message in the newest transcript that has one, or why that cannot be read."""
    files = find_files([place]) if place.exists() else []
    for file in sorted(files, key=changed_at, reverse=True)[:_MOST_FILES]:
        newest, newest_at, fault = None, 0.0, None
        since = changed_at(file) - 30 * DAY
        for item in read_transcript(file, limits=settings.limits, since=since, tell_loss=True):
            if isinstance(item, PassedOver):
                return item
            if isinstance(item, Unreadable):
                fault = fault or item
                continue
            at = item.at.timestamp() if item.at else 0
            if newest_at <= at <= until and _is_expected(item, settings):
                newest, newest_at = item, at
        if newest or (fault and file.suffix != ".json"):
            return newest or fault
    return None


def _is_expected(turn: NewTurn, settings: Settings) -> bool:
    """Only messages are compared, since memoryd's own calls are never stored."""
    if turn.role == "tool" or turn.speaker or turn.copied_from:
        return False
    excluded = is_excluded(settings.capture.exclude, turn.project, turn.folder)
    return not excluded and bool(strip_harness(turn.text, turn.role, turn.agent))


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M}"
