"""Describing what has changed in a store, as parcels."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from memoryd.capture.projects import is_excluded
from memoryd.schemas import parcels, transfer
from memoryd.schemas.parcels import (
    Delivery,
    MemoryRecord,
    Parcel,
    ProjectRecord,
    SessionRef,
    Standing,
    Stretch,
    TurnRecord,
    TurnRef,
    Verdict,
)
from memoryd.schemas.records import Memory, Session, Turn
from memoryd.schemas.requests import ProjectIdentity
from memoryd.schemas.settings import SyncSettings
from memoryd.service.batches import BATCH_COST, ROW_COST, batches
from memoryd.service.forget.deleting import split
from memoryd.service.sync import facts, history
from memoryd.service.sync.standing import standing_of
from memoryd.store.project_keys import of_kind
from memoryd.store.protocol import Store
from memoryd.store.tables.identities import Known
from memoryd.store.tables.memories import LOCAL_KEYS
from memoryd.store.tables.parcels import TurnKey, TurnLabel
from memoryd.store.tables.sync import Notice
from memoryd.text.masking import FORGOTTEN

TURNS_READ = 100
LOSSES_IN_A_PARCEL = 20_000
_MEMORY_COST = 15_000  # Merging a memory takes as long as so many characters of turns.
_HARVEST_KEY = re.compile(r"t([0-9]{1,18})(:[a-z]+:-?[0-9a-f]+)")


class Packed(NamedTuple):
    parcel: Parcel
    facts: list[int]


class _Item(NamedTuple):
    record: ProjectRecord | Stretch | MemoryRecord
    facts: list[int]
    cost: int = ROW_COST


def is_listed(patterns: Sequence[str], project: ProjectRecord, folder: str | None = None) -> bool:
    """Whether a pattern matches the project's folders, or any name that it has had."""
    return any(
        is_excluded(patterns, ProjectIdentity.model_construct(name=name, keys=project.keys), folder)
        for name in (project.name, *of_kind(project.keys, "name"))
    )


@dataclass
class Packer:
    """Leaves out what the folder already says, and what the settings keep on this machine."""

    store: Store
    settings: SyncSettings
    machine: str
    has_chat_model: bool = False
    _projects: dict[int, ProjectRecord] = field(default_factory=dict)
    _sessions: dict[int, SessionRef | None] = field(default_factory=dict)

    async def losses(self) -> AsyncIterator[Packed]:
        losses = await self.store.read.forgetting.losses()
        every: list[transfer.Ban | transfer.Tombstone] = [
            *(transfer.Ban(**each._asdict()) for each in losses.bans),
            *(transfer.Tombstone(**each._asdict()) for each in losses.tombstones),
        ]
        for part in split(every, LOSSES_IN_A_PARCEL):
            by_fact = {facts.of_record(each): each for each in part}
            known = await self.store.read.sync.known(by_fact)
            if new := [each for fact, each in by_fact.items() if fact not in known]:
                parcel = Parcel(
                    bans=tuple(each for each in new if isinstance(each, transfer.Ban)),
                    tombstones=tuple(each for each in new if isinstance(each, transfer.Tombstone)),
                )
                yield Packed(parcel, list(by_fact))

    async def parcels(self, notices: Sequence[Notice]) -> AsyncIterator[Packed]:
        items, cost = list[_Item](), 0
        async for item in self._items(notices):
            if items and cost + item.cost > BATCH_COST:
                yield self._pack(items)
                items, cost = [], 0
            items.append(item)
            cost += item.cost
        if items:
            yield self._pack(items)

    def _pack(self, items: Sequence[_Item]) -> Packed:
        stretches = [item.record for item in items if isinstance(item.record, Stretch)]
        memories = [item.record for item in items if isinstance(item.record, MemoryRecord)]
        named = {i.record.identities[0] for i in items if isinstance(i.record, ProjectRecord)}
        named.update(
            (each.session.project for each in stretches), *map(parcels.projects_of, memories)
        )
        projects = tuple(each for each in self._projects.values() if each.identities[0] in named)
        parcel = Parcel(projects=projects, stretches=tuple(stretches), memories=tuple(memories))
        return Packed(parcel, [fact for item in items for fact in item.facts])

    async def _items(self, notices: Sequence[Notice]) -> AsyncIterator[_Item]:
        """Turns come before the memories that cite them."""
        tables, changed = self.store.read, defaultdict(list)
        for notice in notices:
            changed[notice.kind].append(notice.item_id)
        for project in await tables.projects.in_use() if changed["project"] else []:
            if project.id in changed["project"] and await self._may_leave(project.id):
                record = await self._project(project.id)
                if not await tables.sync.known(said := [facts.of_record(record)]):
                    yield _Item(record, said)
        judged = [session.id for session in await tables.sessions.of_turns(changed["turn"])]
        for ids in split(sorted({*changed["session"], *judged})):
            for session in await tables.sessions.get(ids):
                async for item in self._stretches(session):
                    yield item
        for ids in split(changed["memory"]):
            async for item in self._memories(ids):
                yield item

    async def _memories(self, ids: Sequence[int]) -> AsyncIterator[_Item]:
        tables = self.store.read
        memories = [each for each in await tables.memories.get(ids) if await self._travels(each)]
        known = await self._identify(memories)
        for memory in (each for each in memories if each.id in known):
            record = await self._memory(memory, known[memory.id])
            if record and not await tables.sync.known(said := [facts.of_record(record)]):
                yield _Item(record, said, _MEMORY_COST + len(memory.text))

    async def _project(self, project_id: int) -> ProjectRecord:
        if project_id not in self._projects:
            tables = self.store.read
            project = await tables.projects.get(project_id)
            keys = await tables.projects.keys_of(project_id)
            if all((await tables.identities.of_project(project_id)).values()):
                async with self.store.write() as writing:
                    await writing.identities.identify_project(project, keys)
            known = await tables.identities.of_project(project_id)
            self._projects[project_id] = ProjectRecord(
                identities=tuple(each for each, absorbed in known.items() if not absorbed),
                absorbed=tuple(each for each, absorbed in known.items() if absorbed),
                name=project.name,
                keys=tuple(sorted(keys)),
            )
        return self._projects[project_id]

    async def _may_leave(self, project_id: int, folder: str | None = None) -> bool:
        return not is_listed(self.settings.keep_local, await self._project(project_id), folder)

    async def _session(self, session_id: int) -> SessionRef | None:
        """None for one that stays on this machine."""
        if session_id not in self._sessions:
            self._sessions[session_id] = None
            for each in await self.store.read.sessions.get([session_id]):
                if await self._may_leave(each.project_id, each.folder):
                    project = (await self._project(each.project_id)).identities[0]
                    self._sessions[session_id] = SessionRef(
                        project=project, agent=each.agent, name=each.name, filed_by=each.filed_by
                    )
        return self._sessions[session_id]

    def _is_sent(self, turn: TurnLabel) -> bool:
        return self.settings.tool_output or turn.form != "result"

    async def _stretches(self, session: Session) -> AsyncIterator[_Item]:
        tables = self.store.read
        if not (ref := await self._session(session.id)):
            return
        stored, keys = await tables.parcels.turns(session.id), await tables.parcels.keys(session.id)
        if not (labels := list(filter(self._is_sent, stored))):
            return
        progress = await tables.handoffs.progress(session.id)
        blank = Stretch(
            session=ref,
            parent=session.parent,
            branch=session.branch,
            folder=session.folder,
            confined=progress.confined,
            claimed=self.has_chat_model or await tables.parcels.is_left(session.id),
        )

        def item(**fields: object) -> _Item:
            stretch = blank.model_copy(update=fields)
            cost = ROW_COST + sum(ROW_COST + len(turn.text) for turn in stretch.turns)
            said = facts.of_stretch(session.id, session.project_id, stretch)
            return _Item(stretch, list(said), cost)

        said = [facts.of_turn(session.id, t.source_id, t.author, t.withdrawn) for t in labels]
        twins = {facts.of_twin(session.id, each.source_id): each for each in _twins(labels, keys)}
        known = await tables.sync.known([*said, *twins])
        new = {label.id for label, fact in zip(labels, said, strict=True) if fact not in known}
        before = dict(zip((t.id for t in labels), [None, *map(_delivery, labels)], strict=False))
        repeats = _repeats(stored, keys)
        for part in _runs(labels, new):
            by_id = {label.id: label for label in part}
            for turns in batches(await tables.turns.get(list(by_id)), lambda turn: len(turn.text)):
                records = tuple(_turn(turn, by_id[turn.id], repeats[turn.id]) for turn in turns)
                yield item(after=before[turns[0].id], turns=records)
        last = item(
            after=_delivery(labels[-1]),
            twins=tuple(each for fact, each in twins.items() if fact not in known),
            verdicts=await self._verdicts(session, labels),
            noted_to=_last_up_to(labels, session.noted_to),
            asked_to=_last_up_to(labels, session.asked_to),
            ended=not progress.quiet_since,
            # If others could claim it too, two might each leave it to the other.
            claimed=self.has_chat_model and not session.ran_elsewhere,
        )
        if new or set(last.facts) - await tables.sync.known(last.facts):
            yield last

    async def _verdicts(self, session: Session, turns: Sequence[TurnLabel]) -> tuple[Verdict, ...]:
        tables, verdicts = self.store.read, []
        judged = await tables.parcels.judged_turns(session.id)
        for turn in (each for each in turns if each.id in judged):
            changes = await tables.changes.of_turn(turn.id)
            doubted = bool(await tables.accesses.doubted_turns([turn.id]))
            verdict = Verdict(
                delivery=_delivery(turn),
                doubt=(history.doubts_taken_back(changes), doubted),
                changes=tuple(history.as_record(each, self.machine) for each in changes),
            )
            verdicts.append(verdict)
        return tuple(verdicts)

    async def _travels(self, memory: Memory) -> bool:
        """An edit waits until it has replaced its earlier wording, which makes it due again."""
        if memory.text == FORGOTTEN or (memory.state == "pending" and memory.replaces):
            return False
        if memory.session_id and not await self._session(memory.session_id):
            return False
        return await self._may_leave(memory.project_id)

    async def _identify(self, memories: Sequence[Memory]) -> dict[int, Known]:
        ids = [memory.id for memory in memories]
        known = await self.store.read.identities.of_memories(ids)
        if new := [memory for memory in memories if memory.id not in known]:
            async with self.store.write() as tables:
                for memory in new:
                    await tables.identities.identify_twins(memory)
                known = await tables.identities.of_memories(ids)
        return known

    async def _identities(self, ids: Sequence[int | None]) -> dict[int | None, int]:
        """An identity of each of the memories that travels."""
        if not (wanted := [each for each in ids if each]):
            return {}
        found = [m for m in await self.store.read.memories.get(wanted) if await self._travels(m)]
        return {n: known.identities[0] for n, known in (await self._identify(found)).items()}

    async def _turn_refs(self, ids: Sequence[int]) -> dict[int, TurnRef]:
        return {
            label.id: TurnRef(session=session, delivery=_delivery(label))
            for label in await self.store.read.parcels.turns_by_id(ids)
            if self._is_sent(label) and (session := await self._session(label.session_id))
        }

    async def _memory(self, earlier: Memory, known: Known) -> MemoryRecord | None:
        tables = self.store.read
        counters = await tables.parcels.counters(earlier.id)
        if counters.revision < 0 or not (found := await tables.memories.get([earlier.id])):
            return None
        [memory] = found
        if counters != await tables.parcels.counters(memory.id):
            return None  # It has changed again, and so is due in the next round.
        target = memory.duplicate_of if memory.state == "duplicate" else memory.superseded_by
        first = await tables.parcels.first_wording(memory.id)
        apart = await tables.parcels.apart(memory.id)
        changes = [
            c for c in await tables.changes.of_memories([memory.id]) if c.memory_id == memory.id
        ]
        others = await self._identities([target, first, *apart, *(c.old_id for c in changes)])
        keys = await tables.parcels.source_ids(memory.id)
        harvested = {k: (int(m[1]), m[2]) for k in keys if (m := _HARVEST_KEY.fullmatch(k))}
        sources = await tables.memories.sources([memory.id])
        turns = await self._turn_refs([*sources, *(turn for turn, _ in harvested.values())])
        return MemoryRecord(
            identities=known.identities,
            twin=known.twin,
            project=(await self._project(memory.project_id)).identities[0],
            session=await self._session(memory.session_id) if memory.session_id else None,
            text=memory.text,
            type=memory.type,
            source=memory.source,
            importance=memory.importance,
            at=memory.at,
            reflection_kind=memory.reflection_kind,
            note_kind=memory.note_kind,
            written_by=memory.written_by,
            fallback=memory.fallback,
            branch=memory.branch,
            paths=memory.paths,
            standing=_standing(memory, counters.revision, others.get(target)),
            pin=(counters.unpins, memory.pinned),
            doubt=(counters.undoubts, memory.doubted),
            first_wording=others.get(first),
            apart=tuple(sorted(others[each] for each in apart if each in others)),
            evidence=tuple(turns[each] for each in sources if each in turns),
            source_ids=tuple(
                k for k in keys if k not in harvested and not k.startswith(LOCAL_KEYS)
            ),
            harvest_keys=tuple((turns[n], rest) for n, rest in harvested.values() if n in turns),
            uses=tuple(await tables.parcels.uses(memory.id)),
            changes=tuple(
                history.as_record(each, self.machine, others.get(each.old_id)) for each in changes
            ),
        )


def _standing(memory: Memory, revision: int, target: int | None) -> Standing:
    """Without a target that travels, a duplicate stands alone and a replaced memory just ends."""
    match kind := standing_of(memory):
        case "duplicate" if target:
            return Standing(
                revision=revision, kind=kind, target=target, similarity=memory.similarity
            )
        case "duplicate":
            return Standing(revision=revision, kind="live")
        case "replaced" if target:
            return Standing(revision=revision, kind=kind, target=target)
        case "replaced":
            return Standing(revision=revision, kind="closed", closed_at=memory.at)
        case "closed" | "shelved":
            return Standing(revision=revision, kind=kind, closed_at=memory.closed_at)
    return Standing(revision=revision, kind=kind)


def _delivery(turn: TurnLabel) -> Delivery:
    return Delivery(
        source_id=turn.source_id, route=turn.route, fingerprint=turn.fingerprint, at=turn.at
    )


def _turn(turn: Turn, label: TurnLabel, repeat: int) -> TurnRecord:
    return TurnRecord(
        delivery=_delivery(label),
        repeat=repeat,
        role=turn.role,
        form=turn.form,
        author=turn.author,
        text=turn.text,
        speaker=turn.speaker,
        tool=turn.tool,
        call_id=turn.call_id,
        file=label.file,
        failed=turn.failed,
        withdrawn=turn.withdrawn,
        declined=turn.declined,
    )


def _runs(turns: Sequence[TurnLabel], chosen: set[int]) -> Iterator[list[TurnLabel]]:
    """The chosen turns in unbroken runs, so that each run waits for the turn before it."""
    for is_chosen, run in groupby(turns, lambda turn: turn.id in chosen):
        if is_chosen:
            yield from split(list(run), TURNS_READ)


def _last_up_to(turns: Sequence[TurnLabel], turn_id: int) -> Delivery | None:
    return next((_delivery(turn) for turn in reversed(turns) if turn.id <= turn_id), None)


def _twins(turns: Sequence[TurnLabel], keys: Sequence[TurnKey]) -> list[Delivery]:
    stored, by_print = {t.source_id for t in turns}, {t.fingerprint: t for t in turns}
    return [
        Delivery(source_id=key.source_id, route=key.route, fingerprint=key.fingerprint, at=turn.at)
        for key in keys
        if key.source_id not in stored and (turn := by_print.get(key.fingerprint))
    ]


def _repeats(turns: Sequence[TurnLabel], keys: Sequence[TurnKey]) -> dict[int, int]:
    """Forgotten turns count as earlier ones, so that no later turn is taken for one of them."""
    left = Counter[int]()
    for (fingerprint, _), count in Counter((k.fingerprint, k.route) for k in keys).items():
        left[fingerprint] = max(left[fingerprint], count)
    left |= Counter(turn.fingerprint for turn in turns)
    repeats = {}
    for turn in reversed(turns):
        left[turn.fingerprint] -= 1
        repeats[turn.id] = left[turn.fingerprint]
    return repeats
