"""What a segment leaves behind it: decisions, errors with their fixes, and reflections.

All of it is stored as pending memories, and so passes the dedup guard like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memoryd.schemas.records import (
    Line,
    Memory,
    ReflectionKind,
    Session,
    Turn,
    default_importance,
)
from memoryd.schemas.settings import ReflectionSettings
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.text import findings
from memoryd.text.findings import Finding
from memoryd.text.guard import normalise
from memoryd.text.passages import cut_passages
from memoryd.workers.worker import Resources

MOST_OPEN_WORK = 50


@dataclass
class Harvest:
    session: Session
    lasting: list[Finding]
    rules: list[Finding] = field(default_factory=list)
    directives: list[Finding] = field(default_factory=list)
    open_work: list[Finding] = field(default_factory=list)
    fallback: bool = False
    closed: list[int] = field(default_factory=list)


async def gather_harvest(
    resources: Resources, session: Session, turns: Sequence[Turn], lines: list[Line]
) -> Harvest:
    tables, cpu = resources.store.read, resources.cpu
    harvest = Harvest(session, await cpu.run(lambda: findings.lasting(turns, lines)))
    ended_at = max(turn.at for turn in turns)
    earlier = await tables.memories.open_work(session.project_id, ended_at, MOST_OPEN_WORK)
    stated = await tables.memories.stated_at([memory.id for memory in earlier])
    items = [(memory.text, stated.get(memory.id, memory.at)) for memory in earlier]
    done = await cpu.run(lambda: findings.completed(items, turns))
    harvest.closed = [memory.id for memory, is_done in zip(earlier, done, strict=True) if is_done]
    if session.parent:  # No user speaks in a subagent's session, and its parent picks up after it.
        return harvest

    harvest.rules = await cpu.run(lambda: findings.rules(turns))
    harvest.directives = await cpu.run(lambda: findings.preferences(turns))
    _, later = await tables.turns.around(turns[-1], 1)
    if not later:
        extracted = await cpu.run(lambda: findings.open_work(turns, lines))
        left, harvest.fallback = await resources.observer.reflect(turns, extracted)
        # A segment that is redone judges afresh what it had left open.
        own = [m for m in earlier if m.session_id == session.id and m.id not in harvest.closed]
        texts = {line.text for line in left}
        harvest.closed += [m.id for m in own if m.at >= turns[0].at and m.text not in texts]
        known = {memory.text for memory in own}
        harvest.open_work = [
            Finding("reflection", line.text, line.at, line.turns)
            for line in left
            if line.text not in known
        ]
    return harvest


async def store_harvest(tables: Tables, harvest: Harvest, settings: ReflectionSettings) -> None:
    [session] = await tables.sessions.get([harvest.session.id])  # Its project may have merged.
    for memory_id in harvest.closed:
        await tables.memories.supersede(memory_id, by=None)
    for finding in harvest.lasting:
        await _add(tables, session, finding)
    for finding in harvest.rules:
        await _add(tables, session, finding, "inherit")
    for finding in harvest.directives:
        normal = normalise(finding.text)
        turns = await tables.memories.note_directive(session.project_id, normal, finding.turns[-1])
        if len(turns) >= settings.repeat_sessions:
            await _add(tables, session, finding, "inherit", sources=turns)
    for finding in harvest.open_work:
        await _add(tables, session, finding, "derive", fallback=harvest.fallback)


async def _add(
    tables: Tables,
    session: Session,
    finding: Finding,
    kind: ReflectionKind | None = None,
    *,
    sources: Sequence[int] = (),
    fallback: bool = False,
) -> None:
    # With this key, a segment that is redone neither repeats a memory nor revives a forgotten one.
    source_id = f"t{max(finding.turns, default=0)}:{kind or finding.type}:{digest(finding.text):x}"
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
