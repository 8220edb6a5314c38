"""Having a chat model rewrite a final handoff, with its open work, traps and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memoryd.distill import prompts
from memoryd.distill.extractors.findings import FIX, Finding, statement_of
from memoryd.distill.handoff.hindsight import Said
from memoryd.distill.worklog.statements import shorten
from memoryd.schemas.events import MemoryStored
from memoryd.schemas.records import Handoff, Line, LineKind, Memory, MemoryType, Note, Ref, Session
from memoryd.store.tables import Tables
from memoryd.store.tables.judging import Asked
from memoryd.workers.harvest import harvest_key, still_open, store_finding
from memoryd.workers.worker import Resources

MOST_TURNS = 200
MOST_OUTCOMES = 7
MOST_FINDINGS = 12
_TITLE_CHARS = 90
_KINDS: dict[MemoryType, LineKind] = {"reflection": "open", "error": "fixed", "decision": "decided"}
_TYPES = {kind: memory_type for memory_type, kind in _KINDS.items()}
_FINDER = "model"


@dataclass(frozen=True)
class _Draft:
    """What was extracted from a session, as the lines that the model is to improve on."""

    session: Session
    handoff: Handoff
    notes: list[Line]
    memories: dict[Line, Memory]
    said: list[str]
    """The person's own decisions and to-dos, which stay in their words."""


async def rewrite_handoff(resources: Resources, session_id: int) -> None:
    if not (draft := await _read_draft(resources.store.read, session_id)):
        return
    turns = await resources.store.read.judging.story(session_id, MOST_TURNS)
    extracted = [*draft.notes, *draft.memories]
    checked = await resources.observer.rewrite(
        lambda size: prompts.to_hand_off(turns, extracted, size)
    )
    # A later agent acts on all of these, so none may rest on a tool's output alone.
    messages = {turn.id for turn in turns if turn.form == "message"}
    written = [ln for ln in checked.kept if ln not in extracted and messages & set(ln.turns)]
    kept = [line for line in checked.lines if line in extracted]
    found = await _findings(resources, draft, written, kept)
    stored = []
    async with resources.store.write() as tables:
        if await _read_draft(tables, session_id) != draft:
            return  # It is asked about again, as it now is.
        own = [memory.id for memory in draft.memories.values()]
        await tables.judging.set_fallback(own, fallback=checked.fault is not None)
        if written:
            stored = await _replace_memories(tables, draft, found, kept)
            await tables.handoffs.save(_rewritten(draft.handoff, [*written, *kept]))
        await tables.judging.note_handoff(session_id, Asked.ANSWERED)
    for memory_id in stored:
        resources.publish(MemoryStored(str(Ref("memory", memory_id))))


async def note_unreachable(resources: Resources, session_id: int) -> None:
    async with resources.store.write() as tables:
        if draft := await _read_draft(tables, session_id):
            own = [memory.id for memory in draft.memories.values()]
            await tables.judging.set_fallback(own, fallback=True)
        await tables.judging.note_handoff(session_id, Asked.UNREACHABLE)


async def _read_draft(tables: Tables, session_id: int) -> _Draft | None:
    """What a person has pinned, confirmed or edited is not in it, and so is never replaced."""
    sessions, handoffs = (
        await tables.sessions.get([session_id]),
        await tables.handoffs.get([session_id]),
    )
    if not sessions or not handoffs:
        return None
    # Distillation moves a session on too, which changes nothing here.
    session = replace(sessions[0], distilled_to=0, sealed_to=0)
    told = [*handoffs[0].of_kind("title"), *handoffs[0].of_kind("outcome")[:MOST_OUTCOMES]]
    notes = [
        Line("asked" if n.kind == "title" else "changed", n.text, n.at, n.score, n.turns)
        for n in told
    ]
    memories, said = {}, []
    for memory, last_turn in await tables.memories.harvested(session_id, 0):
        key = harvest_key(last_turn, "said", memory.text)
        if memory.reflection_kind == "inherit" or memory.type not in _KINDS:
            continue
        if await tables.memories.known_as(session.project_id, key):
            said.append(memory.text)
        else:
            turns = tuple(sorted(await tables.memories.sources([memory.id])))
            text = " ".join(statement_of(memory.text).split())
            line = Line(_KINDS[memory.type], text, memory.at, 1, turns)
            memories[line] = replace(memory, state="active")  # It may be settled meanwhile.
    return _Draft(session, handoffs[0], notes, dict(list(memories.items())[-MOST_FINDINGS:]), said)


async def _findings(
    resources: Resources, draft: _Draft, written: Sequence[Line], kept: Sequence[Line]
) -> list[Finding]:
    """The model's lines that are to be memories, without what is known, refused or since done."""
    said, judging = Said(), resources.store.read.judging
    for text in [*draft.said, *(line.text for line in kept if line in draft.memories)]:
        said.is_news(text)
    found = []
    for line in [line for line in written if line.kind in _TYPES][:MOST_FINDINGS]:
        earlier = [m.text for old, m in draft.memories.items() if _overlap(old, line)]
        refused = [await judging.is_refused(draft.session.project_id, n) for n in line.turns]
        if any(refused) or any(FIX in text for text in earlier) or not said.is_news(line.text):
            continue
        # The error and the files by which a hook finds it pass to the new wording.
        tail = next((text.removeprefix(statement_of(text)) for text in earlier), "")
        turns = {n for old in (line, *draft.memories) if _overlap(old, line) for n in old.turns}
        found.append(Finding(_TYPES[line.kind], line.text + tail, line.at, tuple(sorted(turns))))
    left = await still_open(resources, draft.session, [f for f in found if f.type == "reflection"])
    return [finding for finding in found if finding.type != "reflection" or finding in left]


def _overlap(one: Line, other: Line) -> bool:
    return one.kind == other.kind and not set(one.turns).isdisjoint(other.turns)


async def _replace_memories(
    tables: Tables, draft: _Draft, found: Sequence[Finding], kept: Sequence[Line]
) -> list[int]:
    """An extracted memory is archived only where one of the model's takes its place."""
    stored = [await store_finding(tables, draft.session, finding, _FINDER) for finding in found]
    for line, memory in draft.memories.items():
        replaced = any(f.type == memory.type and set(line.turns) <= set(f.turns) for f in found)
        if replaced and line not in kept and memory.id not in stored:
            await tables.memories.shelve(memory.id, memory.at)
    return stored


def _rewritten(handoff: Handoff, lines: Sequence[Line]) -> Handoff:
    """Commits, files and commands are facts, and stay as they were extracted."""

    def notes(kind: LineKind) -> list[Note]:
        return [Note("outcome", ln.text, ln.at, 1, ln.turns) for ln in lines if ln.kind == kind]

    new = {
        "title": [
            note._replace(kind="title", text=shorten(note.text.rstrip("."), _TITLE_CHARS))
            for note in notes("asked")[:1]
        ],
        "outcome": notes("changed"),
        "left": [note._replace(kind="left") for note in notes("open")],
    }
    stay = [note for note in handoff.notes if not new.get(note.kind)]
    return replace(handoff, notes=(*stay, *(n for ns in new.values() for n in ns)), by_model=True)
