"""Merging another machine's memories, and what was decided about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from memoryd.schemas.parcels import MemoryRecord, TurnRef
from memoryd.schemas.records import Memory, Ref
from memoryd.schemas.settings import DecaySettings
from memoryd.service.sync import history
from memoryd.service.sync.sessions import SessionMerger
from memoryd.service.sync.standing import merge_standing
from memoryd.store.tables import Tables
from memoryd.store.tables.identities import Known
from memoryd.store.tables.parcels import Counters
from memoryd.text.masking import FORGOTTEN


@dataclass
class MemoryMerger:
    """Works within one transaction."""

    tables: Tables
    sessions: SessionMerger
    decay: DecaySettings
    stored: int = 0
    waiting: bool = False
    """Whether a record names a turn or a memory that has not come."""

    async def merge(self, records: Sequence[MemoryRecord], clean: Callable[[str], str]) -> None:
        """All are stored before any is linked, since one may point to a later one."""
        wanted = [record for record in records if record.project in self.sessions.projects]
        ids = [await self._find_or_add(record, clean) for record in wanted]
        for memory_id, record in zip(ids, wanted, strict=True):
            memory = await self._get(memory_id)
            if memory.text == FORGOTTEN:  # The store has kept it out.
                continue
            await self._add_links(memory, record)
            await self._add_history(memory, record)
            await self._merge_apart(memory, record)
            target = await self._linked(record.standing.target)
            is_new = (await self.tables.parcels.counters(memory_id)).revision < 0
            if target or not record.standing.target:
                await merge_standing(self.tables, memory, record.standing, target)
            await self._merge_marks(memory, record, is_new=is_new)

    async def _get(self, memory_id: int) -> Memory:
        [memory] = await self.tables.memories.get([memory_id])
        return memory

    async def _find_or_add(self, record: MemoryRecord, clean: Callable[[str], str]) -> int:
        """Both machines may have drawn it from the same turns, or loaded it from one export."""
        tables, sessions = self.tables, self.sessions
        if not (memory_id := await tables.identities.memory(record.identities)):
            draft = record.as_memory(sessions.projects[record.project].id)
            draft = replace(draft, text=clean(draft.text))
            if not (memory_id := (await tables.identities.identify_twins(draft)).get(record.twin)):
                if record.session and record.session.project in sessions.projects:
                    draft = replace(draft, session_id=(await sessions.find(record.session)).id)
                memory_id = (await tables.memories.add(draft, [])).id
                await tables.parcels.set_counters(memory_id, Counters(-1, 0, 0))
                self.stored += 1
        await tables.identities.add_to_memory(memory_id, Known(record.identities, record.twin))
        return memory_id

    async def _linked(self, identity: int | None) -> Memory | None:
        if identity is None:
            return None
        if memory_id := await self.tables.identities.memory([identity]):
            return await self._get(memory_id)
        self.waiting = True
        return None

    async def _turn_id(self, ref: TurnRef) -> int | None:
        if ref.session.project not in self.sessions.projects:
            return None
        index = await self.sessions.index(await self.sessions.find(ref.session))
        self.waiting |= not index.knows(ref.delivery)
        return turn.id if (turn := index.turn(ref.delivery)) else None

    async def _add_links(self, memory: Memory, record: MemoryRecord) -> None:
        tables = self.tables
        if turns := [n for ref in record.evidence if (n := await self._turn_id(ref))]:
            await tables.parcels.cite(memory.id, turns)
        harvested = [(await self._turn_id(ref), rest) for ref, rest in record.harvest_keys]
        keys = [*record.source_ids, *(f"t{turn}{rest}" for turn, rest in harvested if turn)]
        await tables.forgetting.bar(memory, keys)
        if first := await self._linked(record.first_wording):
            await tables.parcels.set_first_wording(memory.id, first.id)

    async def _add_history(self, memory: Memory, record: MemoryRecord) -> None:
        tables = self.tables
        uses = await tables.parcels.uses(memory.id) if record.uses else []
        for at, reason in sorted(set(record.uses) - set(uses)):
            await tables.accesses.add(Ref("memory", memory.id), reason, at)
        theirs = []
        for each in record.changes:
            if (old := await self._linked(each.old)) or not each.old:
                change = history.as_change(each, self.sessions.machine)
                theirs.append(replace(change, memory_id=memory.id, old_id=old.id if old else None))
        stored = await tables.changes.of_memories([memory.id]) if theirs else []
        await history.merge_changes(tables, [c for c in stored if c.memory_id == memory.id], theirs)

    async def _merge_apart(self, memory: Memory, record: MemoryRecord) -> None:
        """Two memories stay apart unless every decision that parted them was undone."""
        tables = self.tables
        apart = {other.id for each in record.apart if (other := await self._linked(each))}
        changes = await tables.changes.of_memories([memory.id]) if apart or record.changes else []
        upheld, undone = set[int](), set[int]()
        for change in (each for each in changes if each.action in ("keep_both", "unmerge")):
            if other_id := change.old_id if change.memory_id == memory.id else change.memory_id:
                (upheld if change.undone_at is None else undone).add(other_id)
        await tables.memories.keep_apart(memory.id, sorted((apart - undone) | upheld))
        for other_id in undone - upheld:
            await tables.memories.stop_keeping_apart(memory.id, other_id)

    async def _merge_marks(self, before: Memory, record: MemoryRecord, *, is_new: bool) -> None:
        tables, memory = self.tables, await self._get(before.id)
        counters = await tables.parcels.counters(memory.id)
        ours = (counters.unpins, memory.pinned), (counters.undoubts, memory.doubted)
        pin, doubt = max(ours[0], record.pin), max(ours[1], record.doubt)
        if (pin, doubt) != ours:
            await tables.memories.mark(memory.id, pinned=pin[1], doubted=doubt[1])
            counted = Counters(counters.revision, pin[0], doubt[0])
            await tables.parcels.set_counters(memory.id, counted)
            await tables.memories.review(memory.id, self.decay, self.sessions.now)
        # One machine pinned it while another merged it, so the pin passes to the original.
        crossed = pin != (record.pin if before.state != "duplicate" else ours[0])
        if memory.duplicate_of and pin[1] and crossed and not is_new:
            original = await self._get(memory.duplicate_of)
            await tables.memories.mark(original.id, pinned=True, doubted=original.doubted)
