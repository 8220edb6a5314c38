"""The parts of sessions and memories that only packing and merging parcels reads or writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memoryd.schemas.records import Author, Form
from memoryd.store.sql import Table, as_parameters


@dataclass(frozen=True, slots=True)
class TurnLabel:
    """A stored turn without its text."""

    id: int
    session_id: int
    source_id: str
    route: str
    fingerprint: int
    at: float
    form: Form
    author: Author
    withdrawn: bool
    file: str | None


@dataclass(frozen=True, slots=True)
class TurnKey:
    source_id: str
    route: str
    fingerprint: int


class Counters(NamedTuple):
    """How often a memory's standing, pin and doubt were taken back. Triggers count these."""

    revision: int
    unpins: int
    undoubts: int


class Parcels(Table):
    async def turns(self, session_id: int) -> list[TurnLabel]:
        return await self._records(TurnLabel, "parcels.turns", id=session_id)

    async def turns_by_id(self, ids: Sequence[int]) -> list[TurnLabel]:
        return await self._records(TurnLabel, "parcels.turns_by_id", ids=ids) if ids else []

    async def keys(self, session_id: int) -> list[TurnKey]:
        return await self._records(TurnKey, "parcels.keys", id=session_id)

    async def add_keys(self, session_id: int, keys: Sequence[TurnKey]) -> None:
        rows = [as_parameters(key) | {"session_id": session_id} for key in keys]
        await self._db.run_many("transfer.write_turn_key", rows)

    async def judged_turns(self, session_id: int) -> set[int]:
        """Those that are marked wrong, or once were."""
        return set(await self._column("id", "parcels.judged_turns", id=session_id))

    async def is_left(self, session_id: int) -> bool:
        """Whether some of the session is left to another machine's chat model."""
        return any(await self._column("left_to", "parcels.left_to", id=session_id))

    async def leave(self, session_id: int) -> None:
        await self._db.run("parcels.leave", id=session_id)

    async def mark_ran_elsewhere(self, session_id: int) -> None:
        await self._db.run("parcels.ran_elsewhere", id=session_id)

    async def counters(self, memory_id: int) -> Counters:
        for row in await self._db.run("parcels.counters", id=memory_id):
            return Counters(row["revision"], row["unpins"], row["undoubts"])
        return Counters(-1, 0, 0)

    async def set_counters(self, memory_id: int, counters: Counters) -> None:
        await self._db.run("parcels.set_counters", id=memory_id, **counters._asdict())

    async def first_wording(self, memory_id: int) -> int | None:
        found = await self._column("first_id", "parcels.first_wording", id=memory_id)
        return next(iter(found), None)

    async def set_first_wording(self, memory_id: int, first_id: int) -> None:
        await self._db.run("transfer.write_rewording", memory_id=memory_id, first_id=first_id)

    async def apart(self, memory_id: int) -> list[int]:
        return await self._column("other_id", "parcels.apart", id=memory_id)

    async def source_ids(self, memory_id: int) -> list[str]:
        return sorted(await self._column("source_id", "parcels.source_ids", id=memory_id))

    async def cite(self, memory_id: int, turns: Sequence[int]) -> None:
        await self._db.run("memories.add_source", id=memory_id, turns=turns)

    async def uses(self, memory_id: int) -> list[tuple[float, Literal["opened", "confirmed"]]]:
        rows = await self._db.run("parcels.uses", id=memory_id)
        return [(row["at"], row["reason"]) for row in rows]
