"""One memory on several machines, through a folder that they all see.

`packing` describes this store's changes as parcels, `merging` takes in another's, and `sifting`
keeps what was forgotten out of both. `round` does all that with a `folder`. These are imported only
when they are needed, since every command loads the service.
"""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path

from memoryd.config.sync_id import machine_id
from memoryd.config.sync_key import current_key
from memoryd.schemas.errors import InvalidInputError, MemorydError, ModelUnavailableError
from memoryd.schemas.replies import MachineStatus, Merged, Synced
from memoryd.schemas.requests import Merge, Sync
from memoryd.service.forget.carrying import would_go
from memoryd.service.forget.report import IDS_SHOWN
from memoryd.service.grants import OWNER, Grant
from memoryd.service.hooks.spooled import finish_captures
from memoryd.service.lookup import check_size
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.text.times import moment
from memoryd.workers.dedup.settling import settle
from memoryd.workers.handoff import HandoffWorker
from memoryd.workers.worker import WHOLE

# With no daemon, a round writes the handoffs of so many sessions. `wait` does the rest.
HANDOFFS_AT_ONCE = 50


async def sync(runtime: Runtime, grant: Grant, request: Sync) -> Synced:
    from memoryd.service.sync.folder import Folder
    from memoryd.service.sync.round import Round

    own, name = runtime.settings.sync, _machine_name(runtime)
    if not (chosen := request.folder or own.folder):
        raise InvalidInputError("name a folder, or set sync.folder")
    path = runtime.home.resolve(chosen)
    # The command may have read newer settings than the daemon has. The stricter ones hold.
    stricter = {
        "keep_local": tuple({*own.keep_local, *request.keep_local}),
        "tool_output": own.tool_output and request.tool_output,
    }
    await finish_captures(runtime)
    async with runtime.sync_lock:
        key = await asyncio.to_thread(current_key, runtime.home)
        try:
            folder = Folder(path, await asyncio.to_thread(machine_id, runtime.home), key)
            done = Round(runtime, folder, own.model_copy(update=stricter), name)
            if request.folder:
                await done.make_folder()
            await done.run()
        except OSError as error:
            place = Path(error.filename or path)
            raise MemorydError(f"cannot sync through {place}: {error.strerror}") from error
    if runtime.mode != "daemon":
        await _make_ready(runtime)
    return Synced(
        folder=str(path),
        encrypted=key is not None,
        turns_received=done.received.turns,
        memories_received=done.received.memories,
        turns_sent=done.sent.turns,
        memories_sent=done.sent.memories,
        forgotten=done.forgotten,
        rewritten=done.rewritten,
        left=[f"{file} {why}" for file, why in sorted(done.left.items())],
        machines=await machines(runtime.store.read),
    )


async def keep_in_sync(runtime: Runtime) -> None:
    while True:
        runtime.sync_due.clear()
        await sync(runtime, OWNER, Sync())
        with suppress(TimeoutError):
            await asyncio.wait_for(runtime.sync_due.wait(), runtime.settings.sync.every_seconds)


async def merge(runtime: Runtime, grant: Grant, request: Merge) -> Merged:
    """Take in one parcel of an export."""
    from memoryd.schemas.parcels import Parcel
    from memoryd.service.sync.merging import merge_parcel
    from memoryd.service.sync.sifting import losses_in, take_losses

    try:
        parcel = Parcel.model_validate(request.parcel)
    except ValueError:
        raise InvalidInputError("that is not a parcel that this memoryd can merge") from None
    for memory in parcel.memories:
        check_size(runtime, "a memory of the export", memory.text, "memory_bytes")
    tables = runtime.store.read
    going = await would_go(tables, await losses_in(tables, [parcel])) if request.dry_run else []
    forgotten = len(going) if request.dry_run else await take_losses(runtime, [parcel])
    done = await merge_parcel(runtime, parcel, _machine_name(runtime), dry_run=request.dry_run)
    if runtime.mode != "daemon" and not request.dry_run:
        await _settle_pending(runtime)
    return Merged(
        turns=done.turns,
        memories=done.memories,
        forgotten=forgotten,
        going=[str(ref) for ref in going[:IDS_SHOWN]],
        waiting=done.waiting,
    )


async def machines(tables: Tables) -> list[MachineStatus]:
    return [
        MachineStatus(name=each.name, last_heard=moment(each.heard_at), problem=each.problem)
        for each in await tables.sync.machines()
    ]


def _machine_name(runtime: Runtime) -> str:
    return runtime.settings.sync.name or socket.gethostname().partition(".")[0]


async def _make_ready(runtime: Runtime) -> None:
    """Do what the next briefing needs, since no daemon will."""
    if not (await runtime.store.read.workers.states())["handoff"].paused:
        worker = HandoffWorker(runtime)
        for _ in range(HANDOFFS_AT_ONCE):
            if not (items := await worker.take(WHOLE)):
                break
            await worker.work(items)
    await _settle_pending(runtime)


async def _settle_pending(runtime: Runtime) -> None:
    tables = runtime.store.read
    if not (await tables.workers.states())["encoding"].paused:
        for memory in await tables.memories.get(await tables.memories.pending()):
            with suppress(ModelUnavailableError):
                await settle(runtime, memory)
