"""Storing what a finished session leaves behind as memories: traps, decisions and open work.

Like any other memory, each is then checked for duplicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memoryd.distill.extractors.findings import Finding
from memoryd.distill.handoff.exchanges import Exchange, cut_exchanges
from memoryd.distill.handoff.unfinished import completed
from memoryd.schemas.records import Memory, Session, Turn, default_importance
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.text.failures import clip
from memoryd.text.passages import cut_passages
from memoryd.workers.worker import Resources

MOST_OPEN_WORK = 50
LATER_SESSIONS = 12
LATER_TOKENS = 100_000
TOOL_CHARS = 8000


@dataclass
class Harvest:
    findings: list[Finding]
    """Open work is of the type `reflection`."""
    completed: list[int]
    """The open work of earlier sessions that this one has done."""


def harvest_key(turn_id: int, kind: str, text: str) -> str:
    """With this, a session that is read again neither repeats a memory nor revives one."""
    return f"t{turn_id}:{kind}:{digest(text):x}"


def clipped(turn: Turn) -> Turn:
    long = turn.form == "result" and len(turn.text) > TOOL_CHARS
    return replace(turn, text=clip(turn.text, TOOL_CHARS)) if long else turn


async def completed_in(
    resources: Resources, session: Session, exchanges: Sequence[Exchange]
) -> list[int]:
    """The project's open work that these exchanges complete."""
    memories = resources.store.read.memories
    earlier = await memories.open_work(session.project_id, session.last_at, MOST_OPEN_WORK)
    stated = await memories.stated_at([memory.id for memory in earlier])
    items = [(memory.text, stated.get(memory.id, memory.at)) for memory in earlier]
    done = await resources.cpu.run(lambda: completed(items, exchanges))
    return [
        memory.id
        for memory, is_done in zip(earlier, done, strict=True)
        if is_done and not memory.pinned
    ]


async def still_open(resources: Resources, session: Session, left: list[Finding]) -> list[Finding]:
    """Leave out what later turns have done. History can arrive in any order."""
    if not left:
        return []
    tables, since = resources.store.read, min(finding.at for finding in left)
    later = await tables.handoffs.sessions_after(session.project_id, since, LATER_SESSIONS)
    for other in later:
        if not left or (other.id == session.id and other.last_at <= since):
            continue
        turns = await tables.turns.newest([other.id], LATER_TOKENS, other.last_at)
        done = await resources.cpu.run(lambda: _completed_by(turns, left))  # noqa: B023
        left = [finding for finding, is_done in zip(left, done, strict=True) if not is_done]
    return left


def _completed_by(turns: Sequence[Turn], left: Sequence[Finding]) -> list[bool]:
    items = [(finding.statement, finding.at) for finding in left]
    return completed(items, cut_exchanges(list(map(clipped, turns))))


async def store_harvest(tables: Tables, session: Session, harvest: Harvest, after: int) -> None:
    """Store what was found in the turns after `after`, and archive what no longer is."""
    for memory_id in harvest.completed:
        await tables.memories.close(memory_id, session.last_at)
    made = [await store_finding(tables, session, finding) for finding in harvest.findings]
    for memory, last_turn in await tables.memories.harvested(session.id, after):
        key = harvest_key(last_turn, memory.reflection_kind or memory.type, memory.text)
        ours = await tables.memories.known_as(session.project_id, key) == memory.id
        if ours and memory.id not in made and memory.reflection_kind != "inherit":
            await tables.memories.shelve(memory.id, memory.at)


async def store_finding(tables: Tables, session: Session, finding: Finding, kind: str = "") -> int:
    """Store it as a pending memory, unless it ever was. `kind` keeps another finder's apart."""
    derive = finding.type == "reflection"
    kind = kind or ("derive" if derive else finding.type)
    key = harvest_key(max(finding.turns), kind, finding.text)
    if known := await tables.memories.known_as(session.project_id, key):
        return known
    memory = Memory(
        id=0,
        project_id=session.project_id,
        text=finding.text,
        type=finding.type,
        source="distillation",
        state="pending",
        importance=default_importance(finding.type, "distillation"),
        at=finding.at,
        reflection_kind="derive" if derive else None,
        session_id=session.id,
    )
    cuts = cut_passages(memory.text, memory.category)
    return (await tables.memories.add(memory, cuts, finding.turns, key)).id
