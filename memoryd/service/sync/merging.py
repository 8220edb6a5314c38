"""Merging a parcel into the store. A round of sync and the import of an export both do this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from memoryd.reading.outputs import reading_tokens
from memoryd.schemas.events import TurnsStored
from memoryd.schemas.parcels import Parcel, TurnRecord
from memoryd.schemas.records import Project, Turn
from memoryd.schemas.transfer import Tombstone
from memoryd.service import amendments, lookup, retention
from memoryd.service.runtime import Runtime
from memoryd.service.sync import facts
from memoryd.service.sync.memories import MemoryMerger
from memoryd.service.sync.packing import is_listed
from memoryd.service.sync.projects import merge_project
from memoryd.service.sync.sessions import SessionMerger
from memoryd.service.sync.sifting import sift, take_losses
from memoryd.service.transfer.load import clean
from memoryd.service.turns import fit_turn
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Arrival
from memoryd.text.passages import cut_passages, turn_category


@dataclass
class Outcome:
    turns: int = 0
    memories: int = 0
    waiting: bool = False
    """Some of it needs what another parcel has, so it is to be merged again after that."""
    held_losses: bool = False
    """It has something that was forgotten."""
    facts: list[int] = field(default_factory=list)


async def merge_parcel(
    runtime: Runtime, given: Parcel, machine: str, *, dry_run: bool = False
) -> Outcome:
    """Merge all but its losses, which `take_losses` takes. `machine` is this one's name."""
    outcome = Outcome(facts=list(map(facts.of_record, (*given.projects, *given.memories))))
    arrival = cache(partial(_arrival, limit=runtime.settings.limits.turn_bytes))

    async def prepare(turns: Sequence[TurnRecord]) -> list[Arrival]:
        return await runtime.cpu.map(arrival, turns)

    await prepare(await _likely_new(runtime.store.read, given))  # So that no write waits for it.
    async with lookup.transaction(runtime, dry_run=dry_run) as tables:
        parcel = await sift(tables, given)
        projects = await _projects(runtime, tables, parcel)
        sessions = SessionMerger(tables, projects, runtime.clock(), machine)
        for stretch in parcel.stretches:
            if project := sessions.projects.get(stretch.session.project):
                session = await sessions.find(stretch.session)
                outcome.facts += facts.of_stretch(session.id, project.id, stretch)
                index = await sessions.index(session)
                if dry_run or not stretch.after or index.knows(stretch.after):
                    await sessions.merge(session, stretch, prepare)
                else:
                    outcome.waiting = True
        memories = MemoryMerger(tables, sessions, runtime.settings.decay)
        await memories.merge(parcel.memories, clean)
    outcome.turns, outcome.memories = sessions.stored, memories.stored
    outcome.waiting |= memories.waiting
    outcome.held_losses = parcel != given
    if dry_run:
        return outcome
    if sessions.void:
        await amendments.unlearn(runtime, sessions.void)
    await _bury_dropped(runtime, given, parcel)
    if outcome.turns:
        runtime.publish(TurnsStored(outcome.turns))
    runtime.supervisor.wake("encoding")
    runtime.supervisor.wake("handoff")
    return outcome


async def _projects(runtime: Runtime, tables: Tables, parcel: Parcel) -> dict[int, Project]:
    exclude = runtime.settings.capture.exclude
    wanted = [record for record in parcel.projects if not is_listed(exclude, record)]
    for record in wanted:
        await merge_project(tables, record)
    found = {}
    for record in wanted:  # Looked up afterwards, since one may have absorbed another.
        project_id, *_ = await tables.identities.projects(record.identities)
        project = await tables.projects.get(project_id)
        if not lookup.excluded(runtime, project.name):
            found[record.identities[0]] = project
    return found


async def _bury_dropped(runtime: Runtime, given: Parcel, sifted: Parcel) -> None:
    """Records that link to a memory which was kept out would otherwise wait for it for ever."""
    kept = {memory.identities for memory in sifted.memories}
    dropped = [n for m in given.memories if m.identities not in kept for n in m.identities]
    tombstones = tuple(Tombstone(digest=each, at=0) for each in dropped)
    await take_losses(runtime, [Parcel(tombstones=tombstones)])


async def _likely_new(tables: Tables, parcel: Parcel) -> list[TurnRecord]:
    new = []
    for stretch in (each for each in parcel.stretches if each.turns):
        sessions = await tables.sessions.called(stretch.session.agent, stretch.session.name)
        source_ids = [turn.delivery.source_id for turn in stretch.turns]
        known = await tables.deliveries.known_ids(sessions, source_ids) if sessions else set()
        new += [turn for turn in stretch.turns if turn.delivery.source_id not in known]
    return new


def _arrival(record: TurnRecord, *, limit: int) -> Arrival:
    """The text is redacted again, since its sender may be an older release."""
    turn = Turn(
        id=0,
        session_id=0,
        source_id=record.delivery.source_id,
        text=fit_turn(clean(record.text), limit),
        at=record.delivery.at,
        **record.model_dump(exclude={"delivery", "repeat", "text", "file"}),
    )
    category = turn_category(turn.role, turn.form, turn.failed)
    cuts = [] if turn.text == retention.NOTE else cut_passages(turn.text, category)
    tokens = max(reading_tokens(turn.role, turn.text), 1)
    return Arrival(turn, category, cuts, tokens, record.delivery.route, record.file)
