"""Forgetting: the one way, besides a retention setting, that anything is deleted."""

from collections.abc import Sequence

from memoryd.daemon.service.core import Core
from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.records import Memory, Ref, Turn
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Forget
from memoryd.store.tables import Tables
from memoryd.workers.settling import revive


class Forgetting(Core):
    async def forget(self, request: Forget) -> Forgotten:
        async with self._store.write() as tables:
            item = await self._item(tables, request.id)
            if isinstance(item, Turn):
                gone = await _forget_turns(tables, item.session_id, [item.id])
            elif isinstance(item, Memory):
                gone = await _forget_memories(tables, [item.id])
            else:
                gone = await _forget_distillations(tables, [item.id])
        await self._store.scrub()
        self._with.publish(ItemsForgotten(len(gone)))
        return Forgotten(ids=[str(ref) for ref in gone])


async def _forget_turns(tables: Tables, session_id: int, ids: Sequence[int]) -> list[Ref]:
    """What was derived from the turns goes too, and the session is distilled anew."""
    derived = await _forget_memories(tables, await tables.memories.drawn_from(ids))
    distillations = await tables.distillations.of_sessions([session_id])
    derived += await _forget_distillations(tables, distillations)
    await tables.turns.remove(ids)
    await tables.accesses.remove("turn", ids)
    await tables.sessions.restart(session_id)
    return [*(Ref("turn", turn_id) for turn_id in ids), *derived]


async def _forget_memories(tables: Tables, ids: Sequence[int]) -> list[Ref]:
    """A memory's duplicates say the same thing, so they go with it."""
    duplicates = await tables.memories.duplicates(ids)
    gone = list(dict.fromkeys([*ids, *(duplicate.id for duplicate in duplicates)]))
    successors = {m.id: m.superseded_by for m in await tables.memories.get(gone)}
    for old in await tables.memories.predecessors(gone):
        await _release(tables, old, successors)
    await tables.memories.remove(gone)
    await tables.accesses.remove("memory", gone)
    return [Ref("memory", memory_id) for memory_id in gone]


async def _release(tables: Tables, memory: Memory, successors: dict[int, int | None]) -> None:
    """A memory whose replacement is forgotten yields to the next one, or is current again."""
    successor = memory.superseded_by
    while successor in successors:
        successor = successors[successor]
    if successor:
        await tables.memories.supersede(memory.id, successor)
    else:
        await revive(tables, memory)


async def _forget_distillations(tables: Tables, ids: Sequence[int]) -> list[Ref]:
    await tables.distillations.remove(ids)
    await tables.accesses.remove("distillation", ids)
    return [Ref("distillation", distillation_id) for distillation_id in ids]
