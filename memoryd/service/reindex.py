"""Rebuilding all that is derived from the stored text."""

from functools import partial

from memoryd.schemas.errors import StoreError
from memoryd.schemas.records import Kind
from memoryd.schemas.replies import Reindexed
from memoryd.schemas.requests import Upkeep
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.derived import Places, as_indexed
from memoryd.workers.dedup.duplicates import build_dedup_context

KINDS: tuple[Kind, ...] = ("memory", "distillation", "turn")


async def reindex(runtime: Runtime, grant: Grant, _: Upkeep) -> Reindexed:
    """It removes no item, so however it ends, running it again is safe."""
    async with runtime.store.reindexing() as mended:
        before = await runtime.store.read.projects.counts()
        async with runtime.store.write() as tables:
            await tables.derived.drop_strays()
        passes = [await _reindex_kind(runtime, kind) for kind in KINDS]
    runtime.supervisor.wake("encoding")
    return Reindexed(
        before=before,
        after=await runtime.store.read.projects.counts(),
        items=sum(seen for seen, _ in passes),
        corrected=sum(corrected for _, corrected in passes),
        mended=mended,
    )


async def _reindex_kind(runtime: Runtime, kind: Kind) -> tuple[int, int]:
    """How many items it saw, and how many of them it corrected."""
    places = Places()
    last = seen = corrected = 0
    while True:
        async with runtime.store.write() as tables:
            if not (ids := await tables.derived.step(kind, last)):
                # Fewer is no fault: items may have been forgotten meanwhile.
                if (held := await tables.derived.count(kind)) > seen:
                    raise StoreError(
                        f"reindex reached {seen:,} of {held:,} items of the kind {kind}."
                        " None was removed; `memoryd restore` goes back to the last backup."
                    )
                return seen, corrected
            rows = await tables.derived.searchable(kind, ids)
            items = await runtime.cpu.map(partial(as_indexed, kind), rows)
            corrected += await tables.derived.renew(kind, ids, items, places)
            if kind == "memory":
                await _rehash(runtime, tables, ids)
        last, seen = ids[-1], seen + len(ids)


async def _rehash(runtime: Runtime, tables: Tables, ids: list[int]) -> None:
    memories = await tables.memories.get(ids)
    dedup = runtime.settings.dedup
    contexts = await runtime.cpu.map(lambda m: build_dedup_context(m, dedup), memories)
    pairs = zip(memories, contexts, strict=True)
    await tables.derived.set_hashes({m.id: (c.normal, c.signature) for m, c in pairs})
