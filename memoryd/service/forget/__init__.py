"""Forgetting: the one way, besides a retention setting, that anything is deleted.

`planning` works out what goes, by reading alone, and a dry run stops there. `deleting` carries the
plan out, on the store and then on each backup that holds some of it. `carrying` keeps the record
of what went, by which it stays out.
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memoryd.schemas.errors import MemorydError, NotFoundError, StoreError
from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Forget
from memoryd.service.forget.carrying import carry_over, note_losses
from memoryd.service.forget.deleting import delete
from memoryd.service.forget.planning import plan, sought
from memoryd.service.forget.report import report
from memoryd.service.grants import Grant
from memoryd.service.hooks.spooled import finish_captures
from memoryd.service.runtime import Runtime
from memoryd.store.tables.forgetting import Deletion, Losses
from memoryd.store.tables.tombstones import Tombstone
from memoryd.text import masking

# A large store's backups take minutes to rewrite, and an agent or a browser may be waiting.
BACKUPS_WAIT_SECONDS = 5


class Scrubbed(NamedTuple):
    """What came of rewriting the backups."""

    done: list[str]
    left: list[str]
    faults: list[str]


async def forget(runtime: Runtime, grant: Grant, request: Forget) -> Forgotten:
    if request.text or request.file or request.scrub_backups:
        grant.require("owner", "forgetting a text or a file, or scrubbing backups,")
    await finish_captures(runtime)  # What waits in the spool would be stored afterwards.
    was_cut_short = await runtime.store.read.forgetting.unscrubbed()
    try:
        reply = await _forget(runtime, grant, request)
    except NotFoundError:
        # This may repeat a forget that was killed after it had deleted its rows.
        if not was_cut_short:
            raise
        warning = await scrub(runtime)
        if request.dry_run or warning:
            raise
        reply = await _earlier(runtime, request)
    if request.dry_run:
        return reply
    scrubbing = runtime.tasks.spawn("scrubbing backups", scrub_backups(runtime))
    patient = request.text or request.scrub_backups or runtime.mode != "daemon"
    await asyncio.wait([scrubbing], timeout=None if patient else BACKUPS_WAIT_SECONDS)
    if not scrubbing.done():
        return _warned(reply, ["The daemon goes on rewriting the backups without it."])
    done, left, faults = scrubbing.result()
    return _warned(reply.model_copy(update={"backups": left, "scrubbed": done}), faults)


async def finish_forgetting(runtime: Runtime) -> None:
    """Clear the store's files and its backups, if a forget was cut short before it could."""
    if await runtime.store.read.forgetting.unscrubbed():
        await runtime.store.scrub()
    await scrub_backups(runtime)


async def _forget(runtime: Runtime, grant: Grant, request: Forget) -> Forgotten:
    store = runtime.store
    if not request.model_dump(exclude={"dry_run", "scrub_backups"}, exclude_none=True):
        return await _earlier(runtime, request)
    if request.text and not request.dry_run:
        await _ban(runtime, request.text)  # First, so that none arrives behind the search.
    deletion = await plan(runtime, grant, request)
    reply = await report(grant, store.read, request, deletion)
    wanted = await sought(runtime, grant, request, deletion)
    async with store.forgetting(wanted, dry_run=request.dry_run) as backups:
        if not request.dry_run:
            await _bury(runtime, deletion, by_id=bool(request.id))
            await delete(store, deletion, for_good=bool(request.id))
    reply = reply.model_copy(update={"backups": list(map(str, backups))})
    if request.dry_run:
        return reply
    gone = reply.turns + reply.masked + reply.memories + reply.distillations
    runtime.publish(ItemsForgotten(gone))
    runtime.sync_due.set()  # The folder still holds it.
    return _warned(reply, [await scrub(runtime)])


async def _ban(runtime: Runtime, text: str) -> None:
    known = await runtime.store.read.bans.listed()
    new = [each for each in masking.spellings(text) if not any(b.matches(each) for b in known)]
    await note_losses(runtime.store, Losses(bans=list(map(masking.ban, new))))


async def _bury(runtime: Runtime, deletion: Deletion, *, by_id: bool) -> None:
    """Distillations that go with their turns need no tombstones of their own."""
    tombstones, chosen = runtime.store.read.tombstones, by_id and not deletion.turns
    digests = await tombstones.for_turns(deletion.turns)
    digests |= await tombstones.for_memories(deletion.memories, chosen=chosen)
    if chosen:
        digests |= await tombstones.for_distillations(deletion.distillations)
    now = runtime.clock()
    await note_losses(runtime.store, Losses([Tombstone(each, now) for each in sorted(digests)]))


async def _earlier(runtime: Runtime, request: Forget) -> Forgotten:
    """Nothing goes now, but backups may hold what went before."""
    backups = list(map(str, await runtime.store.backups_to_scrub()))
    return Forgotten(dry_run=request.dry_run, ids=[], backups=backups)


async def scrub(runtime: Runtime) -> str | None:
    """The rows are gone by now, so a failure here must not pass for a failure to forget."""
    try:
        return await runtime.store.scrub()
    except StoreError as error:
        return f"The text may stay in the store's files until the next forget or start: {error}"


async def scrub_backups(runtime: Runtime) -> Scrubbed:
    """Rewrite each backup that holds something which was forgotten."""
    result = Scrubbed([], [], [])
    async with runtime.scrub_lock:
        for file in await runtime.store.backups_to_scrub():
            try:
                await _scrub_backup(runtime, file)
                result.done.append(str(file))
            except MemorydError as error:
                result.left.append(str(file))
                result.faults.append(f"A backup was left as it is, so delete it yourself: {error}")
    return result


async def _scrub_backup(runtime: Runtime, file: Path) -> None:
    async with runtime.store.rewriting(file) as (backup, deletion):
        if deletion.elsewhere:
            await carry_over(backup, await runtime.store.read.forgetting.losses())
        # Masking reads the bans from the store that it works on.
        await note_losses(backup, Losses(bans=await runtime.store.read.bans.listed()))
        await delete(backup, deletion)


def _warned(reply: Forgotten, warnings: Sequence[str | None]) -> Forgotten:
    warning = "\n".join(filter(None, [reply.warning, *warnings]))
    return reply.model_copy(update={"warning": warning or None})
