"""The briefing: a project's notes, and then quotations of what no writer has covered.

Every read has a limit, so that it costs the same however much is stored. It calls no model.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import merge

from memoryd.briefing.choosing import Said
from memoryd.briefing.history import session_history
from memoryd.briefing.memories import entries, in_use, is_unchosen, rivals_of, without_repeats
from memoryd.briefing.open_work import faded_line, loose_ends, note_line, open_work, to_dos
from memoryd.briefing.page import (
    COMMANDS,
    DECISIONS,
    FILES,
    HISTORY,
    LONGEST_MEMORY,
    MEMORIES,
    OPEN_WORK,
    REMARKS,
    REPOSITORY,
    RULES,
    TRAPS,
    Briefing,
    Entry,
    Line,
    Page,
    line,
    memory_line,
)
from memoryd.briefing.recent import Recent, as_of, recent_sessions
from memoryd.briefing.repository import Checkout
from memoryd.briefing.scope import Scope
from memoryd.briefing.sessions import Story
from memoryd.distill.commands import PURPOSES, standing_commands
from memoryd.distill.handoff import told_command
from memoryd.recall.corrections import Corrections
from memoryd.schemas.records import Memory, NoteKind, Ref, Session
from memoryd.schemas.settings import Settings
from memoryd.store.tables import Tables
from memoryd.text.tokens import CHARS_PER_TOKEN, count_tokens

RULES_READ = 150
DONE_READ = 60
MOST_OF_A_KIND = 8
MOST_COMMANDS = 5
MOST_CURES = 4
MOST_REMARKS = 3
REMARKS_READ = 30
# How likely a suggestion must be to last, to be quoted unasked.
LEAST_REMARK = 0.55
# The most of the page that each block takes before the sessions have had theirs.
SHARES = {MEMORIES: 0.25, DECISIONS: 0.27, TRAPS: 0.17, COMMANDS: 0.1, FILES: 0.06}
REPOSITORY_SHARE = 0.16
OPEN_WORK_SHARE = 0.25
PROOFS_SHARE = 0.14
REMARKS_SHARE = 0.1
# What notes of finished work take of it, when a later session is still to be quoted.
DONE_SHARE = 0.25
# A session's own history is what its reader needs most, so beside it the other blocks shrink.
BESIDE_HISTORY = 0.35
_LEAST_LINE = 100  # A short sentence, with its id and date.
_COUNT_CHARS = 80
_MARKS_CHARS = 150
_BLOCKS = {"error": TRAPS, "decision": DECISIONS}
_VERBS = dict(zip(PURPOSES, ("Test", "Check", "Build", "Run"), strict=True))


async def build_briefing(tables: Tables, scope: Scope, settings: Settings) -> Briefing:
    page = Page(
        scope.budget - count_tokens(scope.request) - bool(scope.request), scope.zone, scope.known
    )
    if scope.projects:
        await _fill(page, tables, scope, settings)
    briefing = page.render()
    return briefing._replace(text="\n".join(filter(None, [briefing.text, scope.request])))


async def _fill(page: Page, tables: Tables, scope: Scope, settings: Settings) -> None:
    recent = await recent_sessions(tables, scope)
    checkout = Checkout(tables, scope, recent)
    recent, held = checkout.sessions(recent), checkout.memories
    ruling = [*scope.projects, *filter(None, [scope.holder])]
    rules = await held(
        await tables.briefing.reflections(ruling, "inherit", scope.until, RULES_READ)
    )
    reopened: dict[NoteKind | None, list[Memory]] = defaultdict(list)
    for note in await checkout.reopened():
        reopened[note.kind].append(note)

    async def notes_of(kind: NoteKind, limit: int = MOST_OF_A_KIND) -> list[Memory]:
        return await held([*await _notes(tables, scope, kind, limit), *reopened[kind]])

    kept = await _memories(tables, scope, settings, checkout, reopened["decision"])
    rivals = await rivals_of(
        tables, [*rules, *(m for ms in kept.values() for m in ms)], scope.until
    )
    rivals = {memory_id: await held(group) for memory_id, group in rivals.items()}
    blocks = {tag: entries(memories, rivals) for tag, memories in kept.items()}
    blocks[COMMANDS] = command_entries(await notes_of("command"), recent)
    blocks[FILES] = entries(await notes_of("file"), {})

    await _add_rules(tables, page, entries(rules, rivals), scope, 0.3 if scope.session else 0.5)
    if scope.subagent:
        page.add(COMMANDS, blocks[COMMANDS])
        page.add(TRAPS, blocks[TRAPS])
        return

    others = [each for each in recent if each.session.id != scope.own]
    others = list(filter(checkout.has_work_of, others))
    corrections = await checkout.corrections()
    scale = BESIDE_HISTORY if scope.session else 1
    page.add(REPOSITORY, checkout.entries(), REPOSITORY_SHARE * scale)
    notes, faded = await open_work(
        tables, scope, settings.reflection, others, checkout, reopened["open"]
    )
    lines = _marked([*map(note_line, notes), *loose_ends(others)], corrections)
    if more := faded + page.add(OPEN_WORK, lines, OPEN_WORK_SHARE * scale):
        page.add(OPEN_WORK, [[faded_line(more)]])
    for tag, share in SHARES.items():
        page.add(tag, blocks[tag], share * scale)
    if scope.session:
        await _add_history(tables, page, scope.session, scope, corrections)
        return

    story = Story(page, others, corrections)
    story.add_proofs(PROOFS_SHARE)
    page.add(REMARKS, await _remarks(tables, others, scope), REMARKS_SHARE)
    up_to_date = all(r.is_noted(q.turn) for r in others[:2] for q in r.handoff.quotes[-1:])
    done = await notes_of("done", DONE_READ)
    story.add_notes(done, 1 if up_to_date else PROOFS_SHARE + DONE_SHARE)
    if up_to_date:  # Notes then go before quotations of older sessions.
        for tag in SHARES:
            page.add(tag, blocks[tag])
    story.add_quotations(to_dos(others))
    story.add_notes(done, 1)
    for tag in SHARES:
        page.add(tag, blocks[tag])


async def _add_rules(
    tables: Tables, page: Page, rules: list[Entry], scope: Scope, share: float
) -> None:
    whole = sum(map(page.size_of, rules)) <= page.room_inside(RULES, share)
    if whole and len(rules) < RULES_READ:
        page.add(RULES, rules, share)
        return
    left_out = page.add(RULES, rules, share - _COUNT_CHARS / page.size)
    left_out += max(await tables.briefing.count_rules(scope.projects, scope.until) - RULES_READ, 0)
    if left_out:
        count = f"{left_out} more left out for lack of room: `memoryd rules` lists all."
        page.add(RULES, [[Line(count)]])


async def _memories(
    tables: Tables, scope: Scope, settings: Settings, checkout: Checkout, reopened: Sequence[Memory]
) -> dict[str, list[Memory]]:
    """The best traps, decisions and other memories."""
    room = scope.budget * CHARS_PER_TOKEN
    most = room // _LEAST_LINE + len(scope.unsaid)
    ranked = await tables.briefing.ranked(scope.projects, scope.until, most)
    ranked = await checkout.memories([*ranked, *reopened])
    blocks: dict[str, list[Memory]] = {TRAPS: [], DECISIONS: [], MEMORIES: []}
    for memory in await in_use(tables, ranked, settings.decay, scope.end_of_day):
        # What a session yielded itself is in its history already.
        if scope.own is None or memory.session_id != scope.own:
            blocks[_BLOCKS.get(memory.type, MEMORIES)].append(memory)
    blocks[TRAPS] = await _without_noted_cures(tables, blocks[TRAPS])
    return {tag: _fitting(_with_few_cures(found), room) for tag, found in blocks.items()}


def _fitting(memories: Sequence[Memory], room: int) -> list[Memory]:
    """The first memories that fit in the room. One that is too long keeps no shorter one out."""
    kept = []
    for memory in memories:
        if (size := min(len(memory.text), LONGEST_MEMORY)) <= room:
            kept.append(memory)
            room -= size
    return kept


async def _without_noted_cures(tables: Tables, traps: list[Memory]) -> list[Memory]:
    """A trap that a writer noted takes the place of the one that memoryd found in those turns."""
    found = {trap.id for trap in traps if is_unchosen(trap)}
    if not found or len(found) == len(traps):
        return traps
    evidence = await tables.notes.evidence([trap.id for trap in traps])
    noted = {turn for trap in traps if trap.id not in found for turn in evidence[trap.id]}
    return [trap for trap in traps if trap.id not in found or noted.isdisjoint(evidence[trap.id])]


def _with_few_cures(memories: Sequence[Memory]) -> list[Memory]:
    """Nobody chose what memoryd found by itself, so only the first few of those are kept."""
    found = list(filter(is_unchosen, memories))
    wanted = {memory.id for memory in without_repeats(found[: 3 * MOST_CURES])[:MOST_CURES]}
    return [m for m in memories if not is_unchosen(m) or m.id in wanted]


async def _notes(tables: Tables, scope: Scope, kind: NoteKind, limit: int) -> list[Memory]:
    """The newest first, and those of one session in the order in which they were written."""
    each = [await tables.notes.of_kind(p, kind, scope.until, limit) for p in scope.worked_on]
    notes = [*merge(*each, key=lambda note: -note.at)][:limit]
    sessions = list(dict.fromkeys(note.session_id for note in notes))
    return sorted(notes, key=lambda note: (sessions.index(note.session_id), note.id))


def command_entries(notes: Sequence[Memory], recent: Sequence[Recent]) -> list[Entry]:
    """A writer's commands, and those that passed and that no note has."""
    noted = " ".join(note.text for note in notes)
    ran = standing_commands([each.handoff for each in recent])
    ran = [c for c in ran if c.text not in noted and not (notes and c.narrowed_to)]
    ran = ran[: max(MOST_COMMANDS - 2 * len(notes), 1)]
    lines = [memory_line(note) for note in notes]
    for command in sorted(ran, key=lambda command: PURPOSES.index(command.purpose)):
        text = f"{_VERBS[command.purpose]}: {told_command(command).text}"
        lines.append(line(text, Ref("turn", command.turns[0]), command.at))
    return [[each] for each in lines]


async def _remarks(tables: Tables, recent: Sequence[Recent], scope: Scope) -> list[Entry]:
    """What the person said that may last, as quotations. They must not look like rules."""
    if not (noted := {each.session.id: each.session.noted_to for each in recent}):
        return []
    found = await tables.rules.said_in(list(noted), LEAST_REMARK, scope.until, REMARKS_READ)
    # Where a writer has read the session, it alone says what may last.
    suggestions = [m for m in found if m.written_by or not noted[m.session_id or 0]]
    said = Said()
    given = [each for each in suggestions if said.is_news(each.text)][:MOST_REMARKS]
    return [[line(f'User: "{each.text}"', Ref("memory", each.id), each.at)] for each in given]


async def _add_history(
    tables: Tables, page: Page, session: Session, scope: Scope, corrections: Corrections
) -> None:
    marks = _MARKS_CHARS if corrections.known else 0
    if (budget := (page.room_inside(HISTORY) - 1 - marks) // CHARS_PER_TOKEN) > 0:
        stored = await tables.handoffs.get([session.id])
        handoff = await as_of(tables, session, stored[0], scope) if stored else None
        history = await session_history(tables, session, handoff, scope, budget)
        page.add(HISTORY, _marked(map(Line, filter(None, history)), corrections))


def _marked(lines: Iterable[Line], corrections: Corrections) -> list[Entry]:
    return [[each._replace(text=corrections.mark(each.text))] for each in lines]
