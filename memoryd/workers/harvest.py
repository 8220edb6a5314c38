"""Storing what a finished session proves as notes: its cured failures and its failing check.

Like any other memory, each is then checked for duplicates.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memoryd.distill.proofs import clears, failed_check
from memoryd.reading.exchanges import Action, Reading, read_session
from memoryd.schemas.records import Handoff, Memory, Proof, Session, default_importance
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.text.passages import cut_passages

MOST_OPEN_WORK = 50
LATER_SESSIONS = 12


@dataclass
class Harvest:
    proofs: list[tuple[Proof, list[str]]]
    """Each with the files that it is about."""
    cleared: list[int]
    """The failing checks of earlier sessions that this one has passed."""


async def gather(
    tables: Tables,
    session: Session,
    handoff: Handoff,
    reading: Reading,
    cures: list[tuple[Proof, list[str]]],
) -> Harvest:
    """What a session leaves. History can arrive in any order, so later sessions are read too."""
    proofs = list(cures)
    for failing in handoff.proved("failing") if handoff.final else ():
        later = await tables.handoffs.sessions_after(session.project_id, failing.at, LATER_SESSIONS)
        others = await tables.handoffs.get([each.id for each in later if each.id != session.id])
        run = next(run for run in reading.runs if run.turns == failing.turns)
        proofs += [] if _has_passed(run, others) else [(failing, [])]
    return Harvest(proofs, await _cleared(tables, session, handoff))


async def _cleared(tables: Tables, session: Session, handoff: Handoff) -> list[int]:
    if not handoff.commands:
        return []
    notes = await tables.memories.open_work(session.project_id, session.last_at, MOST_OPEN_WORK)
    own = [note.id for note in notes if note.writer == "memoryd" and not note.pinned]
    return [
        note_id
        for note_id, turns in (await tables.notes.evidence(own)).items()
        for run in read_session(await tables.turns.get(turns)).runs
        if _has_passed(run, [handoff])
    ]


def _has_passed(failed: Action, handoffs: Iterable[Handoff]) -> bool:
    step = failed_check(failed)
    later = (c for handoff in handoffs for c in handoff.commands if c.at > failed.turn.at)
    return step is not None and any(clears(each, step, failed.turn.text) for each in later)


async def store_harvest(
    tables: Tables, session: Session, harvest: Harvest, after: int, now: float
) -> None:
    """Store what was proved by the turns after `after`, and archive what no longer is."""
    for note in await tables.memories.get(harvest.cleared):
        # A person who reopened it has the last word.
        if note.closed_at is None and not await tables.changes.of_memories([note.id]):
            await tables.memories.close(note.id, session.last_at)
            await tables.changes.record(now, "memoryd", "close", note)
    made = [await _store(tables, session, proof, files) for proof, files in harvest.proofs]
    for memory, last_turn in await tables.memories.harvested(session.id, after):
        if memory.id not in made and await _was_inferred(tables, memory, last_turn):
            await tables.memories.shelve(memory.id, memory.at)


async def _was_inferred(tables: Tables, memory: Memory, last_turn: int) -> bool:
    """Whether memoryd itself drew this note from its session, today or in an earlier release."""
    if memory.kind in (None, "rule") or memory.written_by:
        return False
    for finder in (memory.reflection_kind or memory.type, "said"):
        key = harvest_key(last_turn, finder, memory.text)
        if await tables.memories.known_as(memory.project_id, key) == memory.id:
            return True
    return False


async def _store(tables: Tables, session: Session, proof: Proof, files: Sequence[str]) -> int:
    """Store it as a pending memory, unless it ever was."""
    failing = proof.kind == "failing"
    key = harvest_key(max(proof.turns), "derive" if failing else "error", proof.text)
    if known := await tables.memories.known_as(session.project_id, key):
        return known
    memory = Memory(
        id=0,
        project_id=session.project_id,
        text=proof.text,
        type="reflection" if failing else "error",
        source="distillation",
        state="pending",
        importance=default_importance("reflection" if failing else "error", "distillation"),
        at=proof.at,
        reflection_kind="derive" if failing else None,
        session_id=session.id,
        branch=session.branch,
        paths="\n".join(files),
    )
    cuts = cut_passages(memory.text, memory.category)
    return (await tables.memories.add(memory, cuts, proof.turns, key)).id
