"""Merging another machine's turns into this store's sessions."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from memoryd.schemas.parcels import Delivery, SessionRef, Stretch, TurnRecord, Verdict
from memoryd.schemas.records import Project, Session
from memoryd.service.amendments import read_again
from memoryd.service.sync import history
from memoryd.store.project_keys import of_kind, plain_folder
from memoryd.store.tables import Tables
from memoryd.store.tables.deliveries import Arrival
from memoryd.store.tables.parcels import TurnKey, TurnLabel

Prepare = Callable[[Sequence[TurnRecord]], Awaitable[list[Arrival]]]


class Index:
    """A session's deliveries, and the turns that hold them."""

    def __init__(self, turns: Sequence[TurnLabel], keys: Sequence[TurnKey]) -> None:
        self._turns = {turn.source_id: turn for turn in turns}
        self._delivered = {*self._turns, *(key.source_id for key in keys)}
        self._alike: dict[int, list[TurnLabel]] = defaultdict(list)
        for turn in turns:
            self._alike[turn.fingerprint].append(turn)
        self.last = turns[-1] if turns else None

    def knows(self, delivery: Delivery) -> bool:
        return delivery.source_id in self._delivered

    def turn(self, delivery: Delivery | None) -> TurnLabel | None:
        """The turn that holds a delivery, though another route may have brought it."""
        if not (delivery and self.knows(delivery)):
            return None
        twins = [t for t in self._alike[delivery.fingerprint] if t.route != delivery.route]
        nearest = min(twins, key=lambda turn: abs(turn.at - delivery.at), default=None)
        return self._turns.get(delivery.source_id, nearest)

    def has_twin(self, record: TurnRecord) -> bool:
        """Whether the same turn is here already, by another route and so under another id."""
        alike = self._alike[record.delivery.fingerprint]
        return len(alike) > record.repeat and any(t.route != record.delivery.route for t in alike)


@dataclass
class SessionMerger:
    """Works within one transaction."""

    tables: Tables
    projects: dict[int, Project]
    """By the identities that the parcel uses. A project that is not captured here is missing."""
    now: float
    machine: str
    """This machine's name."""
    stored: int = 0
    void: list[int] = field(default_factory=list)
    """Turns that turned out to be withdrawn, or not the person's."""
    _indexes: dict[int, Index] = field(default_factory=dict)

    async def find(self, ref: SessionRef) -> Session:
        """An agent's session is the same under any project, unless a named token began it."""
        project = self.projects[ref.project]
        for session in await self.tables.sessions.known_as(project.id, ref.agent, ref.name):
            if session.project_id == project.id or not (session.filed_by or ref.filed_by):
                return session
        return await self.tables.sessions.add(project.id, ref.agent, ref.name, None, ref.filed_by)

    async def index(self, session: Session) -> Index:
        if session.id not in self._indexes:
            parcels = self.tables.parcels
            turns, keys = await parcels.turns(session.id), await parcels.keys(session.id)
            self._indexes[session.id] = Index(turns, keys)
        return self._indexes[session.id]

    async def merge(self, session: Session, stretch: Stretch, prepare: Prepare) -> None:
        """The caller has seen to it that the turn before the stretch is here."""
        tables, index = self.tables, await self.index(session)
        session = await self._refile(session, self.projects[stretch.session.project])
        if stretch.parent and not session.parent:
            await tables.sessions.set_parent(session, stretch.parent)
        unknown = {t.delivery.source_id: t for t in stretch.turns if not index.knows(t.delivery)}
        new = [turn for turn in unknown.values() if not index.has_twin(turn)]
        deliveries = [t.delivery for t in unknown.values()]
        deliveries += [twin for twin in stretch.twins if not index.knows(twin)]
        if deliveries:
            keys = [TurnKey(each.source_id, each.route, each.fingerprint) for each in deliveries]
            await tables.parcels.add_keys(session.id, keys)
            self.stored += await tables.turns.add(session, await prepare(new), self.now)
            del self._indexes[session.id]
        if new:
            await tables.handoffs.note_turns(session.id, self.now, confined=stretch.confined)
            await tables.parcels.mark_ran_elsewhere(session.id)
            if stretch.claimed:
                await tables.parcels.leave(session.id)
        branch = stretch.branch if new or not session.branch else None
        await tables.sessions.set_place(session, branch, stretch.folder)
        if len(new) < len(stretch.turns):
            await self._amend(session, stretch.turns)
        if not stretch.turns:
            await self._mark(session, stretch)

    async def _refile(self, session: Session, project: Project) -> Session:
        """Follow a session from a plain folder to the repository that it went on to change."""
        keys_of = self.tables.projects.keys_of
        if session.project_id == project.id or not plain_folder(await keys_of(session.project_id)):
            return session
        if of_kind(await keys_of(project.id), "git"):
            await self.tables.projects.move_session(session, project)
        return (await self.tables.sessions.get([session.id]))[0]

    async def _amend(self, session: Session, records: Sequence[TurnRecord]) -> None:
        index, void = await self.index(session), []
        for record in records:
            if turn := index.turn(record.delivery):
                if record.withdrawn and not turn.withdrawn:
                    void += await self.tables.turns.withdraw([turn.id])
                is_same = turn.fingerprint == record.delivery.fingerprint
                if is_same and record.role == "assistant" and turn.author == "person":
                    void += await self.tables.turns.disown([turn.id], record.author)
        if void:
            await read_again(self.tables, session)
            self.void += void

    async def _mark(self, session: Session, stretch: Stretch) -> None:
        index = await self.index(session)
        for verdict in stretch.verdicts:
            if turn := index.turn(verdict.delivery):
                await self._merge_verdict(turn.id, verdict)
        if noted := index.turn(stretch.noted_to):
            await self.tables.notes.cover(session.id, noted.id)
        if asked := index.turn(stretch.asked_to):
            await self.tables.judging.note_asked(session.id, asked.id)
        if index.turn(stretch.after) == index.last:
            await self.tables.handoffs.hurry([session.id], ended=stretch.ended)
            if stretch.claimed and session.ran_elsewhere:
                await self.tables.parcels.leave(session.id)

    async def _merge_verdict(self, turn_id: int, verdict: Verdict) -> None:
        tables = self.tables
        stored = await tables.changes.of_turn(turn_id)
        doubted = bool(await tables.accesses.doubted_turns([turn_id]))
        if verdict.doubt > (history.doubts_taken_back(stored), doubted):
            await tables.accesses.doubt_turn(turn_id, verdict.doubt[1], self.now)
        theirs = [history.as_change(each, self.machine) for each in verdict.changes]
        await history.merge_changes(tables, stored, [replace(c, turn_id=turn_id) for c in theirs])
