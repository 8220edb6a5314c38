"""Changing a project's notes: a model's proposals are checked, and each change is recorded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memoryd.notes.checker import LONGEST_RULE, Checked, Checker, RefusedError
from memoryd.notes.evidence import Record, terms_of
from memoryd.notes.rules.marks import holds_everywhere
from memoryd.reading.exchanges import Reading
from memoryd.reading.sentences import shorten
from memoryd.schemas.events import MemoryStored
from memoryd.schemas.records import (
    Change,
    ChangeAction,
    Memory,
    MemoryType,
    NoteKind,
    NoteResult,
    Ref,
    ReflectionKind,
    Session,
    Source,
    Writer,
    default_importance,
)
from memoryd.schemas.requests import Proposal
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.passages import cut_passages
from memoryd.workers import adoption
from memoryd.workers.dedup.settling import settle_at_once
from memoryd.workers.worker import Resources

NOTES_READ = 300
# A rule that a writer doubts is likely enough to last for the briefing to give it as a remark.
DOUBTFUL_RULE = 0.7
_SPARE_TERMS = 2
_TYPES: dict[NoteKind, tuple[MemoryType, ReflectionKind | None]] = {
    "rule": ("reflection", "inherit"),
    "open": ("reflection", "derive"),
    "decision": ("decision", None),
    "trap": ("error", None),
}
_SOURCES: dict[Writer, Source] = {"person": "cli", "agent": "mcp"}

Verdict = Checked | RefusedError


class Outcome(NamedTuple):
    result: NoteResult
    note_id: int | None = None
    reason: str = ""


def draft(project_id: int, kind: NoteKind, text: str, writer: Writer, at: float) -> Memory:
    """A note that is ready to be stored."""
    memory_type, reflection_kind = _TYPES.get(kind, ("fact", None))
    source = _SOURCES.get(writer, "distillation")
    return Memory(
        id=0,
        project_id=project_id,
        text=text,
        type=memory_type,
        source=source,
        state="pending",
        importance=default_importance(memory_type, "cli" if writer == "person" else "api"),
        at=at,
        reflection_kind=reflection_kind,
        written_by=None if writer == "person" else writer,
        note_kind=None if kind in _TYPES else kind,
    )


async def standing_notes(tables: Tables, project_id: int) -> list[Memory]:
    """The newest notes that a writer may be shown, or may change."""
    return [n for n in await tables.notes.listed([project_id], NOTES_READ) if not n.doubted]


async def check_all(
    resources: Resources, session: Session, reading: Reading, proposals: Sequence[Proposal]
) -> list[Verdict]:
    tables = resources.store.read
    notes = await standing_notes(tables, session.project_id)
    # What another branch ended may still stand on this one, and be in its briefing.
    others = [b for b in await tables.briefing.branches(session.project_id) if b != session.branch]
    notes += await tables.notes.ended_on(session.project_id, others)
    evidence = await tables.notes.evidence([note.id for note in notes])

    def check() -> list[Verdict]:
        checker = Checker(Record(reading), {f"m{note.id}": note for note in notes}, evidence)
        return [_verdict(checker, proposal) for proposal in proposals]

    return await resources.cpu.run(check)


def _verdict(checker: Checker, proposal: Proposal) -> Verdict:
    try:
        if not checker.record.sources:
            raise RefusedError("nothing of the session has been captured", wants_record=True)
        return checker.check(proposal)
    except RefusedError as refusal:
        return refusal


def stands_for_session(verdicts: Sequence[Verdict]) -> bool:
    """Whether these notes can take the place of quotations. A poor writer's must not."""
    taken = [verdict for verdict in verdicts if isinstance(verdict, Checked)]
    return any(each.kind == "done" for each in taken) and 2 * len(taken) > len(verdicts)


async def is_unchanged(tables: Tables, session: Session) -> bool:
    """Whether a session has lost no turn and stayed in its project, since it was read."""
    found = await tables.sessions.get([session.id])
    return [(s.revision, s.project_id) for s in found] == [(session.revision, session.project_id)]


@dataclass(frozen=True)
class Writing:
    """One writer's changes from one session, inside a transaction."""

    resources: Resources
    tables: Tables
    session: Session
    writer: Writer

    async def apply(self, verdict: Verdict) -> Outcome:
        if isinstance(verdict, RefusedError):
            return Outcome("refused", reason=str(verdict))
        old = verdict.ends or verdict.renews
        # A person may have changed it while the model was answering.
        if old and await self.tables.memories.get([old.id]) != [old]:
            return Outcome("refused", reason=f"m{old.id} has changed meanwhile")
        if verdict.renews:
            return await self._renew(verdict.renews, verdict.at)
        if verdict.kind is None and old:
            await self.tables.memories.keep_findable(old)
            await self.tables.memories.close(old.id, verdict.at)
            await self._record("close", old.id)
            return Outcome("closed", old.id)
        return await self._add(verdict, verdict.kind or "done")

    async def _add(self, checked: Checked, kind: NoteKind) -> Outcome:
        session, old = self.session, checked.ends
        note = replace(
            draft(session.project_id, kind, checked.text, self.writer, checked.at),
            session_id=session.id,
            branch=None if kind == "rule" else session.branch,
            paths="\n".join(checked.paths),
        )
        if kind == "rule":
            outcome = await self._add_rule(note, checked)
        else:
            outcome = await self._store(note, checked.turns)
        if old and outcome.note_id and outcome.note_id != old.id:
            await self.tables.memories.keep_findable(old)
            await self.tables.memories.supersede(old.id, outcome.note_id)
            action: ChangeAction = "supersede" if outcome.result == "known" else "replace"
            await self._record(action, outcome.note_id, old.id)
            return Outcome("replaced", outcome.note_id)
        if outcome.result == "added" and outcome.note_id:
            await self._record("add", outcome.note_id)
        return outcome._replace(reason=outcome.reason or checked.caveat)

    async def _store(self, note: Memory, turns: Sequence[int], key: str | None = None) -> Outcome:
        cuts = cut_passages(note.text, note.category)
        stored = await self.tables.memories.add(note, cuts, turns, key)
        if stored.state == "hidden":
            return Outcome("refused", reason="the user had this forgotten")
        original = await settle_at_once(self.resources, self.tables, stored)
        return Outcome("known", original.id) if original else Outcome("added", stored.id)

    async def _add_rule(self, rule: Memory, checked: Checked) -> Outcome:
        tables, project_id = self.tables, self.session.project_id
        known = await tables.rules.of_projects([project_id, GLOBAL_ID])
        known = [each for each in known if checked.ends is None or each.id != checked.ends.id]
        relatives = adoption.find_relatives(rule.text, known, None)
        key = harvest_key(checked.turns[0], "inherit", checked.typed)
        noticed = await tables.memories.known_as(project_id, key)
        own = await tables.memories.get([noticed]) if noticed else []
        ruled_out = noticed and all(m.state in ("hidden", "superseded") for m in own)
        if ruled_out or (relatives.refused and not relatives.rules):
            return Outcome("refused", reason="the user has dismissed or retired the like")
        suggestions = {m.id: m for m in (*own, *relatives.suggestions) if adoption.is_suggestion(m)}
        new_key = None if noticed else key
        in_force = [m for m in (*own, relatives.same) if m and m.state in adoption.IN_FORCE]
        if in_force:
            restated = await tables.memories.add(rule, [], checked.turns, new_key)
            await adoption.join(tables, restated, in_force[0])
            return Outcome("known", in_force[0].id)
        if checked.doubtful:
            if suggestions:
                await tables.rules.second(max(suggestions), self.writer, DOUBTFUL_RULE)
            else:
                await self._suggest(rule, checked, known, new_key)
            return Outcome("suggested", reason="it may be only for this task, so the user decides")
        confined = (await tables.handoffs.progress(self.session.id)).confined
        if holds_everywhere(checked.typed) and not confined:
            rule = replace(rule, project_id=GLOBAL_ID)
        if (typed := suggestions.get(noticed or 0)) and _says_the_same(typed, rule):
            outcome = await self._take_up(suggestions.pop(typed.id), rule)
        else:
            outcome = await self._store(rule, checked.turns, new_key)
        for stored in await tables.memories.get([outcome.note_id or 0]):
            for each in suggestions.values():
                same = each.id == noticed or each is relatives.same
                if same and each.project_id == stored.project_id:
                    await adoption.join(tables, each, stored)
            await adoption.apply_retractions(tables, project_id, stored.at, self.resources.clock())
        return outcome

    async def _suggest(
        self, rule: Memory, checked: Checked, known: Sequence[Memory], key: str | None
    ) -> None:
        """Each suggestion costs the user's attention, so one prompt gives one at most."""
        of_prompt = (m for m in known if (m.session_id, m.at) == (rule.session_id, rule.at))
        if not any(map(adoption.is_suggestion, of_prompt)):
            # The briefing quotes it, so it has the person's words and not the writer's.
            text = shorten(checked.typed, LONGEST_RULE)
            doubted = replace(rule, text=text, state="suggested", importance=DOUBTFUL_RULE)
            await self.tables.memories.add(doubted, [], checked.turns, key)

    async def _take_up(self, suggestion: Memory, rule: Memory) -> Outcome:
        """The person's own sentence becomes the rule, since the writer's adds nothing to it."""
        await self.tables.rules.second(suggestion.id, self.writer, rule.importance)
        await adoption.adopt(self.tables, suggestion, rule.at)
        [adopted] = await self.tables.memories.get([suggestion.id])
        original = await settle_at_once(self.resources, self.tables, adopted)
        return Outcome("known", original.id) if original else Outcome("added", adopted.id)

    async def _renew(self, note: Memory, at: float) -> Outcome:
        """Open work counts its age from here. The restatement goes when the note's turns do."""
        again = replace(note, at=max(at, note.at), state="pending")
        again = replace(again, session_id=self.session.id, branch=self.session.branch)
        turns = await self.tables.memories.sources([note.id])
        await adoption.join(self.tables, await self.tables.memories.add(again, [], turns), note)
        return Outcome("renewed", note.id)

    async def _record(self, action: ChangeAction, note_id: int, old_id: int | None = None) -> None:
        change = Change(0, self.resources.clock(), self.writer, action, note_id, old_id)
        await self.tables.changes.add(change)


def _says_the_same(suggestion: Memory, rule: Memory) -> bool:
    theirs, writers = terms_of(suggestion.text), terms_of(rule.text)
    alike = writers <= theirs and len(theirs - writers) <= _SPARE_TERMS
    return alike and suggestion.project_id == rule.project_id


def announce(resources: Resources, outcomes: Sequence[Outcome]) -> None:
    """Wake the worker that embeds new notes. Call this after their transaction."""
    for outcome in outcomes:
        if outcome.result in ("added", "replaced") and outcome.note_id:
            resources.publish(MemoryStored(str(Ref("memory", outcome.note_id))))


async def catch_up(
    resources: Resources, session: Session, reading: Reading, *, ended: bool
) -> None:
    """Check the agent's held proposals once more, now that its reply is in the record.

    Its notes also stand for the rest of their exchange, as long as that only reports the work.
    """
    held = await resources.store.read.notes.held(session.id)
    if not (held or session.noted_to):
        return
    proposals = [Proposal.model_validate_json(each.proposal) for each in held]
    verdicts = await check_all(resources, session, reading, proposals) if held else []
    replied = max((e.closing.turn.at for e in reading.exchanges if e.closing), default=-math.inf)
    due = {h.id: v for h, v in zip(held, verdicts, strict=True) if ended or replied >= h.at}
    noted_to = session.noted_to
    if stands_for_session(list(due.values())):
        noted_to = max((e.turn.id for e in reading.events if e.turn.at <= held[-1].at), default=0)
    noted_to = _end_of_report(reading, noted_to)
    if not due and noted_to <= session.noted_to:
        return
    async with resources.store.write() as tables:
        if not await is_unchanged(tables, session):
            return
        writing = Writing(resources, tables, session, "agent")
        released = sorted(await tables.notes.release(list(due)))
        outcomes = [await writing.apply(due[each]) for each in released]
        await tables.notes.cover(session.id, noted_to)
    announce(resources, outcomes)


def _end_of_report(reading: Reading, turn_id: int) -> int:
    for exchange in reading.exchanges:
        turns = [event.turn.id for event in exchange]
        if turns[0] <= turn_id <= max(turns):
            edited = any(edit.call.turn.id > turn_id for edit in exchange.edits)
            return turn_id if edited and exchange.actions[0].turn.id <= turn_id else max(turns)
    return turn_id
