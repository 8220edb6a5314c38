"""Carrying what one store has forgotten into another, such as a backup that is being restored."""

from collections.abc import Sequence

from memoryd.schemas.records import Kind, Ref
from memoryd.service.forget.deleting import delete, split
from memoryd.service.forget.planning import drawn_from
from memoryd.store.protocol import Store
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Deletion, Losses
from memoryd.store.tables.tombstones import Times, Tombstone
from memoryd.text.masking import Ban, mask

TOMBSTONES_IN_A_WRITE = 5000


async def note_losses(store: Store, losses: Losses) -> None:
    """Record them in the store, and beside its backups in case the store is lost."""
    await store.journal(losses)
    async with store.write() as tables:
        await tables.bans.add(losses.bans)
    for batch in split(losses.tombstones, TOMBSTONES_IN_A_WRITE):
        async with store.write() as tables:
            await tables.tombstones.add(batch)


async def carry_over(store: Store, losses: Losses) -> None:
    """Forget and revoke here whatever these stand for, and keep it out from now on.

    Those that the store already has are passed over, since it may have been told the same anew.
    The others are recorded last, so a run that is killed can be repeated.
    """
    own = await store.read.forgetting.losses()
    await carry_bans(store, list(set(losses.bans) - set(own.bans)))
    await carry_tombstones(store, sorted(set(losses.tombstones) - set(own.tombstones)))


async def carry_bans(store: Store, bans: list[Ban]) -> int:
    """Returns how many turns and memories held one."""
    if not bans:
        return 0
    tables = store.read
    await note_losses(store, Losses(bans=bans))  # Masking reads them from the store.
    memories = await tables.forgetting.wordings(await _holding(tables, "memory", bans))
    distillations = await _holding(tables, "distillation", bans)
    masked = await _holding(tables, "turn", bans)
    await delete(store, Deletion([], [], memories, distillations, masked))
    return len(masked) + len(memories)


async def carry_tombstones(store: Store, tombstones: list[Tombstone]) -> int:
    """Returns how many turns and memories they stood for."""
    tables, times = store.read, dict(tombstones)
    if not times:
        return 0
    async with store.write() as writing:
        for name, digest in (await writing.tombstones.for_tokens()).items():
            if digest in times:
                await writing.tokens.remove(name)
    turns = await _buried(tables, "turn", times)
    await delete(store, Deletion(turns=turns))
    memories = await _buried(tables, "memory", times)
    distillations = await _buried(tables, "distillation", times)
    await delete(store, Deletion(memories=memories, distillations=distillations), for_good=True)
    await note_losses(store, Losses(tombstones=tombstones))
    return len(turns) + len(memories)


async def would_go(tables: Tables, losses: Losses) -> list[Ref]:
    """The turns and memories that carrying these in would delete or mask."""
    turns, memories = list[int](), list[int]()
    if times := dict(losses.tombstones):
        turns = await _buried(tables, "turn", times)
        memories = [*await _buried(tables, "memory", times), *await drawn_from(tables, turns)]
    if losses.bans:
        turns += await _holding(tables, "turn", losses.bans)
        memories += await _holding(tables, "memory", losses.bans)
    return [
        *(Ref("turn", each) for each in sorted(set(turns))),
        *(Ref("memory", each) for each in sorted(await tables.forgetting.wordings(memories))),
    ]


async def _buried(tables: Tables, kind: Kind, times: Times) -> list[int]:
    found, after = list[int](), 0
    while ids := await tables.derived.step(kind, after):
        found += await tables.tombstones.buried(kind, ids, times)
        after = ids[-1]
    return found


async def _holding(tables: Tables, kind: Kind, bans: Sequence[Ban]) -> list[int]:
    return await tables.forgetting.matching(kind, lambda text: mask(text, bans) != text)
