"""Taking in turns: strip harness text, redact, commit, acknowledge, then tell the bus."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from memoryd.distill.worklog import reading_tokens
from memoryd.schemas.events import TurnsStored
from memoryd.schemas.records import Session, Turn, default_author
from memoryd.schemas.replies import TurnsAdded
from memoryd.schemas.requests import AddTurns, NewTurn, ProjectRef
from memoryd.service import lookup
from memoryd.service.batches import batches
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.store.tables.turns import Arrival
from memoryd.text.authorship import without_pastes
from memoryd.text.failures import clip
from memoryd.text.harness import strip_harness
from memoryd.text.passages import cut_passages, turn_category
from memoryd.text.private import LEFT_OPEN, without_private
from memoryd.text.redaction import frozen, redact

_LABELS = (
    *("session", "parent", "agent", "source_id", "call_id", "speaker", "tool", "route", "file"),
    *("branch", "folder", "copied_from", "former_id"),
)

_SESSION_COST = 30_000  # Finding and extending a session takes as long as so many characters.

_OUR_TOOL = re.compile(r"(?:mcp_+)?memoryd[_.]")


class _Conversation(NamedTuple):
    project: ProjectRef
    agent: str
    name: str
    parent: str | None


async def add_turns(runtime: Runtime, grant: Grant, request: AddTurns) -> TurnsAdded:
    now = runtime.clock()
    conversations: dict[_Conversation, list[NewTurn]] = defaultdict(list)
    relabel = partial(_relabel, clean=cache(lookup.redact_key))  # Most labels repeat in a batch.
    wanted = await _without_excluded(runtime, grant, request.turns)
    for turn in await runtime.cpu.run(lambda: list(map(relabel, wanted))):
        key = _Conversation(turn.project, turn.agent or "", turn.session, turn.parent)
        conversations[key].append(turn)

    prepare = partial(_prepare, now=now, limit=runtime.settings.limits.turn_bytes)
    arrivals: dict[_Conversation, list[Arrival]] = {}
    empty = 0
    for conversation, turns in conversations.items():
        prepared = await runtime.cpu.map(
            prepare, await _unknown(runtime, grant, conversation, turns)
        )
        empty += prepared.count(None)
        if kept := [arrival for arrival in prepared if arrival]:
            arrivals[conversation] = kept

    stored = 0
    for batch in _in_batches(arrivals):
        stored += await _commit(runtime, grant, batch, now, dry_run=request.dry_run)
    if stored and not request.dry_run:
        runtime.publish(TurnsStored(stored))
    return TurnsAdded(
        stored=stored,
        skipped=len(wanted) - stored - empty,
        empty=empty,
        excluded=len(request.turns) - len(wanted),
    )


async def _without_excluded(runtime: Runtime, grant: Grant, turns: list[NewTurn]) -> list[NewTurn]:
    if not runtime.settings.capture.exclude:
        return turns
    left_out = set()
    for ref in {turn.project for turn in turns}:
        known = await lookup.find_project(
            runtime, grant, ref
        )  # It may have been given another name.
        if lookup.excluded(runtime, ref) or (known and lookup.excluded(runtime, known.name)):
            left_out.add(ref)
    return [turn for turn in turns if turn.project not in left_out]


async def _unknown(
    runtime: Runtime, grant: Grant, conversation: _Conversation, turns: list[NewTurn]
) -> list[NewTurn]:
    """Spares the work on turns that are already stored. The transaction checks again."""
    tables = runtime.store.read
    project = await lookup.find_project(runtime, grant, conversation.project)
    sessions = await lookup.known_sessions(
        grant, tables, project, conversation.agent, conversation.name
    )
    if not sessions:
        return turns
    known = await tables.turns.known_ids(sessions, [turn.source_id for turn in turns])
    return [turn for turn in turns if turn.source_id not in known]


def _in_batches(
    arrivals: dict[_Conversation, list[Arrival]],
) -> Iterator[dict[_Conversation, list[Arrival]]]:
    rows = [
        (conversation, arrival, len(arrival.turn.text) + (0 if n else _SESSION_COST))
        for conversation, turns in arrivals.items()
        for n, arrival in enumerate(turns)
    ]
    for batch in batches(rows, itemgetter(2)):
        yield {key: [row[1] for row in same] for key, same in groupby(batch, itemgetter(0))}


async def _commit(
    runtime: Runtime,
    grant: Grant,
    arrivals: dict[_Conversation, list[Arrival]],
    now: float,
    *,
    dry_run: bool,
) -> int:
    stored = 0
    async with lookup.transaction(runtime, dry_run=dry_run) as tables:
        for conversation, turns in arrivals.items():
            sessions = await _sessions(runtime, grant, tables, conversation)
            if added := await tables.turns.add(sessions, turns, now):
                confined = not grant.covers(GLOBAL_ID)
                await tables.handoffs.note_turns(sessions[0].id, now, confined=confined)
            stored += added
    return stored


async def _sessions(
    runtime: Runtime, grant: Grant, tables: Tables, conversation: _Conversation
) -> list[Session]:
    project_ref, agent, name, parent = conversation
    # An agent's session stays where it was first filed, so no project is added for it.
    if agent and (known := await lookup.known_sessions(grant, tables, None, agent, name)):
        return known
    project = await lookup.ensure_project(runtime, grant, tables, project_ref)
    if parent and grant.limited:  # A subagent's turns join its parent's history.
        await lookup.known_sessions(grant, tables, project, agent, parent)
    known = await lookup.known_sessions(grant, tables, project, agent, name)
    return known or [
        await tables.sessions.add(project.id, agent, name, parent, lookup.filer(grant))
    ]


def _relabel(turn: NewTurn, *, clean: Callable[[str], str]) -> NewTurn:
    """Labels are stored too, and a URL that serves as one may hold a password."""
    labels = {name: clean(value) for name in _LABELS if (value := getattr(turn, name))}
    return turn.model_copy(update=labels)


def _prepare(new: NewTurn, *, now: float, limit: int) -> Arrival | None:
    if new.tool and _OUR_TOOL.match(new.tool):  # Memory must not feed on itself.
        return None
    said = strip_harness(new.text, new.role)
    text = fit_turn(redact(said), limit)
    if not text.strip():
        return None
    author = new.author or default_author(new.role, subagent=bool(new.parent))
    turn = Turn(
        id=0,
        session_id=0,
        source_id=new.source_id,
        role=new.role,
        form=new.form or ("result" if new.role == "tool" else "message"),
        text=text,
        at=new.at.timestamp() if new.at else now,
        speaker=new.speaker,
        tool=new.tool,
        call_id=new.call_id,
        failed=new.failed and not new.declined,
        author="paste" if author == "person" and not without_pastes(text) else author,
        withdrawn=new.withdrawn,
        declined=new.declined,
    )
    category = turn_category(turn.role, turn.form, turn.failed)
    tokens = max(reading_tokens(turn.role, text), 1)
    cuts = cut_passages(text, category)
    former = None if new.call_id else _former_text(said, limit)
    return Arrival(
        turn, category, cuts, tokens, new.route, new.file, new.branch, new.folder, former
    )


def _former_text(said: str, limit: int) -> str:
    """What release 0.1.0 stored of a turn, and so knew it by."""
    return fit_turn(frozen.redact(without_private(said).removesuffix(LEFT_OPEN)), limit)


def fit_turn(text: str, limit: int) -> str:
    """Clip to `limit` bytes. A character may take up to four."""
    fitted, characters = text, len(text)
    while (size := len(fitted.encode())) > limit:
        characters = min(characters, len(fitted)) * limit // size
        fitted = clip(text, characters)
    return fitted
