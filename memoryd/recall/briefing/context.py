"""The briefing: what a colleague would tell a session, built with no query.

Every read has a limit, so that it costs the same however much is stored.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from memoryd.distill.extractors.findings import statement_of
from memoryd.distill.handoff.commands import purpose_of, standing_commands
from memoryd.distill.handoff.exchanges import cut_exchanges
from memoryd.distill.handoff.hindsight import Hindsight
from memoryd.distill.handoff.writing import write_handoff
from memoryd.recall.briefing.history import session_history
from memoryd.recall.briefing.memories import (
    entries,
    in_use,
    rivals_of,
    weigh_focus,
    without_repeats,
)
from memoryd.recall.briefing.page import LONGEST_MEMORY, Page, memory_line, note_line
from memoryd.recall.briefing.scope import ContextScope
from memoryd.recall.briefing.sessions import add_sessions, remark_lines
from memoryd.recall.corrections import Corrections, find_corrections
from memoryd.schemas.records import Handoff, Memory, Session
from memoryd.schemas.settings import Settings
from memoryd.store.tables import Tables
from memoryd.text.quoting import BLOCKS, one_line
from memoryd.text.rules_block import as_item
from memoryd.text.tokens import CHARS_PER_TOKEN

RULES, OPEN_WORK, SESSIONS, TRAPS, DECISIONS, MEMORIES, REMARKS, COMMANDS, HISTORY = BLOCKS

HANDOFFS_READ = 16
RULES_READ = 150
OPEN_WORK_READ = 30
MOST_COMMANDS = 10
MOST_REMARKS = 4
# How likely a suggestion must be to last, to be quoted unasked.
LEAST_REMARK = 0.55
# Of the memories that nobody asked for, only so many are worth a session's attention.
MOST_FOUND = {TRAPS: 6, DECISIONS: 5, MEMORIES: 6}
_LEAST_LINE = 100  # A short sentence, with its id and date.
_COUNT_CHARS = 70
_MARKS_CHARS = 150
_VERBS = {"test": "Test", "lint": "Check", "build": "Build", "run": "Run", "setup": "Install"}


async def build_context(tables: Tables, scope: ContextScope, settings: Settings) -> str:
    page = Page(scope.budget, BLOCKS, scope.known)
    if not scope.projects:
        return ""
    handoffs = await _handoffs(tables, scope)
    rules = await tables.briefing.reflections(scope.projects, "inherit", scope.until, RULES_READ)
    rules = [rule for rule in rules if as_item(rule.text) not in scope.written]
    kept = await _memories(tables, scope, settings)
    rivals = await rivals_of(
        tables, [*rules, *(m for ms in kept.values() for m in ms)], scope.until
    )
    parts = {tag: entries(memories, rivals) for tag, memories in kept.items()}
    parts[COMMANDS] = _command_lines(handoffs)

    # A session's own history is what its reader needs most, so the other parts shrink.
    scale = 0.35 if scope.session else 1
    await _add_rules(tables, page, entries(rules, rivals), scope, 0.3 if scope.session else 0.5)
    if scope.subagent:
        page.add(COMMANDS, parts[COMMANDS])
        page.add(TRAPS, parts[TRAPS])
        return page.render()

    ids = [handoff.session_id for handoff in handoffs]
    sessions = {session.id: session for session in await tables.sessions.get(ids)} if ids else {}
    corrections = await find_corrections(tables, scope.projects, scope.until)
    own = scope.session.id if scope.session else scope.resumed
    others = [handoff for handoff in handoffs if handoff.session_id != own]
    open_work = await _open_work(tables, scope, settings, others, own)
    page.add(OPEN_WORK, map(corrections.mark, open_work), 0.2 * scale)
    for tag, share in ((MEMORIES, 0.25), (TRAPS, 0.2), (DECISIONS, 0.14), (COMMANDS, 0.12)):
        page.add(tag, parts[tag], share * scale)
    if scope.session:
        await _add_history(tables, page, scope.session, scope, corrections)
        return page.render()

    page.add(REMARKS, await _remarks(tables, others, scope), 0.12)
    add_sessions(page, others, sessions, corrections, 1)
    for tag in (MEMORIES, TRAPS, DECISIONS, COMMANDS):
        page.add(tag, parts[tag])
    return page.render()


async def _add_rules(
    tables: Tables, page: Page, rules: list[str], scope: ContextScope, share: float
) -> None:
    whole = sum(len(entry) + 1 for entry in rules) < page.room_inside(RULES, share)
    if whole and len(rules) < RULES_READ:
        page.add(RULES, rules, share)
        return
    left_out = page.add(RULES, rules, share - _COUNT_CHARS / page.size)
    left_out += max(await tables.briefing.count_rules(scope.projects, scope.until) - RULES_READ, 0)
    if left_out:
        page.add(RULES, [f"{left_out} more left out for lack of room: `memoryd rules` lists all."])


async def _memories(
    tables: Tables, scope: ContextScope, settings: Settings
) -> dict[str, list[Memory]]:
    """The best traps, decisions and other memories."""
    limit = scope.budget * CHARS_PER_TOKEN // _LEAST_LINE
    ranked = await tables.briefing.ranked(scope.projects, scope.until, limit)
    own = scope.session.id if scope.session else scope.resumed
    parts: dict[str, list[Memory]] = {TRAPS: [], DECISIONS: [], MEMORIES: []}
    for memory in await in_use(tables, ranked, settings.decay, scope.end_of_day):
        # What a session yielded itself is in its history already.
        if own is None or memory.session_id != own:
            parts[{"error": TRAPS, "decision": DECISIONS}.get(memory.type, MEMORIES)].append(memory)
    room = scope.budget * CHARS_PER_TOKEN
    return {tag: _a_page_of(_few_found(ms, MOST_FOUND[tag]), room) for tag, ms in parts.items()}


def _a_page_of(memories: Sequence[Memory], room: int) -> list[Memory]:
    """Those that could fill the page alone. Making lines of the rest would be work for nothing."""
    kept = []
    for memory in memories:
        # What is too long for the room that is left must not keep shorter ones out.
        if (size := min(len(statement_of(memory.text)), LONGEST_MEMORY)) <= room:
            kept.append(memory)
            room -= size
    return kept


def _few_found(memories: Sequence[Memory], most: int) -> list[Memory]:
    found = [m for m in memories if m.source == "distillation" and not m.pinned]
    wanted = {memory.id for memory in without_repeats(found[: 3 * most])[:most]}
    return [m for m in memories if m.source != "distillation" or m.pinned or m.id in wanted]


async def _handoffs(tables: Tables, scope: ContextScope) -> list[Handoff]:
    stored = await tables.handoffs.newest(scope.projects[0], HANDOFFS_READ, scope.until)
    handoffs = [await _as_of(tables, handoff, scope) for handoff in stored]
    quoted = [note.turns[-1] for handoff in handoffs for note in handoff.notes]
    doubted = await tables.accesses.doubted_turns(quoted)
    return [_without(handoff, doubted) for handoff in handoffs] if doubted else handoffs


def _without(handoff: Handoff, turns: set[int]) -> Handoff:
    """A title must stay, or the rest of the session would not be told."""
    notes = (
        note._replace(text="A session") if note.turns[-1] in turns else note
        for note in handoff.notes
        if note.kind == "title" or note.turns[-1] not in turns
    )
    return replace(handoff, notes=tuple(notes))


async def _as_of(tables: Tables, handoff: Handoff, scope: ContextScope) -> Handoff:
    """A session that went on past the day asked for is told as it stood on that day."""
    if handoff.ended_at <= scope.until:
        return handoff
    [session] = await tables.sessions.get([handoff.session_id])
    turns = await tables.turns.newest([session.id], scope.raw_tokens, scope.until)
    session = replace(session, last_at=max((t.at for t in turns), default=session.started_at))

    def write() -> Handoff:
        exchanges = cut_exchanges(turns)
        return write_handoff(session, exchanges, Hindsight(exchanges))

    return await asyncio.to_thread(write)


def _command_lines(handoffs: Sequence[Handoff]) -> list[str]:
    order = [*_VERBS, "other"]
    commands = standing_commands(handoffs)[:MOST_COMMANDS]
    commands.sort(key=lambda note: order.index(purpose_of(note)))
    return [note_line(n, f"{_VERBS.get(purpose_of(n), 'Also used')}: ") for n in commands]


async def _open_work(
    tables: Tables,
    scope: ContextScope,
    settings: Settings,
    handoffs: list[Handoff],
    own: int | None,
) -> list[str]:
    """By weight. The newest session's stays, however long the person has been away."""
    running = [handoff for handoff in handoffs[:3] if not handoff.final]
    lines = [note_line(note) for handoff in running for note in handoff.of_kind("left")]
    derived = await tables.briefing.reflections(
        scope.projects, "derive", scope.until, OPEN_WORK_READ
    )
    if not derived:
        return lines
    restated = await tables.memories.duplicates([memory.id for memory in derived])
    weights = weigh_focus(derived, restated, scope.end_of_day, settings.reflection)
    newest = next((h.session_id for h in handoffs if h.title or h.of_kind("left")), 0)
    lasting = {m.duplicate_of or m.id for m in (*derived, *restated) if m.session_id == newest}
    branches = {handoff.session_id: handoff.branch for handoff in handoffs}
    for memory in sorted(derived, key=lambda m: (m.id not in lasting, -weights[m.id])):
        weighty = memory.id in lasting or weights[memory.id] >= settings.reflection.least_weight
        told = any(memory.text in line for line in lines) or (own and memory.session_id == own)
        if weighty and not told:
            branch = branches.get(memory.session_id or 0)
            lines.append(memory_line(memory, f"on {one_line(branch, 60)}" if branch else ""))
    return lines


async def _remarks(tables: Tables, handoffs: Sequence[Handoff], scope: ContextScope) -> list[str]:
    if not handoffs:
        return []
    sessions = [handoff.session_id for handoff in handoffs]
    return remark_lines(
        await tables.rules.said_in(sessions, LEAST_REMARK, scope.until, MOST_REMARKS)
    )


async def _add_history(
    tables: Tables, page: Page, session: Session, scope: ContextScope, corrections: Corrections
) -> None:
    marks = _MARKS_CHARS if corrections.known else 0
    if (budget := (page.room_inside(HISTORY) - 1 - marks) // CHARS_PER_TOKEN) > 0:
        stored = await tables.handoffs.get([session.id])
        handoff = await _as_of(tables, stored[0], scope) if stored else None
        history = await session_history(tables, session, handoff, scope, budget)
        page.add(HISTORY, map(corrections.mark, history))
