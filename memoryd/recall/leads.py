"""The passages that lead a recall because the question asks for them, whatever their words.

A handoff's line is given as the passage that it quotes, so each hit is verbatim and can be shown.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from memoryd.distill.commands import standing_commands
from memoryd.distill.handoff import Told, told, told_command
from memoryd.recall.candidates import names_file
from memoryd.recall.fixes import find_fix
from memoryd.recall.wants import Want
from memoryd.schemas.records import Handoff, Kind, Memory, MemoryType, Passage, Turn
from memoryd.store.search import Probe
from memoryd.store.tables import Tables
from memoryd.text.periods import Period
from memoryd.text.terms import index_terms, query_terms

MOST_LEADS = 8
_MOST_COMMANDS = 3
_EARLIER_SESSIONS = 3
_SESSIONS_READ = 40
_SESSIONS_IN_PERIOD = 400
_MEMORIES_READ = 200
# Where a fix is looked for: around this many of the best hits, this far back and this far on.
_PLACES = 4
_TURNS_BEFORE = 40
_TURNS_AFTER = 120
_STORY_CHARS = 1200
_LABELS = {"left": "open work", "asked": "request", "reported": "outcome"}


class Lead(NamedTuple):
    passage: Passage
    label: str | None
    """What it is to the question, where its own label does not say."""


@dataclass(frozen=True)
class LeadFinder:
    tables: Tables
    scope: Probe
    file: str | None

    async def wanted(self, want: Want, period: Period | None) -> list[Lead]:
        """Return the handoffs' lines, the commands or the memories that the query wants."""
        match want.topic:
            case "recap":
                leads = await self._quoted(await self._recap(want, period))
            case "left":
                leads = await self._open_work(want)
            case "traps":
                leads = await self._memories("error", want, period)
            case "decisions":
                leads = await self._memories("decision", want, period)
            case _:
                leads = await self._quoted(await self._commands(want))
        return leads[:MOST_LEADS]

    async def fixed(
        self, subject: frozenset[str], ranked: list[Passage]
    ) -> tuple[list[Lead], list[Passage]]:
        """Return what ended the failure, and the ranking with the abandoned attempts last."""
        found, read = [], set[int]()
        for passage in [p for p in ranked if p.ref.kind == "turn"][:_PLACES]:
            if passage.ref.id not in read:
                turns = await self._around(passage.ref.id)
                read.update(turn.id for turn in turns[:-_TURNS_BEFORE] or turns)
                if fix := await asyncio.to_thread(find_fix, turns, subject):
                    found.append((fix[0], fix[1].worked[0].at, fix[1], {t.id for t in turns}))
        if not found:
            return [], ranked
        *_, best, near = max(found, key=lambda entry: entry[:2])
        quotes = [
            (turn.id, f"{best.problem} {best.worked[-1].text}", "fix") for turn in best.worked
        ]
        tried = near.intersection(best.abandoned)
        last = sorted(ranked, key=lambda p: p.ref.kind == "turn" and p.ref.id in tried)
        return await self._passages(quotes), last

    async def _around(self, turn_id: int) -> list[Turn]:
        for turn in await self.tables.turns.get([turn_id]):
            before, _ = await self.tables.turns.around(turn, _TURNS_BEFORE)
            after = await self.tables.turns.after(turn.session_id, turn.id, _TURNS_AFTER)
            return [*before, turn, *after]
        return []

    async def _handoffs(self, limit: int, until: float = math.inf) -> list[list[Handoff]]:
        """Each project's, newest first."""
        if self.scope.sessions is None:
            until = min(until, self.scope.until or math.inf)
            newest = self.tables.sessions.newest
            sessions = await newest(self.scope.projects, limit, top_level=True, until=until)
        else:
            sessions = await self.tables.sessions.get(self.scope.sessions)
        projects = {session.id: session.project_id for session in sessions}
        grouped = defaultdict(list)
        for handoff in await self.tables.handoffs.get(list(projects)):
            grouped[projects[handoff.session_id]].append(handoff)
        return list(grouped.values())

    async def _recap(self, want: Want, period: Period | None) -> list[Told]:
        """Tell of the last session, or of each session in the period."""
        if self.scope.since is not None and not period:
            period = Period(self.scope.since, math.inf)
        since, until = period or (-math.inf, math.inf)
        groups = await self._handoffs(_SESSIONS_IN_PERIOD if period else _SESSIONS_READ, until)
        handoffs = sorted((h for group in groups for h in group), key=lambda h: -h.ended_at)
        stories = [(h, [n for n in _story(h) if since <= n.at < until]) for h in handoffs]
        narrowed = [(h, _about(want, notes, or_all=False)) for h, notes in stories]
        if any(notes for _, notes in narrowed) or not want.sure:
            stories = narrowed
        stories = [(handoff, notes) for handoff, notes in stories if notes]
        if period:  # The main thing of each session, before a second of any.
            ranks = [(rank, note) for _, notes in stories for rank, note in enumerate(notes)]
            return [note for _, note in sorted(ranks, key=lambda entry: entry[0])]
        # A session that still runs is most likely the asker's own, so the one before it is meant.
        ended = next((notes for handoff, notes in stories[:3] if handoff.final), [])
        running = [notes[0] for handoff, notes in stories[:1] if not handoff.final]
        earlier = [notes[0] for _, notes in stories[: 1 + _EARLIER_SESSIONS]]
        return [*ended[:1], *running, *ended[1:], *earlier]

    async def _commands(self, want: Want) -> list[Told]:
        groups = await self._handoffs(_SESSIONS_READ)
        commands = [command for group in groups for command in standing_commands(group)]
        notes = list(map(told_command, commands))
        named = _about(want, notes, or_all=False) if want.subject else []
        fitting = [told_command(c) for c in commands if c.purpose == want.topic and want.sure]
        return (named or fitting)[:_MOST_COMMANDS]

    async def _open_work(self, want: Want) -> list[Lead]:
        """A session's open work becomes memories when it ends, and they close when it is done."""
        running = [h for group in await self._handoffs(_PLACES) for h in group if not h.final]
        notes = [note for handoff in running for note in told(handoff, 0) if note.kind == "left"]
        quoted = await self._quoted(_about(want, notes, or_all=want.sure))
        return quoted + await self._memories("reflection", want, None)

    async def _memories(self, kind: MemoryType, want: Want, period: Period | None) -> list[Lead]:
        if self.scope.sessions is not None:
            return []
        since, until = period or (-math.inf, math.inf)
        listed = self.tables.memories.listed
        memories = [
            memory
            for memory in await listed(self.scope.projects, "all", None, _MEMORIES_READ, [kind])
            if _stands(memory) and since <= memory.at < until
        ]
        memories.sort(key=lambda memory: (not memory.pinned, -memory.importance, -memory.at))
        chosen = _about(want, memories, or_all=want.sure)[:MOST_LEADS]
        return await self._passages([(m.id, m.text, None) for m in chosen], "memory")

    async def _quoted(self, notes: Sequence[Told]) -> list[Lead]:
        return await self._passages(
            (
                note.turns[-1],
                note.text,
                _LABELS.get(note.kind, note.kind),
            )
            for note in notes[: 2 * MOST_LEADS]
            if note.turns
        )

    async def _passages(
        self, quotes: Iterable[tuple[int, str, str | None]], kind: Kind = "turn"
    ) -> list[Lead]:
        """For each item's id, text and label: the item's passage that has most of the text."""
        quotes, passages = list(quotes), self.tables.passages
        by_item = defaultdict(list)
        for passage in await passages.get(await passages.of_items(kind, [q[0] for q in quotes])):
            if self._admits(passage):
                by_item[passage.ref.id].append(passage)
        leads: dict[int, Lead] = {}
        for item_id, text, label in quotes:
            if by_item[item_id]:
                best = _most_like(by_item[item_id], text)
                leads.setdefault(best.id, Lead(_from_commit(best, text, label), label))
        return list(leads.values())

    def _admits(self, passage: Passage) -> bool:
        scope = self.scope
        return (
            (scope.categories is None or passage.category in scope.categories)
            and (scope.since is None or passage.at >= scope.since)
            and (scope.until is None or passage.at <= scope.until)
            and names_file(passage, self.file)
        )


def with_leads(leads: Sequence[Lead], ranked: list[Passage]) -> list[Passage]:
    """Put the leads first. A memory that was the best hit stays second: it may correct them."""
    first = [lead.passage for lead in leads]
    taken = {passage.id for passage in first}
    rest = [passage for passage in ranked if passage.id not in taken]
    stays = int(bool(rest) and rest[0] is ranked[0] and rest[0].ref.kind == "memory")
    return [*first[:1], *rest[:stays], *first[1:], *rest[stays:]]


Worded = TypeVar("Worded", Told, Memory)


def _about(want: Want, items: Sequence[Worded], *, or_all: bool) -> list[Worded]:
    """The items that have every term of the subject."""
    found = [item for item in items if want.subject.issubset(index_terms(item.text))]
    return found or (list(items) if or_all else [])


def _story(handoff: Handoff) -> list[Told]:
    """What a session did, the most telling first. Its request stands in if nothing came of it."""
    lines = told(handoff, _STORY_CHARS)
    asked, done, commits, left = (
        [line for line in lines if line.kind == kind]
        for kind in ("asked", "reported", "commit", "left")
    )
    commits.reverse()
    story = [*done[:3], *commits[:2], *left[:1], *done[3:], *commits[2:]]
    return story if done or commits else [*asked[:1], *story]


def _stands(memory: Memory) -> bool:
    """An old trap or decision still holds, but open work that has been archived is stale."""
    if memory.type != "reflection":
        return not memory.doubted
    is_open = memory.reflection_kind == "derive" and memory.closed_at is None
    return is_open and memory.state != "archived" and not memory.doubted


def _most_like(passages: list[Passage], text: str) -> Passage:
    """A later passage must have clearly more of it, since the first says what the rest is about."""
    terms = set(query_terms(text[:8000]))
    return max(
        passages,
        key=lambda p: len(terms.intersection(index_terms(p.text))) / (1.5 if p.start else 1),
    )


def _from_commit(passage: Passage, text: str, label: str | None) -> Passage:
    """Leave out what a commit's hooks printed before it."""
    if label != "commit" or (at := passage.text.find(text.partition(" ")[0])) < 0:
        return passage
    start = passage.text.rfind("\n", 0, at) + 1
    line = passage.text[start:].partition("\n")[0]
    return replace(passage, start=passage.start + start, text=line)
