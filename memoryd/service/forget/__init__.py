"""Forgetting: the one way, besides a retention setting, that anything is deleted.

`planning` works out what goes, by reading alone, and a dry run stops there. `deleting` carries the
plan out, on the store or on a backup of it.
"""

from collections.abc import Sequence
from pathlib import Path

from memoryd.schemas.errors import MemorydError, NotFoundError, StoreError
from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.replies import Forgotten
from memoryd.schemas.requests import Forget
from memoryd.service.forget.deleting import ban_text, delete
from memoryd.service.forget.planning import plan, sought
from memoryd.service.forget.report import report
from memoryd.service.grants import Grant
from memoryd.service.hooks.spooled import finish_captures
from memoryd.service.runtime import Runtime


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
    if request.scrub_backups and not request.dry_run:
        return await _scrub_backups(runtime, reply)
    return reply


async def finish_forgetting(runtime: Runtime) -> None:
    """Clear the store's files, if a forget was killed or held up before it could."""
    if await runtime.store.read.forgetting.unscrubbed():
        await runtime.store.scrub()


async def _forget(runtime: Runtime, grant: Grant, request: Forget) -> Forgotten:
    store = runtime.store
    if not request.model_dump(exclude={"dry_run", "scrub_backups"}, exclude_none=True):
        return await _earlier(runtime, request)
    if request.text and not request.dry_run:
        await ban_text(store, request.text)  # First, so that none arrives behind the search.
    deletion = await plan(runtime, grant, request)
    reply = await report(grant, store.read, request, deletion)
    wanted = await sought(runtime, grant, request, deletion)
    async with store.forgetting(wanted, dry_run=request.dry_run) as backups:
        if not request.dry_run:
            await delete(store, deletion, for_good=bool(request.id))
    reply = reply.model_copy(update={"backups": list(map(str, backups))})
    if request.dry_run:
        return reply
    gone = reply.turns + reply.masked + reply.memories + reply.distillations
    runtime.publish(ItemsForgotten(gone))
    return _warned(reply, [await scrub(runtime)])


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


async def _scrub_backups(runtime: Runtime, reply: Forgotten) -> Forgotten:
    scrubbed, faults = [], []
    for file in await runtime.store.backups_to_scrub():
        try:
            await _scrub_backup(runtime, file)
            scrubbed.append(str(file))
        except MemorydError as error:
            faults.append(f"A backup was left as it is, so delete it yourself: {error}")
    left = {*reply.backups, *map(str, await runtime.store.backups_to_scrub())} - {*scrubbed}
    return _warned(reply.model_copy(update={"backups": sorted(left), "scrubbed": scrubbed}), faults)


async def _scrub_backup(runtime: Runtime, file: Path) -> None:
    async with runtime.store.rewriting(file) as (backup, deletion):
        bans = await runtime.store.read.bans.listed()
        async with backup.write() as tables:
            await tables.bans.add(bans)
        await delete(backup, deletion)


def _warned(reply: Forgotten, warnings: Sequence[str | None]) -> Forgotten:
    warning = "\n".join(filter(None, [reply.warning, *warnings]))
    return reply.model_copy(update={"warning": warning or None})
