"""The hits that lead a recall because the question asks for them, whatever their words."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from memoryd.distill.commands import standing_commands
from memoryd.distill.handoff import told
from memoryd.reading.reasons import explains, retraction
from memoryd.recall.candidates import names_file
from memoryd.recall.fixes import find_repairs
from memoryd.recall.questions import Question
from memoryd.schemas.records import (
    Category,
    Command,
    Handoff,
    Memory,
    NoteKind,
    Passage,
    Ref,
    Session,
)
from memoryd.store.search import Probe
from memoryd.store.tables import Tables
from memoryd.text.periods import Period
from memoryd.text.terms import index_terms, query_terms

_MOST_COMMANDS = 3
_MOST_BESIDE_SEARCH = 8
_EARLIER_SESSIONS = 3
_SESSIONS_READ = 40
_SESSIONS_IN_PERIOD = 400
_NOTES_READ = 200
# Where a fix is looked for: around this many of the best hits, this far back and this far on.
_PLACES = 4
_TURNS_BEFORE = 40
_TURNS_AFTER = 120
_STORY_CHARS = 1200
_OUTCOME_CHARS = 400
_LABELS = {"left": "open work", "asked": "request", "reported": "outcome"}
_ALWAYS = Period(-math.inf, math.inf)


class Item(NamedTuple):
    """A note, or what a handoff says of a turn."""

    ref: Ref
    text: str
    label: str | None = None


class Lead(NamedTuple):
    passage: Passage
    label: str | None = None
    """What it is to the question, where its own label does not say."""


# Gives what a project's last sessions were in the middle of.
LooseEnds = Callable[[int], Awaitable[list[Item]]]


@dataclass(frozen=True)
class LeadFinder:
    tables: Tables
    scope: Probe
    file: str | None
    loose_ends: LooseEnds | None = None

    async def wanted(
        self, question: Question, period: Period | None, limit: int
    ) -> tuple[list[Lead], str | None]:
        """Return what the question's topic asks for, and a remark if there is more, or none."""
        room = limit if question.is_bare else min(limit, _MOST_BESIDE_SEARCH)
        match question.topic:
            case "recap":
                items, count = await self._recap(period, room) if question.sure else ([], 0)
            case "open" | "trap" | "decision":
                items = await self._notes(question.topic, period)
                items += await self._loose_ends() if question.topic == "open" else []
                items = _about(question, items) or (items if question.sure else [])
                count = len(items)
            case _:
                items, count = await self._commands(question), 0
        leads = (await self.leads(items[: 2 * room], quoted=True))[:room]
        if question.is_bare and question.topic == "open" and not items:
            return leads, "No open work is on record."
        if question.is_bare and count > room and len(leads) == room:
            things = "sessions" if question.topic == "recap" else "notes"
            return leads, f"These are the latest {room} of {count} {things}."
        return leads, None

    async def fixed(
        self, subject: frozenset[str], ranked: list[Passage]
    ) -> tuple[list[Lead], set[Ref]]:
        """Return what ended the failure, and the turns of the attempts that did not."""
        found, read, table = [], set[int](), self.tables.turns
        for hit in [p.ref.id for p in ranked if p.ref.kind == "turn"][:_PLACES]:
            for turn in await table.get([hit]) if hit not in read else []:
                before, _ = await table.around(turn, _TURNS_BEFORE)
                turns = [*before, turn, *await table.after(turn.session_id, hit, _TURNS_AFTER)]
                ids = [each.id for each in turns]
                read.update(ids[:-_TURNS_BEFORE] or ids)
                repairs = await asyncio.to_thread(find_repairs, turns, subject)
                found += [(share, repair.worked[0].at, repair, ids) for share, repair in repairs]
        if not found:
            return [], set()
        *_, best, near = max(found, key=lambda entry: entry[:2])
        about = f"{best.problem} {best.worked[-1].text}"
        leads = await self.leads([Item(Ref("turn", turn.id), about, "fix") for turn in best.worked])
        return leads, {Ref("turn", turn) for turn in near if turn in best.abandoned}

    async def retracted(self, subject: frozenset[str], best: list[Passage]) -> dict[Passage, Lead]:
        """The agent's explanations, each with its denial: later in the session, or in a hit."""
        said = [passage for passage in best if passage.category is Category.ASSISTANT]
        table, denials = self.tables.turns, dict[Passage, Lead]()
        turns = await table.get([passage.ref.id for passage in said])
        for theory in [passage for passage in said if explains(passage.text)][:_PLACES]:
            for turn in (each for each in turns if each.id == theory.ref.id):
                later = await table.after(turn.session_id, turn.id, _TURNS_AFTER)
                later += [each for each in turns if each.at > turn.at]
                if denial := await asyncio.to_thread(retraction, theory.text, subject, later):
                    leads = await self.leads([Item(*denial)])
                    if leads and not leads[0].passage.doubted:
                        denials[theory] = leads[0]
        return denials

    async def leads(self, items: Sequence[Item], *, quoted: bool = False) -> list[Lead]:
        """Each item's passage that has most of its text. If `quoted`, a turn gives only that."""
        passages, by_item = self.tables.passages, defaultdict(list)
        for kind in {item.ref.kind for item in items}:
            ids = await passages.of_items(kind, [i.ref.id for i in items if i.ref.kind == kind])
            for passage in filter(self.admits, await passages.get(ids)):
                by_item[passage.ref].append(passage)
        leads: dict[int, Lead] = {}
        for ref, text, label in (item for item in items if by_item[item.ref]):
            best = _most_like(by_item[ref], text)
            if ref.kind == "turn" and quoted:
                best = replace(best, text=text)
            leads.setdefault(best.id, Lead(best, label))
        return list(leads.values())

    def admits(self, passage: Passage) -> bool:
        """Whether the passage is of the kind, time and file that the request asks for."""
        scope = self.scope
        return (
            (scope.categories is None or passage.category in scope.categories)
            and (scope.since is None or passage.at >= scope.since)
            and (scope.until is None or passage.at <= scope.until)
            and names_file(passage, self.file)
        )

    async def _sessions(
        self, limit: int, period: Period = _ALWAYS
    ) -> list[tuple[Session, Handoff]]:
        """Newest first."""
        if self.scope.sessions is None:
            until = min(period.until, self.scope.until or math.inf)
            newest = self.tables.sessions.newest
            sessions = await newest(self.scope.projects, limit, top_level=True, until=until)
        else:
            sessions = await self.tables.sessions.get(self.scope.sessions)
        by_id = {session.id: session for session in sessions if session.last_at >= period.since}
        handoffs = sorted(await self.tables.handoffs.get(list(by_id)), key=lambda h: -h.ended_at)
        return [(by_id[handoff.session_id], handoff) for handoff in handoffs]

    async def _recap(self, period: Period | None, room: int) -> tuple[list[Item], int]:
        """Tell of the last session, or of each in the period, and count the latter."""
        if self.scope.since is not None and not period:
            period = Period(self.scope.since, math.inf)
        read, within = (_SESSIONS_IN_PERIOD, period) if period else (_SESSIONS_READ, _ALWAYS)
        sessions, done = await self._sessions(read, within), defaultdict(list)
        for note in await self.tables.notes.done_in([session.id for session, _ in sessions]):
            done[note.session_id].append(note)
        chars = _OUTCOME_CHARS if period else _STORY_CHARS
        stories = [(h.final, _story(s, h, done[s.id], within, chars)) for s, h in sessions]
        stories = [(final, story) for final, story in stories if story]
        if period:  # The main thing of each session has a place before a second of any.
            rounds = zip_longest(*(story for _, story in stories))
            placed = [item for items in rounds for item in items if item][:room]
            return [i for _, story in stories for i in story if i in placed], len(stories)
        # A session that still runs is most likely the asker's own, so the one before it is meant.
        ended = next((story for final, story in stories[:3] if final), [])
        running = [story[0] for final, story in stories[:1] if not final]
        earlier = [story[0] for _, story in stories[: 1 + _EARLIER_SESSIONS]]
        return [*ended[:1], *running, *ended[1:], *earlier], 0

    async def _commands(self, question: Question) -> list[Item]:
        projects = defaultdict(list)
        for session, handoff in await self._sessions(_SESSIONS_READ):
            projects[session.project_id].append(handoff)
        commands = [command for group in projects.values() for command in standing_commands(group)]
        noted = await self._notes("command", None)
        if question.narrowed_to and (named := _about(question, [*noted, *map(_ran, commands)])):
            return named[:_MOST_COMMANDS]
        fitting = [c for c in commands if c.purpose == question.topic]
        verb, quoted = str(question.topic), [f"`{command.text}`" for command in fitting]
        noted = [
            note
            for note in noted
            if note.text.lower().startswith(verb) or any(each in note.text for each in quoted)
        ]
        unnoted = (c for c in fitting if not any(f"`{c.text}`" in note.text for note in noted))
        items = [*noted[: _MOST_COMMANDS - 1], *map(_ran, unnoted)]
        return items[:_MOST_COMMANDS] if question.sure else []

    async def _loose_ends(self) -> list[Item]:
        if not self.loose_ends:
            return []
        sessions = [session for session, _ in await self._sessions(_SESSIONS_READ)]
        projects = dict.fromkeys(session.project_id for session in sessions)
        ends = [end for project in projects for end in await self.loose_ends(project)]
        owners = await self.tables.sessions.owners([end.ref.id for end in ends])
        ids = {session.id for session in sessions}
        return [end for end in ends if owners.get(end.ref.id) in ids]

    async def _notes(self, kind: NoteKind, period: Period | None) -> list[Item]:
        scope, (since, until) = self.scope, period or _ALWAYS
        notes = await self.tables.notes.standing(scope.projects, kind, since, until, _NOTES_READ)
        return [
            _noted(n) for n in notes if scope.sessions is None or n.session_id in scope.sessions
        ]


def _about(question: Question, items: Sequence[Item]) -> list[Item]:
    """The items that have every term by which the topic is narrowed."""
    return [item for item in items if question.narrowed_to.issubset(index_terms(item.text))]


def _story(
    session: Session, handoff: Handoff, notes: Sequence[Memory], period: Period, chars: int
) -> list[Item]:
    """What a session did then, the most telling first. It is quoted where no note stands for it."""
    since, until = period
    noted = [_noted(note) for note in notes if since <= note.at < until]
    noted_to = session.noted_to if noted else 0
    quotes = [q for q in handoff.quotes if since <= q.at < until and q.turn > noted_to]

    def lines(kind: str, *speakers: str) -> list[Item]:
        theirs = replace(handoff, quotes=tuple(q for q in quotes if q.speaker in speakers))
        return [
            Item(Ref("turn", line.turns[-1]), line.text, _LABELS.get(kind, kind))
            for line in told(theirs, chars)
            if line.kind == kind and line.turns and since <= line.at < until
        ]

    done, commits = noted + lines("reported", "agent", "summary"), lines("commit")[::-1]
    asked = lines("asked", "user", "sender")[:1]
    return [*done[:1], *asked, *done[1:3], *commits[:2], *lines("left")[:1], *done[3:]]


def _noted(note: Memory) -> Item:
    return Item(Ref("memory", note.id), note.text)


def _ran(command: Command) -> Item:
    place = f" in {command.folder}/" if command.folder else ""
    return Item(Ref("turn", command.turns[0]), command.text, f"command{place}")


def _most_like(passages: list[Passage], text: str) -> Passage:
    """A later passage must have clearly more of it, since the first says what the rest is about."""
    terms = set(query_terms(text[:8000]))
    return max(
        passages,
        key=lambda p: len(terms.intersection(index_terms(p.text))) / (1.5 if p.start else 1),
    )
