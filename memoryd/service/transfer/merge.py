"""Merging an export into a store that is in use, on the caller's side.

The export is loaded into a scratch store, which then tells the real one all that it holds, as
another machine would.
"""

from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

from memoryd.capture.importer import ImportReport, ServiceCall
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.parcels import Parcel
from memoryd.schemas.requests import Merge
from memoryd.schemas.settings import Limits, SyncSettings
from memoryd.schemas.transfer import parse_line
from memoryd.service.sync.packing import Packer
from memoryd.service.transfer import file as export_file
from memoryd.service.transfer.load import load_rows, redact_labels
from memoryd.store.protocol import Store
from memoryd.store.sqlite.store import open_sqlite
from memoryd.store.tables.transfer import Incoming

SENDER = "an export"


async def merge_export(
    file: Path, call: ServiceCall, limits: Limits, *, dry_run: bool, may_forget: bool = False
) -> ImportReport:
    """`load_export` has checked the file. Nothing here is deleted unless `may_forget`."""
    report = ImportReport(files=1)

    async def must_wait(parcel: Parcel) -> bool:
        request = Merge(parcel=parcel.model_dump(mode="json"), dry_run=dry_run)
        merged = await call(operations.MERGE, request)
        report.stored += merged.turns
        report.memories += merged.memories
        report.forgotten += merged.forgotten
        return merged.waiting and not dry_run

    with TemporaryDirectory(prefix="memoryd-export-") as scratch:
        async with open_sqlite(Path(scratch, "export.db"), writes=True) as store:
            items = await _load(file, limits, store)
            if not (dry_run or may_forget):
                await _refuse_losses(store, call)
            waiting = [parcel async for parcel in _parcels(store) if await must_wait(parcel)]
    for parcel in waiting:  # All that it links to is there by now.
        await must_wait(parcel)
    report.known = items - report.stored - report.memories
    return report


async def _refuse_losses(store: Store, call: ServiceCall) -> None:
    """The export may be old, or somebody else's, and its reader expects only to gain by it."""
    async for packed in Packer(store, SyncSettings(), SENDER).losses():
        request = Merge(parcel=packed.parcel.model_dump(mode="json"), dry_run=True)
        merged = await call(operations.MERGE, request)
        if merged.forgotten:
            more = merged.forgotten - len(merged.going)
            items = ", ".join(merged.going) + (f" and {more:,} more" if more else "")
            raise InvalidInputError(
                f"the export's store had forgotten what is here in {items}, and merging forgets"
                " it here too, for good. Nothing was imported: add --yes to go ahead"
            )


async def _load(file: Path, limits: Limits, store: Store) -> int:
    """Returns the number of turns and memories. Nothing is indexed, and work logs are left out."""
    done = items = 0
    for lines in export_file.in_batches(export_file.read_lines(file, limits)):
        rows = []
        for number, line in enumerate(lines, done + 1):
            kind, values = parse_line(line, number)
            rows.append(Incoming("directive" if kind == "distillation" else kind, values))
            redact_labels(values)
            items += kind in ("turn", "memory")
        async with store.write() as tables:
            done, _ = await load_rows(tables, SENDER, done, rows)
    return items


async def _parcels(store: Store) -> AsyncIterator[Parcel]:
    packer = Packer(store, SyncSettings(), SENDER)
    async for packed in packer.losses():
        yield packed.parcel
    async for packed in packer.parcels(await store.read.sync.outbox()):
        yield packed.parcel
