"""Running the extractors on a segment, and storing what they find as pending memories.

Like any other memory, each is then checked for duplicates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from memoryd.distill import extractors
from memoryd.distill.extractors import EXTRACTORS, Extractor, Finding
from memoryd.schemas.records import Line, Memory, ReflectionKind, Session, Turn, default_importance
from memoryd.schemas.settings import ReflectionSettings
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.text.guard import normalise
from memoryd.text.passages import cut_passages
from memoryd.workers.worker import Resources

MOST_OPEN_WORK = 50
LATER_SESSIONS = 20
LATER_TOKENS = 200_000


@dataclass
class Harvest:
    """What the extractors found in a segment, and the ids of the open work that it closed."""

    session: Session
    ended_at: float
    findings: dict[Extractor, list[Finding]] = field(default_factory=dict)
    open_work: list[Finding] = field(default_factory=list)
    fallback: bool = False
    closed: list[int] = field(default_factory=list)


async def gather_harvest(
    resources: Resources, session: Session, turns: Sequence[Turn], lines: list[Line]
) -> Harvest:
    """Run the extractors on a segment. This writes no memory: `store_harvest` does."""
    tables, cpu = resources.store.read, resources.cpu
    ended_at = max(turn.at for turn in turns)
    harvest = Harvest(session, ended_at)
    for extractor in EXTRACTORS:
        if extractor.in_subagents or not session.parent:
            harvest.findings[extractor] = await cpu.run(partial(extractor.find, turns, lines))
    earlier = await tables.memories.open_work(session.project_id, ended_at, MOST_OPEN_WORK)
    stated = await tables.memories.stated_at([memory.id for memory in earlier])
    items = [(memory.text, stated.get(memory.id, memory.at)) for memory in earlier]
    done = await cpu.run(lambda: extractors.completed(items, turns))
    harvest.closed = [memory.id for memory, is_done in zip(earlier, done, strict=True) if is_done]
    # Only a session's last segment leaves work open, and a subagent's goes back to its parent.
    if not session.parent and not await tables.turns.after(session.id, turns[-1].id, 1):
        extracted = await cpu.run(lambda: extractors.open_work(turns, lines))
        left, harvest.fallback = await resources.observer.reflect(turns, extracted)
        # A segment that is redone judges afresh what it had left open.
        own = [m for m in earlier if m.session_id == session.id and m.id not in harvest.closed]
        texts = {line.text for line in left}
        harvest.closed += [m.id for m in own if m.at >= turns[0].at and m.text not in texts]
        finished = await _finished_since(resources, session, left)
        harvest.open_work = [
            Finding("reflection", line.text, line.at, line.turns)
            for line, is_done in zip(left, finished, strict=True)
            if not is_done
        ]
    return harvest


async def _finished_since(resources: Resources, session: Session, left: list[Line]) -> list[bool]:
    """For each open item, whether a later session did it. Imports can arrive out of order."""
    if not left:
        return []
    tables = resources.store.read
    recent = await tables.sessions.newest([session.project_id], LATER_SESSIONS)
    later = [s.id for s in recent if s.id != session.id and s.last_at > left[0].at]
    turns = await tables.turns.newest(later, LATER_TOKENS, math.inf)
    items = [(line.text, line.at) for line in left]
    return await resources.cpu.run(lambda: extractors.completed(items, turns))


async def store_harvest(tables: Tables, harvest: Harvest, settings: ReflectionSettings) -> None:
    [session] = await tables.sessions.get([harvest.session.id])  # Its project may have merged.
    for memory_id in harvest.closed:
        await tables.memories.close(memory_id, harvest.ended_at)
    for extractor, findings in harvest.findings.items():
        for finding in findings:
            turns: Sequence[int] = ()
            if extractor.must_repeat:
                turns = await tables.memories.note_directive(
                    session.project_id, normalise(finding.text), finding.turns[-1]
                )
                if len(turns) < settings.repeat_sessions:
                    continue
            await _add(tables, session, finding, extractor.reflection_kind, sources=turns)
    for finding in harvest.open_work:
        await _add(tables, session, finding, "derive", fallback=harvest.fallback)


def harvest_key(turn_id: int, kind: str, text: str) -> str:
    """Return a finding's source id, so that redoing a segment cannot store it a second time."""
    return f"t{turn_id}:{kind}:{digest(text):x}"


async def _add(
    tables: Tables,
    session: Session,
    finding: Finding,
    kind: ReflectionKind | None = None,
    *,
    sources: Sequence[int] = (),
    fallback: bool = False,
) -> None:
    source_id = harvest_key(max(finding.turns, default=0), kind or finding.type, finding.text)
    if await tables.memories.known_as(session.project_id, source_id):
        return
    memory_type = "reflection" if kind else finding.type
    memory = Memory(
        id=0,
        project_id=session.project_id,
        text=finding.text,
        type=memory_type,
        source="distillation",
        state="pending",
        importance=default_importance(memory_type, "distillation"),
        at=finding.at,
        reflection_kind=kind,
        session_id=session.id,
        fallback=fallback,
    )
    cuts = cut_passages(memory.text, memory.category)
    await tables.memories.add(memory, cuts, [*finding.turns, *sources], source_id)
