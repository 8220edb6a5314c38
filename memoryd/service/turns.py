"""Taking in turns: strip harness text, redact, commit, acknowledge, then tell the bus."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from memoryd import unrecorded
from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.events import TurnsStored
from memoryd.schemas.records import OTHER_SENDERS, Author, Session, Turn, default_author
from memoryd.schemas.replies import TurnsAdded
from memoryd.schemas.requests import AddTurns, NewTurn, ProjectRef
from memoryd.service import amendments, filing, lookup
from memoryd.service.batches import batches
from memoryd.service.echoes import without_echoes
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Arrival, Mention
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.authorship import without_pastes
from memoryd.text.failures import clip
from memoryd.text.harness import strip_harness
from memoryd.text.passages import cut_passages, turn_category
from memoryd.text.private import LEFT_OPEN, without_private
from memoryd.text.redaction import frozen, frozen_2, redact

_LABELS = (
    *("session", "parent", "agent", "source_id", "call_id", "speaker", "tool", "route", "file"),
    *("branch", "folder", "copied_from", "former_id"),
)

_SESSION_COST = 30_000  # Finding and extending a session takes as long as so many characters.

_OUR_TOOL = re.compile(r"(?:mcp[_-]+)?(?:user-)?memoryd[_.-]")


class _Conversation(NamedTuple):
    project: ProjectRef
    agent: str
    name: str
    parent: str | None


async def add_turns(runtime: Runtime, grant: Grant, request: AddTurns) -> TurnsAdded:
    now = runtime.clock()
    conversations: dict[_Conversation, list[NewTurn]] = defaultdict(list)
    relabel = partial(_relabel, clean=cache(lookup.redact_key))  # Most labels repeat in a batch.
    wanted = await _without_excluded(runtime, grant, _recorded(runtime, request.turns, now))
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
    if not request.dry_run:
        for conversation, turns in conversations.items():
            await _amend(runtime, grant, conversation, turns, now)
    if stored and not request.dry_run:
        runtime.publish(TurnsStored(stored))
    return TurnsAdded(
        stored=stored,
        skipped=len(wanted) - stored - empty,
        empty=empty,
        excluded=len(request.turns) - len(wanted),
    )


def _recorded(runtime: Runtime, turns: list[NewTurn], now: float) -> list[NewTurn]:
    """Without those of a session that ran with its hooks off, of its subagents and in its forks."""
    switches = cache(partial(unrecorded.switches, str(runtime.home.folder)))

    def is_off(turn: NewTurn) -> bool:
        noted = switches(turn.copied_from or turn.parent or turn.session)
        return bool(noted) and unrecorded.is_off(noted, turn.at.timestamp() if turn.at else now)

    return [turn for turn in turns if not is_off(turn)]


async def _without_excluded(runtime: Runtime, grant: Grant, turns: list[NewTurn]) -> list[NewTurn]:
    if not runtime.settings.capture.exclude:
        return turns
    left_out = set()
    for ref, folder in {(turn.project, turn.folder) for turn in turns}:
        known = await lookup.find_project(runtime, grant, ref)  # It may have another name by now.
        if lookup.excluded(runtime, ref, folder) or (
            known and lookup.excluded(runtime, known.name)
        ):
            left_out.add((ref, folder))
    return [turn for turn in turns if (turn.project, turn.folder) not in left_out]


async def _unknown(
    runtime: Runtime, grant: Grant, conversation: _Conversation, turns: list[NewTurn]
) -> list[NewTurn]:
    """Spares the work on turns that are already stored. The transaction checks again."""
    if not (sessions := await _known_sessions(runtime, grant, conversation)):
        return turns
    source_ids = [turn.source_id for turn in turns]
    known = await runtime.store.read.deliveries.known_ids(sessions, source_ids)
    return [turn for turn in turns if turn.source_id not in known]


async def _known_sessions(
    runtime: Runtime, grant: Grant, conversation: _Conversation
) -> list[Session]:
    project = await lookup.find_project(runtime, grant, conversation.project)
    return await lookup.known_sessions(
        grant, runtime.store.read, project, conversation.agent, conversation.name
    )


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
            stored += await _store(runtime, grant, tables, conversation, turns, now)
    return stored


async def _store(
    runtime: Runtime,
    grant: Grant,
    tables: Tables,
    conversation: _Conversation,
    arrivals: list[Arrival],
    now: float,
) -> int:
    """A fork's copy of its history is one more route into the session that it came from."""
    sessions = await _sessions(runtime, grant, tables, conversation)
    if any(arrival.turn.form == "call" for arrival in arrivals):
        sessions[0] = await filing.refile(grant, tables, sessions[0], conversation.project)
    branch = next((arrival.branch for arrival in reversed(arrivals) if arrival.branch), None)
    await tables.sessions.set_place(sessions[0], branch, arrivals[0].folder)
    new, stored = await tables.deliveries.record(sessions, arrivals), 0
    for source, alike in groupby(new, lambda arrival: arrival.copied_from):
        if source and source != conversation.name:
            copies = [_as_copy(arrival, conversation.name) for arrival in alike]
            original = conversation._replace(name=source, parent=None)
            stored += await _store(runtime, grant, tables, original, copies, now)
        else:
            own = await without_echoes(tables, sessions, list(alike))
            stored += await tables.turns.add(sessions[0], own, now)
            confined = not grant.covers(GLOBAL_ID)
            await tables.handoffs.note_turns(sessions[0].id, now, confined=confined)
    return stored


def _as_copy(arrival: Arrival, fork: str) -> Arrival:
    turn = replace(arrival.turn, source_id=f"{fork}/{arrival.turn.source_id}")
    unset: dict[str, Any] = dict.fromkeys(("former_id", "copied_from", "branch"))
    return replace(arrival, turn=turn, route=f"fork {fork}", portable_id=False, **unset)


async def _amend(
    runtime: Runtime, grant: Grant, conversation: _Conversation, turns: list[NewTurn], now: float
) -> None:
    """Apply what these deliveries say of turns that may have been stored before."""
    withdrawn: dict[str, list[Mention]] = defaultdict(list)
    unowned: dict[Author, list[Mention]] = defaultdict(list)
    for turn in turns:
        mention = Mention(turn.source_id, turn.former_id, turn.at.timestamp() if turn.at else now)
        if turn.withdrawn and turn.copied_from:
            copy = Mention(f"{conversation.name}/{turn.source_id}", None, mention.at)
            withdrawn[turn.copied_from].append(copy)
        elif turn.withdrawn:
            withdrawn[conversation.name].append(mention)
        elif author := _not_the_persons(turn):
            unowned[author].append(mention)
    void = []
    for name, mentions in withdrawn.items():
        for session in await _known_sessions(runtime, grant, conversation._replace(name=name)):
            async with runtime.store.write() as tables:
                void += await amendments.withdraw(tables, session, mentions)
    parent = None if grant.limited else conversation.parent  # It may lie outside the grant.
    if unowned or parent:
        for session in await _known_sessions(runtime, grant, conversation):
            void += await amendments.reattribute(runtime, session, parent, unowned)
    if void:
        await amendments.unlearn(runtime, void)


def _not_the_persons(turn: NewTurn) -> Author | None:
    """The author of a turn that another route, or an earlier release, may take for the user's."""
    if turn.role == "assistant":
        return turn.author
    if turn.role == "user" and not strip_harness(turn.text, "user", turn.agent):
        return "harness"
    return turn.author if turn.author in OTHER_SENDERS else None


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
    labels = zip(_LABELS, attrgetter(*_LABELS)(turn), strict=True)
    changed = {name: clean(value) for name, value in labels if value and clean(value) != value}
    return turn.model_copy(update=changed) if changed else turn


def _prepare(new: NewTurn, *, now: float, limit: int) -> Arrival | None:
    if new.tool and _OUR_TOOL.match(new.tool):  # Memory must not feed on itself.
        return None
    said = strip_harness(new.text, "user" if new.author in OTHER_SENDERS else new.role, new.agent)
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
    former = None if new.call_id else partial(_former_texts, new, said, limit)
    return Arrival(
        *(turn, category, cuts, tokens, new.route, new.file, new.branch, new.folder, former),
        former_id=new.former_id,
        portable_id=new.portable_id,
        copied_from=new.copied_from,
    )


def _former_texts(new: NewTurn, said: str, limit: int) -> tuple[str, str]:
    """What formats 1 and 2 stored of a turn, and so knew it by."""
    second = fit_turn(frozen_2.redact(said), limit)
    if "\x1b" in new.text:  # Format 1 kept colour codes. No text holds a NUL, so that hides them.
        said = strip_harness(new.text.replace("\x1b", "\0"), new.role).replace("\0", "\x1b")
    return fit_turn(frozen.redact(without_private(said).removesuffix(LEFT_OPEN)), limit), second


def fit_turn(text: str, limit: int) -> str:
    """Clip to `limit` bytes. A character may take up to four."""
    fitted, characters = text, len(text)
    while (size := len(fitted.encode())) > limit:
        characters = min(characters, len(fitted)) * limit // size
        fitted = clip(text, characters)
    return fitted
