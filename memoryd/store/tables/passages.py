"""Passages: the spans of turns, memories and distillations that search works on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memoryd.schemas.records import Category, Cut, Kind, Passage, Ref
from memoryd.store.search import Floats
from memoryd.store.sql import Connection, Row, Table, in_projects

_CATEGORIES = {int(category): category for category in Category}


class Indexed(NamedTuple):
    """An item's passages, and what search needs to know of the item."""

    ref: Ref
    category: Category
    cuts: Sequence[Cut]
    project_id: int
    session_id: int
    at: float
    position: int = 0
    speaker: str = ""


class Passages(Table):
    async def add(self, items: Sequence[Indexed]) -> None:
        total = sum(len(item.cuts) for item in items)
        ids = iter(await self._db.reserve_ids("passages", total))
        rows: list[dict[str, object]] = [
            {
                "id": next(ids),
                "kind": item.ref.kind,
                "item_id": item.ref.id,
                "category": int(item.category),
                "project_id": item.project_id,
                "session_id": item.session_id,
                "position": item.position and item.position + n,
                "speaker": item.speaker,
                "at": item.at,
                "start": cut.start,
                "stop": cut.stop,
                "length": len(cut.terms),
                "terms": " ".join(cut.terms),
                "embed": cut.embed,
            }
            for item in items
            for n, cut in enumerate(item.cuts)
        ]
        await self._db.run_many("passages.add", rows)
        await self._db.run_many("passages.add_terms", rows)
        await self._db.run_many("passages.want_vector", [row for row in rows if row["embed"]])

    async def remove(self, kind: Kind, item_ids: Sequence[int]) -> None:
        await self._db.run("passages.remove", kind=kind, ids=item_ids)

    async def of_items(self, kind: Kind, item_ids: Sequence[int]) -> list[int]:
        return await self._column("id", "passages.of_items", kind=kind, ids=item_ids)

    async def get(self, ids: Sequence[int]) -> list[Passage]:
        """In the order asked for, leaving out any that are gone."""
        found = {row["id"]: _as_passage(row) for row in await self._db.run("passages.get", ids=ids)}
        return [found[passage_id] for passage_id in ids if passage_id in found]

    async def with_prefix(
        self, prefix: str, projects: Sequence[int] | None, limit: int
    ) -> list[Passage]:
        """The last stored passages with a term that begins with these letters and digits."""
        scope = {"prefix": prefix, "limit": limit, **in_projects(projects)}
        return await self.get(await self._column("id", "passages.with_prefix", **scope))

    async def prose(self, limit: int) -> list[Passage]:
        """The last stored passages of messages and memories."""
        return await self.get(await self._column("id", "passages.prose", limit=limit))

    async def unembedded(
        self, model: str, limit: int, *, lane: int = 0, lanes: int = 1, run: int = 1
    ) -> list[int]:
        """Passages that lack this model's vector, from one shard: `id // run % lanes == lane`.

        Those that have no vector at all come first, the newest of them first.
        """
        shard = {"limit": limit, "lane": lane, "lanes": lanes, "run": run}
        ids = await self._column("passage_id", "passages.never_embedded", **shard)
        if len(ids) < limit:
            ids += await self._column("passage_id", "passages.unembedded", model=model, **shard)
        return list(dict.fromkeys(ids))[:limit]

    async def count_unembedded(self, model: str) -> int:
        return await self._count("passages.count_unembedded", model=model)

    async def set_vectors(self, model: str, vectors: Mapping[int, Floats]) -> None:
        rows = [{"id": key, "model": model, "vector": vector} for key, vector in vectors.items()]
        await self._db.run_many("passages.set_vector", rows)


def _as_passage(row: Row) -> Passage:
    return Passage(
        row["id"],
        Ref(row["kind"], row["item_id"]),
        _CATEGORIES[row["category"]],
        row["project_id"],
        row["project"],
        row["session"],
        row["at"],
        row["start"],
        row["text"],
        row["source_id"],
        row["speaker"],
        row["detail"],
        bool(row["doubted"]),
    )


class ItemTable(Table):
    """A table whose changes must also add or remove passages."""

    def __init__(self, connection: Connection, passages: Passages) -> None:
        super().__init__(connection)
        self._passages = passages
