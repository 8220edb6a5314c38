"""Reindexing: recomputing passages, terms and hashes from the stored items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from memoryd.schemas.records import Category, Kind, Ref
from memoryd.store.sql import Row, take_ids
from memoryd.store.tables.memories import hashes
from memoryd.store.tables.passages import Indexed, ItemTable
from memoryd.text.passages import cut_passages, turn_category

BATCH_ITEMS = 150
BATCH_CHARACTERS = 120_000

_COMPARED = ("category", "project_id", "session_id", "speaker", "at", "start", "stop", "length")


@dataclass
class Places:
    """The last passage position that a reindex has reached in each session."""

    last: dict[int, int] = field(default_factory=dict)
    # A session's passages ascend by id, so once one is replaced, all that follow must be.
    replacing: set[int] = field(default_factory=set)


class Derived(ItemTable):
    async def step(self, kind: Kind, after: int) -> list[int]:
        """The ids of the next batch of items, small enough for one transaction."""
        rows = await self._db.run(f"derived.{kind}_sizes", after=after, limit=BATCH_ITEMS)
        return take_ids(rows, "size", BATCH_CHARACTERS)[0]

    async def count(self, kind: Kind) -> int:
        return await self._count(f"derived.{kind}_count")

    async def searchable(self, kind: Kind, ids: Sequence[int]) -> Sequence[Row]:
        """Those of the items that should have passages, for `as_indexed`."""
        return await self._db.run(f"derived.{kind}_page", ids=ids)

    async def renew(
        self, kind: Kind, ids: Sequence[int], items: Sequence[Indexed], places: Places
    ) -> int:
        """Replace wrong passages, leaving right ones their vectors. Counts the items changed."""
        stored: dict[int, list[Row]] = defaultdict(list)
        for row in await self._db.run("derived.passages", kind=kind, ids=ids):
            stored[row["item_id"]].append(row)
        kept: list[dict[str, object]] = []
        new = []
        for item in items:
            rows, session = stored[item.ref.id], item.session_id
            if _up_to_date(item, rows) and not (kind == "turn" and session in places.replacing):
                del stored[item.ref.id]
                kept += [
                    {"id": row["id"], "terms": " ".join(cut.terms), "embed": cut.embed}
                    for row, cut in zip(rows, item.cuts, strict=True)
                ]
                if kind == "turn" and rows:
                    places.last[session] = rows[-1]["position"]
            elif kind == "turn":
                places.replacing.add(session)
                last = places.last.get(session, 0)
                places.last[session] = last + len(item.cuts)
                new.append(item._replace(position=last + 1))
            else:
                new.append(item)

        await self._db.run_many("derived.set_terms", kept)
        await self._db.run_many("derived.want_vector", [row for row in kept if row["embed"]])
        await self._db.run("derived.drop_vectors", ids=[r["id"] for r in kept if not r["embed"]])
        await self._passages.remove(kind, list(stored))
        await self._passages.add(new)
        moved = {item.session_id for item in new if item.position}
        ends = [{"id": session, "passages": places.last[session]} for session in moved]
        await self._db.run_many("derived.extend_session", ends)
        return len(stored)

    async def set_hashes(self, forms: Mapping[int, tuple[str, str]]) -> None:
        """Store the hashes of each memory's normal form and signature, given by its id."""
        rows = [{"id": key, **hashes(*both)} for key, both in forms.items()]
        await self._db.run_many("derived.set_hashes", rows)

    async def drop_strays(self) -> None:
        await self._db.run("derived.drop_stray_passages")


def as_indexed(kind: Kind, row: Row) -> Indexed:
    if kind == "turn":
        category = turn_category(row["role"], row["form"], bool(row["failed"]))
    elif kind == "memory":
        category = Category[row["type"].upper()]
    else:
        category = Category.META if row["generation"] else Category.SEGMENT
    cuts = cut_passages(row["text"], category)
    place = (row["project_id"], row["session_id"], row["at"])
    return Indexed(Ref(kind, row["id"]), category, cuts, *place, speaker=row["speaker"])


def _up_to_date(item: Indexed, rows: Sequence[Row]) -> bool:
    shared = (item.category, item.project_id, item.session_id, item.speaker, item.at)
    expected = [(*shared, cut.start, cut.stop, len(cut.terms)) for cut in item.cuts]
    return expected == [tuple(row[column] for column in _COMPARED) for row in rows]
